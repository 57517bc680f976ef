"""Bounds the tokens that a part of a request can take, without a tokenizer."""

from collections.abc import Iterable
from typing import NamedTuple

from pydantic_core import PydanticSerializationError, to_json

from loops.gateway.protocols.base import Piece, Rejected


class Attachment(NamedTuple):
    """Something in a request that the model does not read as text, such as an image."""

    most_tokens: int | None
    """It is None for a PDF or a stored file, whose size in tokens only the provider knows."""
    encoded: str = ""
    """Its base64 text or `data:` address, if it is inside the request."""


def piece(value: object, attachments: Iterable[Attachment] = ()) -> Piece:
    """Return the piece for a JSON value that holds these attachments.

    The protocol finds them, since only their place tells an image from a tool's arguments that look like one.
    """
    try:
        serialized = to_json(value)
    except PydanticSerializationError:
        raise Rejected(
            "The request is nested too deeply, or holds half of a Unicode character.", "Send plain, valid JSON."
        ) from None
    most_tokens = len(serialized)
    for attachment in attachments:
        if attachment.most_tokens is None:
            return Piece(serialized, None)
        most_tokens += attachment.most_tokens - len(attachment.encoded)
    return Piece(serialized, most_tokens)
