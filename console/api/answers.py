"""The fields of answers. Each answer is checked against them as it leaves, so the OpenAPI document stays true."""

from datetime import datetime
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from loops.engine import models

T = TypeVar("T")


class Shape(BaseModel):
    # A field that is missing here still reaches the caller.
    model_config = ConfigDict(extra="allow")


class Page(Shape, Generic[T]):
    items: list[T]
    count: int = Field(description="On all pages together.")
    next: str | None = Field(description="The address of the next page.")


class Error(Shape):
    error: str = Field(description="A name for programs, such as `refused`, `not_allowed` or `not_found`.")
    cause: str = Field(description="What is wrong, for a person to read.")
    fix: str = Field(description="What to do about it.")


class Pause(Shape):
    id: str
    run: str = Field(description="The id of the run that waits.")
    cooperative: bool = Field(description="Its agent runs elsewhere.")
    kind: models.Pause.Kind
    tool: str
    args: Any = Field(description="The arguments that the call would be made with, or the question.")
    args_before_edit: Any = Field(description="What the loop asked for, if the person who approved it changed that.")
    digest: str = Field(description="Send it with a decision, which then holds only for the call that you saw.")
    why: str = Field(description="Why a person is needed.")
    outcome: models.Pause.Outcome | None = Field(description="Null while it is open.")


class Tokens(Shape):
    input: int = Field(description="The cached ones included.")
    cached: int
    output: int


class Run(Shape):
    id: str
    loop: str
    version: int = Field(description="Of the loop.")
    purpose: models.Purpose
    cooperative: bool = Field(description="Its agent runs elsewhere.")
    parent: str | None = Field(description="The id of the run that called it.")
    state: models.State = Field(description="Ask again while it is `queued` or `running`.")
    reason: models.Reason | None = Field(description="Why it halted.")
    detail: str | None = Field(description="Why it waits, halted or failed, in a sentence.")
    stopping: bool = Field(description="It has been asked to stop.")
    output: Any = Field(description="Its last step's.")
    cost_usd: str = Field(description="An exact decimal.")
    cost_incomplete: bool = Field(description="Some call's cost is not known, or none was reported.")
    tokens: Tokens
    model_calls: int
    tool_calls: int
    tool_errors: int
    refusals: int = Field(description="Tool errors, denials, and refusals by a ruling.")
    handled: int = Field(description="Failures that the loop went on from.")
    pauses: list[Pause] = Field(description="The open ones.")


class Entry(Shape):
    id: str
    path: str = Field(description="Its place in the loop.")
    kind: models.Entry.Kind
    name: str = Field(description="Of the model, the tool or the sort of note.")
    state: models.Entry.State
    set_aside: bool = Field(description="Kept for the record, while its path is tried afresh.")
    remark: str
    started_at: datetime | None
    ended_at: datetime | None
    cost_usd: str | None


class WholeEntry(Entry):
    arguments: Any
    result: Any


class Loop(Shape):
    name: str
    version: int = Field(description="The one that new runs use.")
    enabled: bool
    schedule: str | None = Field(description="In words.")
    next_run: str | None = Field(description="When the schedule next starts it, in ISO 8601.")
