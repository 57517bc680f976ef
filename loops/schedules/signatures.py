"""Checking who sent a webhook, by the Standard Webhooks scheme or by GitHub's."""

import base64
import hashlib
import hmac
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime

from rulings.errors import Refused

PREFIX = "whsec_"
TOLERANCE_SECONDS = 300
WRONG = "There is no such webhook, or the signature is wrong.", "Check the address and secret."


class BadSignature(Refused):
    """The request does not prove who sent it."""


def verify(secret: str, headers: Mapping[str, str], body: bytes, now: datetime) -> str:
    """Gives a name for the delivery that is the same for every repeat of it. `headers` is read in lower case."""
    if "webhook-signature" in headers:
        return _standard(secret, headers, body, now)
    expected = hmac.new(secret.encode(), body, "sha256").hexdigest()
    if not _same(headers.get("x-hub-signature-256", ""), f"sha256={expected}"):
        raise BadSignature(*WRONG)
    # GitHub signs neither a time nor its delivery id, so whoever replays a request can change both. Not so the body.
    return f"body:{hashlib.sha256(body).hexdigest()}"


def _standard(secret: str, headers: Mapping[str, str], body: bytes, now: datetime) -> str:
    id, timestamp = headers.get("webhook-id", ""), headers.get("webhook-timestamp", "")
    digest = hmac.digest(_key(secret), f"{id}.{timestamp}.".encode() + body, "sha256")
    expected = f"v1,{base64.b64encode(digest).decode()}"
    if not any(_same(offered, expected) for offered in headers["webhook-signature"].split()):
        raise BadSignature(*WRONG)
    # Only a sender who has the secret gets this far, so from here on it is safe to say what is wrong.
    if not re.fullmatch(r"[!-~]{1,200}", id):
        raise BadSignature("The webhook-id must be 1 to 200 ASCII characters, with no spaces.")
    if not re.fullmatch(r"[0-9]{1,12}", timestamp) or abs(now.timestamp() - int(timestamp)) > TOLERANCE_SECONDS:
        raise BadSignature(
            f"The webhook-timestamp must be in Unix seconds, within {TOLERANCE_SECONDS} of {int(now.timestamp())}.",
            "Check the sender's clock, and sign each attempt afresh.",
        )
    return f"id:{id}"


def _key(secret: str) -> bytes:
    if secret.startswith(PREFIX):
        encoded = secret.removeprefix(PREFIX)
        with suppress(ValueError):
            return base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True) or secret.encode()
    return secret.encode()


def _same(offered: str, expected: str) -> bool:
    return hmac.compare_digest(offered.encode(), expected.encode())
