"""The JSON of people, tokens, settings and the activity log, and the log's filter."""

from datetime import datetime
from typing import Any, Literal, Self

from django_filters import CharFilter, FilterSet
from pydantic import Field

from console.api.schemas import Id, IsoTime, OrNull, Schema
from rulings.people import models


class Person(Schema):
    name: str
    role: models.Role
    email: OrNull[str]
    active: bool

    @classmethod
    def of(cls, user: models.User) -> Self:
        return cls.from_row(user, name=user.username, active=user.is_active)


class SignInLink(Schema):
    name: str
    link: str = Field(description="It lets that person choose a password, once.")


class Token(Schema):
    id: Id
    name: str
    user: str
    start: str = Field(description="The first characters of its text.")
    scopes: list[models.Scope]
    loop: OrNull[str] = Field(description="The loop of a gateway token, which has no scopes.")
    machine: bool = Field(description="A machine's token cannot take a person's decisions.")
    state: Literal["live", "expired", "revoked"]
    made_at: IsoTime
    expires_at: IsoTime | None
    used_at: IsoTime | None

    @classmethod
    def of(cls, token: models.Token, /, **more: Any) -> Self:
        return cls.from_row(token, user=token.user.username, machine=token.is_machine, **more)


class NewToken(Token):
    token: str = Field(description="Its text, which is shown only now.")


class OwnToken(Token):
    role: models.Role = Field(description="Its user's.")


class Settings(Schema):
    time_zone: str
    secrets: list[str]
    channels: list[str]


class Activity(Schema):
    id: Id
    at: datetime
    who: str
    did: str
    subject: str = Field(description="A reference such as `run:12`.")


class ActivityFilter(FilterSet):
    who = CharFilter(strip=False)

    class Meta:
        model = models.Activity
        fields = ["who"]
