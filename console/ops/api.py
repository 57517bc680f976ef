"""Briefings, deliveries and notices."""

from django.shortcuts import get_object_or_404
from django.utils import timezone

from console.api.guard import TokenRequest
from console.api.root import Body, Paging, page, routes
from console.api.schemas import Page
from console.ops import schemas as ops_schemas
from console.ops.today import dismiss_notice
from console.runs import schemas as run_schemas
from console.sales import schemas as sales_schemas
from loops.mail import sending
from loops.mail.models import Delivery
from loops.sales.briefings import mailing, recipients
from rulings import notices
from rulings.people.models import Role, Scope

briefings_router = routes("mail", "Mail", Scope.DECIDE)
recipients_router = routes("mail", "Mail", Scope.ADMIN, Role.OWNER)
deliveries_router = routes("mail", "Mail", Scope.DECIDE)
notices_router = routes("workspace", "Notices and activity", Scope.DECIDE)


class Recipients(Body):
    recipients: list[str]


@briefings_router.get("/briefings")
def preview_the_briefings(request: TokenRequest) -> sales_schemas.Briefings:
    week = mailing.BriefingWeek(timezone.now())
    mails = {kind: sales_schemas.BriefingMail.of(mailing.preview(kind, week, request.actor)) for kind in mailing.TITLES}
    return sales_schemas.Briefings(recipients=list(map(str, recipients.current())), mails=mails)


@recipients_router.put("/briefings/recipients")
def choose_the_recipients(request: TokenRequest, body: Recipients) -> sales_schemas.BriefingRecipients:
    chosen = recipients.choose(request.actor, body.recipients)
    return sales_schemas.BriefingRecipients(recipients=list(map(str, chosen)))


@briefings_router.post("/briefings/send")
def send_the_briefings(request: TokenRequest) -> run_schemas.Run:
    return run_schemas.Run.of(mailing.send_now(request.actor))


@deliveries_router.get("/deliveries")
def list_deliveries(request: TokenRequest, window: Paging) -> Page[ops_schemas.Delivery]:
    """Without their text, whose links let the reader write notes."""
    return page(request, window, Delivery.objects.brief(), ops_schemas.Delivery.of)


@deliveries_router.post("/deliveries/{int:id}/send")
def send_a_mail_again(request: TokenRequest, id: int) -> ops_schemas.Delivery:
    return ops_schemas.Delivery.of(sending.send_again(request.actor, get_object_or_404(Delivery, pk=id)))


class Key(Body):
    key: str


@notices_router.get("/notices")
def list_notices(request: TokenRequest, window: Paging) -> Page[ops_schemas.Notice]:
    """What Today shows."""
    return page(request, window, notices.current(), ops_schemas.Notice.of)


@notices_router.post("/notices/dismiss")
def dismiss_a_notice(request: TokenRequest, body: Key) -> ops_schemas.DismissedNotice:
    dismiss_notice(request.actor, body.key)
    return ops_schemas.DismissedNotice(dismissed=body.key)
