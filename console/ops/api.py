"""The API operations on mail deliveries and notices."""

from django.shortcuts import get_object_or_404

from console.api.guard import TokenRequest
from console.api.root import Body, Paging, page, routes
from console.api.schemas import Page
from console.ops import schemas
from console.ops.today import dismiss_notice
from loops.mail import sending
from loops.mail.models import Delivery
from rulings import notices
from rulings.people.models import Scope

deliveries_router = routes("mail", "Mail", Scope.DECIDE)
notices_router = routes("workspace", "Notices and activity", Scope.DECIDE)


@deliveries_router.get("/deliveries")
def list_deliveries(request: TokenRequest, window: Paging) -> Page[schemas.Delivery]:
    """List the mails without their text, whose links let the reader write notes."""
    return page(request, window, Delivery.objects.brief(), schemas.Delivery.of)


@deliveries_router.post("/deliveries/{int:id}/send")
def send_a_mail_again(request: TokenRequest, id: int) -> schemas.Delivery:
    return schemas.Delivery.of(sending.send_again(request.actor, get_object_or_404(Delivery, pk=id)))


class Key(Body):
    key: str


@notices_router.get("/notices")
def list_notices(request: TokenRequest, window: Paging) -> Page[schemas.Notice]:
    """List what Today shows."""
    return page(request, window, notices.current(), schemas.Notice.of)


@notices_router.post("/notices/dismiss")
def dismiss_a_notice(request: TokenRequest, body: Key) -> schemas.DismissedNotice:
    dismiss_notice(request.actor, body.key)
    return schemas.DismissedNotice(dismissed=body.key)
