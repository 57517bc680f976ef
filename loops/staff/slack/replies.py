"""Posting each reply once. Slack has no idempotency key, so a post that may have arrived is never repeated."""

import socket
from collections.abc import Iterator
from datetime import datetime, timedelta
from http.client import HTTPException
from urllib.error import URLError

from django.conf import settings
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone
from django.utils.text import Truncator

from loops.delivery import addresses
from loops.engine.models import WaitsFor
from loops.staff import answers
from loops.staff.models import Exchange, SlackMessage
from loops.staff.slack import app, linking, text
from rulings import notices
from rulings.connections import release_connection
from rulings.errors import Refused
from rulings.notices import Notice, Severity
from rulings.workspace import secrets

State = SlackMessage.State

PATIENCE = timedelta(minutes=3)
"""After this, the reply says where the answer will appear."""
GIVE_UP = timedelta(hours=1)
RETRY_SECONDS = 30
TIMEOUT_SECONDS = 10

# Slack can give any of these errors with status 200.
PUT_OFF = {"ratelimited", "rate_limited", "service_unavailable", "request_timeout", "team_added_to_org"}
MAY_HAVE_POSTED = {"internal_error", "fatal_error"}


class NotTaken(Exception):
    """Slack certainly did not post it, and may later."""

    def __init__(self, why: str, seconds: int = RETRY_SECONDS) -> None:
        super().__init__(why)
        self.seconds = seconds


def due_replies(now: datetime) -> QuerySet[SlackMessage]:
    return SlackMessage.objects.filter(state=State.DUE, not_before__lte=now)


def post_due() -> None:
    due = due_replies(timezone.now())
    for message in due.select_related("exchange__run", "exchange__conversation").order_by("pk"):
        row = due.filter(pk=message.pk)
        exchange = message.exchange
        if exchange and linking.user_of(message.team, message.member) != exchange.conversation.user:
            row.update(state=State.IGNORED, problem="They were unlinked or deactivated before the answer came.")
            continue
        reply = _reply(exchange) if exchange else message.reply
        # Claimed before the call: of several schedulers one wins, and a crash leaves it unconfirmed.
        if reply and row.update(state=State.UNCONFIRMED, problem=""):
            SlackMessage.objects.filter(pk=message.pk).update(**_attempt(message, reply))


def _reply(exchange: Exchange) -> str:
    """Empty while the answer is worth waiting for."""
    answer, run = answers.to(exchange), exchange.run
    page = exchange.conversation.get_absolute_url()
    if run and answer.pending and run.waits_for != WaitsFor.PERSON and timezone.now() - exchange.asked_at < PATIENCE:
        return ""
    lines = [Truncator(answer.text).chars(text.LONGEST, f"… The rest is at {page}")]
    if answer.pending:
        lines.append(f"I have no answer yet. It will appear at {page}")
    lines += [f"Started {each.loop.name}: {each.get_absolute_url()}" for each in answer.started]
    if run:
        lines.append(f"How I worked on this: {run.get_absolute_url()}")
    return "\n\n".join(filter(None, lines))


def _attempt(message: SlackMessage, reply: str) -> dict[str, object]:
    """Gives the changes to its row."""
    try:
        _post(message, reply)
    except NotTaken as setback:
        again = timezone.now() + timedelta(seconds=setback.seconds)
        state = State.DUE if again < message.received_at + GIVE_UP else State.FAILED
        return {"state": state, "not_before": again, "problem": str(setback)}
    except Refused as refusal:
        return {"state": State.FAILED, "problem": str(refusal)}
    except (OSError, HTTPException):
        return {"problem": "Slack's answer was lost. The reply may have been posted, so it is not sent again."}
    return {"state": State.POSTED}


def _post(message: SlackMessage, reply: str) -> None:
    from slack_sdk import WebClient
    from slack_sdk.errors import SlackApiError

    if not (token := secrets.read(app.BOT_TOKEN)):
        raise NotTaken("There is no bot token. Paste it in Settings, Slack.")
    client = WebClient(token, settings.LOOPCOURT_SLACK_API, timeout=TIMEOUT_SECONDS, retry_handlers=[])
    written = text.write(secrets.redact(reply), addresses.absolute)
    release_connection()
    try:
        client.chat_postMessage(
            channel=message.channel,
            thread_ts=message.thread_ts,
            text=written,
            parse="none",
            link_names=False,
            unfurl_links=False,  # Or Slack would fetch an address that a model wrote.
            unfurl_media=False,
        )
    except SlackApiError as error:
        status, code = error.response.status_code, str(error.response.get("error"))[:60]
        if status == 429 or code in PUT_OFF:
            wait = str(error.response.headers.get("retry-after", ""))
            raise NotTaken("Slack asked us to wait.", int(wait[:6]) if wait.isdecimal() else RETRY_SECONDS) from None
        if status >= 500 or code in MAY_HAVE_POSTED:
            raise HTTPException from None
        raise Refused(f"Slack refused it: {code!r}.", "Check the token and scopes.") from None
    except URLError as error:
        if isinstance(error.reason, ConnectionRefusedError | socket.gaierror):
            raise NotTaken("Slack could not be reached.") from None
        raise


@notices.only_if(lambda now: SlackMessage.objects.exclude(problem=""))
def unanswered_messages() -> Iterator[Notice]:
    """It ends with the next reply that Slack takes for the same person, or after a day."""
    tried = SlackMessage.objects.filter(received_at__gt=timezone.now() - timedelta(days=1))
    tried = tried.exclude(state__in=[State.DUE, State.IGNORED])
    answered_since = tried.filter(team=OuterRef("team"), member=OuterRef("member"), pk__gt=OuterRef("pk"), problem="")
    if last := tried.exclude(problem="").filter(~Exists(answered_since)).first():
        sentence = "A question in Slack may have gone unanswered."
        yield Notice("slack:reply", Severity.ATTENTION, sentence, "/settings/slack/", last.received_at, last.problem)
