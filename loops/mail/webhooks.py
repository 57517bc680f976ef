"""A provider's webhook. Anymail reads each provider's format; the secret is checked here, and is never optional."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from uuid import UUID

from django.http import HttpRequest
from django.utils import timezone
from django.utils.crypto import constant_time_compare
from django.utils.module_loading import import_string

from loops.mail import deliveries, servers
from loops.mail.models import EarlyReport, Fate
from rulings.base.errors import Refused

LARGEST_BODY = 2_000_000
FATES = {
    "delivered": Fate.DELIVERED,
    "bounced": Fate.BOUNCED,
    "rejected": Fate.BOUNCED,
    "failed": Fate.BOUNCED,
    "complained": Fate.COMPLAINED,
}
# Resend took the mail and did not send it. Anymail knows neither event.
RESEND_UNSENT = {"email.failed": ("failed", "reason"), "email.suppressed": ("suppressed", "message")}
# What Anymail's parsers raise on JSON of a shape that they do not expect.
MALFORMED = ValueError, LookupError, TypeError, AttributeError, RecursionError


class Unauthenticated(Refused):
    pass


class TooLarge(Refused):
    pass


def receive(service: str, request: HttpRequest) -> int:
    """Record the reports in a request, and return how many were about our mail. Opens and clicks are ignored."""
    from anymail.exceptions import AnymailConfigurationError, AnymailError
    from anymail.utils import get_request_basic_auth

    secret, given = servers.webhook_secret(), None
    with suppress(ValueError):
        given = get_request_basic_auth(request)
    if not (secret and given and constant_time_compare(given, f"{servers.WEBHOOK_USER}:{secret}")):
        raise Unauthenticated("The webhook's secret is missing or wrong.", "Make its address in Settings, under Mail.")
    if len(request.body) > LARGEST_BODY:
        raise TooLarge(f"The body is over {LARGEST_BODY:,} bytes.", "Send fewer events at once.")
    name = servers.PROVIDERS[service]
    view = import_string(f"anymail.webhooks.{service}.{name}TrackingWebhookView")
    try:
        # Only its parser is used, but it will not be built without secrets.
        reports = list(_reports(service, view(webhook_secret=secret, api_key=secret).parse_events(request)))
    except (AnymailError, AnymailConfigurationError, *MALFORMED):
        raise Refused(f"That is not a delivery event from {name}.", "Check the webhook's settings there.") from None
    return sum(deliveries.record_report(report, reference) is not None for report, reference in reports)


def _reports(service: str, events: list[Any]) -> Iterator[tuple[EarlyReport, UUID | None]]:
    from loops.mail.transport import REFERENCE

    for event in events:
        if service == "resend" and (unsent := RESEND_UNSENT.get(event.esp_event["type"])):
            part, why = unsent
            event.event_type, event.description = "failed", event.esp_event["data"].get(part, {}).get(why)
        if fate := FATES.get(event.event_type):
            reference, now = None, timezone.now()
            with suppress(ValueError):
                reference = UUID(str((event.metadata or {}).get(REFERENCE)))
            believable = event.timestamp and timezone.is_aware(event.timestamp) and event.timestamp.year >= 2000
            at = min(event.timestamp, now) if believable else now
            message_id, detail = str(event.message_id or ""), str(event.mta_response or event.description or "")
            yield EarlyReport(service=service, message_id=message_id, fate=fate, at=at, detail=detail), reference
