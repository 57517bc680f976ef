"""The base of every schema, the kinds of field that schemas share, and the shapes of a page and of an error.

A schema both describes a piece of JSON and builds it, for the API, the command line and MCP alike. These are plain
pydantic models, so that only the API pays for importing django-ninja.
"""

from datetime import datetime
from http import HTTPStatus
from typing import Annotated, Any, Generic, Self, TypeVar

from django.http import JsonResponse
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, WithJsonSchema

from rulings.base.errors import NotAllowed, Refused
from rulings.base.formats import exact_usd

T = TypeVar("T")

Id = Annotated[str, BeforeValidator(str)]
"""A row's id, sent as text."""

Usd = Annotated[str, BeforeValidator(exact_usd), Field(description="An exact decimal.")]
"""Money, read as nano-dollars and sent as dollars in text, so that no float rounds it."""

OrNull = Annotated[T | None, BeforeValidator(lambda value: value or None)]
"""A value that is sent as null when it is blank."""

IsoTime = Annotated[
    datetime, PlainSerializer(datetime.isoformat), WithJsonSchema({"type": "string", "format": "date-time"})
]
"""A time with its microseconds and offset. The API spells a plain `datetime` with milliseconds and `Z`."""


class Schema(BaseModel):
    model_config = ConfigDict(
        from_attributes=True,
        extra="forbid",  # A key that has no field is our mistake, which must not pass as a key quietly dropped.
        json_schema_extra=lambda schema: schema.pop("additionalProperties"),  # Clients must allow for new fields.
        defer_build=True,  # A command loads every schema and uses one.
    )

    @classmethod
    def of(cls, row: Any, /) -> Self:
        """Describe a row. A schema overrides this if some of its fields are not attributes of the row."""
        return cls.from_row(row)

    @classmethod
    def from_row(cls, row: Any, /, **given: Any) -> Self:
        """Take the given fields, and read each of the others from the row's attribute of the same name."""
        return cls(**given, **{name: getattr(row, name) for name in cls.model_fields if name not in given})


class Page(Schema, Generic[T]):
    items: list[T]
    count: int = Field(description="On all pages together.")
    next: str | None = Field(description="The address of the next page.")


class Error(Schema):
    error: str = Field(description="A name for programs, such as `refused`, `not_allowed` or `not_found`.")
    cause: str = Field(description="What is wrong, for a person to read.")
    fix: str = Field(description="What to do about it.")


ERROR_NAMES = {400: "refused", 403: "not_allowed", 409: "in_progress", 413: "too_large", 422: "key_reused"}


def error(status: int, cause: str, fix: str, headers: dict[str, str] | None = None) -> JsonResponse:
    """Answer with an `Error`, which is the one shape of every error of the API."""
    name = ERROR_NAMES.get(status) or HTTPStatus(status).name.lower()
    return JsonResponse({"error": name, "cause": cause, "fix": fix}, status=status, headers=headers)


def refusal(refused: Refused) -> JsonResponse:
    fix = refused.fix or "Correct the request, and send it again."
    return error(403 if isinstance(refused, NotAllowed) else 400, refused.cause, fix)


def database_failure(advice: str) -> JsonResponse:
    return error(503, advice, "Send it again later, once you have seen whether it took effect.")
