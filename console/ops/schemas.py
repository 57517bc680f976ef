"""The JSON of notices and mail deliveries."""

from datetime import datetime
from typing import Literal, Self

from pydantic import Field

from console.api.schemas import Id, Schema
from loops.mail.models import Fate, Handoff, Kind
from rulings import notices


class Notice(Schema):
    key: str = Field(description="It stays the same while the cause lasts.")
    sentence: str
    detail: str
    link: str
    since: datetime
    count: int = Field(description="How many things with one cause it stands for.")
    severity: Literal["attention", "s1", "s2", "s3"] = Field(description="From needing a look up to harmful.")

    @classmethod
    def of(cls, notice: notices.Notice) -> Self:
        return cls.from_row(notice, severity=notice.severity.name.lower())


class DismissedNotice(Schema):
    dismissed: str = Field(description="Its key.")


class Delivery(Schema):
    id: Id
    kind: Kind
    address: str
    subject: str
    tried_at: datetime
    handoff: Handoff = Field(description="What the mail server said.")
    handoff_detail: str
    retry_at: datetime | None
    fate: Fate | Literal[""] = Field(description="What the provider reported later. Blank until it does.")
