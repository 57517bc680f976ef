"""Taking an event from Slack. Nothing here waits for a model or for Slack, which allows three seconds."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Annotated, Literal

from django.db import transaction
from django.utils import timezone
from pydantic import BaseModel, Field, ValidationError

from loops.schedules.signatures import BadSignature
from loops.schedules.webhooks import parse_json
from loops.staff import asking
from loops.staff.models import SlackMessage
from loops.staff.slack import app, linking, text
from rulings.connections import take_turns
from rulings.errors import Refused
from rulings.workspace import secrets

KEPT = timedelta(days=30)
SLACKBOT = "USLACKBOT"

UNLINKED = "I answer only people who have linked their Loopcourt account. To link yours, sign in at /slack/"
BAD_CODE = "That code is wrong, used or out of date. Get a new one at /slack/"
CODE_IN_PUBLIC = "Others can read a code here, so it no longer works. Get a new one at /slack/ and message me directly."
SHARED_CHANNEL = "This channel is shared with another organisation, so I do not answer here. Message me directly."
SLOW_DOWN = f"I take {asking.MOST_A_MINUTE} messages a minute from one person. Ask that again in a minute."

Id = Annotated[str, Field(pattern=r"^[A-Za-z0-9]{1,32}$")]
Timestamp = Annotated[str, Field(pattern=r"^[0-9]{1,16}\.[0-9]{1,9}$")]


class Said(BaseModel):
    """A person's new message. Edits, joins and whatever bots say do not fit."""

    type: Literal["app_mention", "message"]
    subtype: Literal["file_share", "thread_broadcast"] | None = None
    bot_id: None = None
    user: Id
    channel: Id
    channel_type: str = ""
    ts: Timestamp
    thread_ts: Timestamp | None = None
    text: str

    @property
    def is_direct(self) -> bool:
        return self.channel_type == "im" or self.channel.startswith("D")

    @property
    def is_for_us(self) -> bool:
        return (self.type == "app_mention" or self.is_direct) and self.user != SLACKBOT


class Callback(BaseModel):
    type: Literal["event_callback"]
    event_id: Id
    team_id: Id
    is_ext_shared_channel: bool = False
    event: Said


def receive(headers: Mapping[str, str], body: bytes) -> dict[str, str]:
    """Gives the body of the acknowledgement. An event of no use is acknowledged too, or Slack would send it again."""
    _verify(headers, body)
    payload = parse_json(body)
    if isinstance(payload, dict) and payload.get("type") == "url_verification":
        return {"challenge": str(payload.get("challenge", ""))}
    try:
        callback = Callback.model_validate(payload)
    except ValidationError:
        return {}
    if callback.event.is_for_us:
        _take(callback)
    return {}


def _verify(headers: Mapping[str, str], body: bytes) -> None:
    from slack_sdk.signature import SignatureVerifier

    with suppress(Refused, OverflowError):  # A secret sealed under another key, or a timestamp beyond any clock.
        if (secret := secrets.read(app.SIGNING_SECRET)) and SignatureVerifier(secret).is_valid_request(body, headers):
            return
    raise BadSignature(
        "The signature is wrong, or over five minutes old.", "Check the signing secret in Settings, Slack."
    )


@transaction.atomic
def _take(callback: Callback) -> None:
    said, now = callback.event, timezone.now()
    take_turns(f"slack:{said.user}")
    seen = SlackMessage.objects.filter(event_id=callback.event_id)
    if (seen | SlackMessage.objects.filter(channel=said.channel, ts=said.ts)).exists():
        return
    message = SlackMessage(
        event_id=callback.event_id,
        team=callback.team_id,
        member=said.user,
        channel=said.channel,
        ts=said.ts,
        thread_ts=said.thread_ts or said.ts,
    )
    codes = linking.CODE.findall(said.text)[:10]
    if not said.is_direct:
        for code in codes:
            linking.cancel(code)
    lately = SlackMessage.objects.filter(member=said.user, received_at__gt=now - timedelta(minutes=1))
    if lately.filter(reply=SLOW_DOWN).exists():
        return
    if lately.count() >= asking.MOST_A_MINUTE:
        message.reply = SLOW_DOWN
    elif codes:
        message.reply = _link(message, codes[0]) if said.is_direct else CODE_IN_PUBLIC
    elif (user := linking.user_of(message.team, message.member)) is None:
        message.reply = UNLINKED
    elif callback.is_ext_shared_channel:
        message.reply = SHARED_CHANNEL
    else:
        try:
            thread = f"{message.channel}/{message.thread_ts}"
            message.exchange = asking.ask(user, text.read(said.text), slack_thread=thread)
        except Refused as refusal:
            message.reply = str(refusal)
    message.save()
    SlackMessage.objects.filter(received_at__lt=now - KEPT).delete()


def _link(message: SlackMessage, code: str) -> str:
    if user := linking.redeem(code, message.team, message.member):
        return f"You now ask as {user.username}, with the {user.role} role. To undo that, go to /slack/"
    return BAD_CODE
