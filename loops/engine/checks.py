"""A check takes a subject and passes, or fails with reasons. Closed loops and evals share them."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Annotated, Any, ClassVar, Literal, Self

from django.db.models import Q
from django.utils import timezone
from jsonschema import Draft202012Validator
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    ValidationInfo,
    field_validator,
    model_validator,
)

from loops.engine.models import Entry, Pause, Reason, Run, State
from loops.engine.models.journal import RELAYED
from loops.engine.spec_fields import Expression, Schema, Template, ToolName, kind_in, scope
from loops.engine.values import as_text, matches, same, shorten
from loops.tools.schemas import conform
from rulings.base import expressions, formats
from rulings.base.errors import suggest
from rulings.base.extensions import Registry
from rulings.base.specs import Spec
from rulings.references import KnownNames

CHECK_KINDS: Registry[type["Check"]] = Registry("check kind", named_by="kind")
"""The kinds of check that a `repeat` step, a loop or an eval can ask for."""


@dataclass(frozen=True)
class Subject:
    """The thing that a check judges: a run, or one attempt within a run."""

    output: Any
    calls: Sequence[Mapping[str, Any]] = ()
    """Each tool call as `{tool, args, result, ok}`, in order. One that was refused or went wrong is not `ok`."""
    used: Mapping[str, int] = field(default_factory=dict)
    """The amounts that it used, by the names in `Ceilings`, with `usd` in nano-dollars."""
    end: str = State.SUCCEEDED
    """The state in which it ended, or the reason for its halt."""
    names: Mapping[str, Any] = field(default_factory=dict)
    """The other names that an expression can read."""

    @classmethod
    def of_entries(cls, output: Any, entries: Iterable[Entry], **more: Any) -> Self:
        """Describe these entries. A coding CLI is one call, and only its spending is taken from inside it."""
        entries = sorted(entries, key=lambda entry: entry.pk)
        called = {(entry.run_id, entry.path) for entry in entries if entry.kind == Entry.Kind.TOOL}
        own = [
            entry
            for entry in entries
            if not (entry.is_relayed and (entry.run_id, entry.path.partition(RELAYED)[0]) in called)
        ]
        tools = [entry for entry in own if entry.kind == Entry.Kind.TOOL]
        used = {
            "usd": sum(entry.cost for entry in entries),
            "tokens": sum(entry.input_tokens + entry.output_tokens for entry in entries),
            "model_calls": sum(entry.kind == Entry.Kind.MODEL and entry.state == Entry.State.DONE for entry in own),
            "tool_calls": len(tools),
            "refusals": sum(entry.is_refusal for entry in tools),
            "pauses": Pause.objects.filter(entry__in=[entry.pk for entry in tools]).count(),
        }
        calls = [
            {"tool": call.name, "args": call.body.arguments, "result": call.body.result, "ok": call.state == "done"}
            for call in tools
        ]
        return cls(output, calls, used, **more)

    @classmethod
    def of_run(cls, run: Run) -> Self:
        """Describe a whole run, with everything that the loops it called did."""
        entries = Entry.objects.filter(Q(run=run) | Q(run__in=run.offspring())).select_related("body")
        names = {"input": run.input, "steps": {}, "run": {"id": str(run.pk), "loop": run.loop.name}}
        names["now"] = timezone.localtime(run.ended_at).isoformat(timespec="seconds")
        return cls.of_entries(run.output, entries, end=run.reason or run.state, names=names)

    @property
    def visible(self) -> dict[str, Any]:
        return {**self.names, "output": self.output, "calls": self.calls}


class Check(Spec):
    """A test of a result. A kind is a subclass in `CHECK_KINDS`, with `kind` set and a field of that same name."""

    kind: ClassVar[str]

    name: str = Field("", max_length=200)
    """What reports call it."""
    say: Template | None = None
    """What to report when it fails, in place of the usual reason."""
    mandatory: bool = True
    """With false, a failure is only counted."""

    @abstractmethod
    def faults(self, subject: Subject) -> Iterator[str]:
        """Yield each way in which the subject fails, and nothing if it passes."""

    def reasons(self, subject: Subject) -> list[str]:
        """Return the reasons why the subject fails. A check that cannot be worked out has not passed."""
        try:
            found = list(self.faults(subject))
            return [as_text(expressions.render(self.say, subject.visible))] if found and self.say else found
        except expressions.ExpressionError as error:
            return [str(error)]

    def __str__(self) -> str:
        written = self.model_dump(mode="json", by_alias=True, exclude_unset=True)[self.kind]
        return self.name or f"{self.kind}: {_brief(written)}"


def _brief(value: Any) -> str:
    return shorten(as_text(value), 200).replace("\n", " ")


class Expect(Check):
    kind = "expect"
    expect: Expression
    """An expression over `output`, `calls` and `input` that is true."""

    @field_validator("expect")
    @classmethod
    def _can_fail(cls, expression: str) -> str:
        if not any(expressions.references(expression, expression=True)):
            raise ValueError("This reads nothing, so it would always give the same answer. Have it read `output`.")
        return expression

    def faults(self, subject: Subject) -> Iterator[str]:
        if not expressions.evaluate(self.expect, subject.visible):
            yield f"This is not true: {self.expect}"


class Equals(Check):
    kind = "equals"
    equals: Any
    """The output is this."""

    def faults(self, subject: Subject) -> Iterator[str]:
        if not same(subject.output, self.equals):
            yield f"The output is {_brief(subject.output)!r}, not {_brief(self.equals)!r}."


class Contains(Check):
    kind = "contains"
    contains: str = Field(min_length=1)
    """The output has this in it, in any letter case."""

    def faults(self, subject: Subject) -> Iterator[str]:
        if subject.output is None or self.contains.casefold() not in as_text(subject.output).casefold():
            yield f"The output does not contain {self.contains!r}."


class Lacks(Check):
    kind = "lacks"
    lacks: str = Field(min_length=1)
    """The output does not have this in it, in any letter case."""

    def faults(self, subject: Subject) -> Iterator[str]:
        if self.lacks.casefold() in as_text(subject.output).casefold():
            yield f"The output contains {self.lacks!r}."


class Fits(Check):
    kind = "fits"
    fits: Schema
    """The output fits this JSON Schema."""

    @field_validator("fits")
    @classmethod
    def _can_fail(cls, schema: dict[str, Any]) -> dict[str, Any]:
        """Refuse a schema that anything would fit, since JSON Schema ignores the keywords that it does not know."""
        if schema.keys().isdisjoint(Draft202012Validator.VALIDATORS):
            raise ValueError("Anything would fit this. Write a JSON Schema, such as {type: object, required: [total]}.")
        return schema

    def faults(self, subject: Subject) -> Iterator[str]:
        try:
            conform(self.fits, subject.output)
        except ValueError as error:
            yield f"The output does not fit the schema. {error}"


class CallPattern(Spec):
    shorthand = "tool"

    tool: ToolName
    """The tool's name."""
    args: dict[str, Any] = {}
    """The call has at least these, with these values."""

    @model_validator(mode="after")
    def _names_real_arguments(self, info: ValidationInfo) -> Self:
        """Refuse a misspelt argument, with which `not_called` could never fail."""
        if isinstance(info.context, KnownNames) and (schema := info.context.parameters_of(self.tool)):
            for name in self.args.keys() - (taken := schema.get("properties", {})).keys():
                raise ValueError(f"{self.tool} has no argument '{name}'. {suggest(name, taken)}")
        return self

    def matches(self, tool: str, args: Any) -> bool:
        return tool == self.tool and matches(self.args, args)

    def __str__(self) -> str:
        return f"{self.tool} with {_brief(self.args)}" if self.args else self.tool


class CountedCall(CallPattern):
    times: int | None = Field(None, ge=1)
    """By default, at least once."""


class Called(Check):
    kind = "called"
    called: CountedCall
    """Such a call was made, and worked."""

    def faults(self, subject: Subject) -> Iterator[str]:
        wanted, tried = self.called, [call for call in subject.calls if call["tool"] == self.called.tool]
        made = sum(call["ok"] and wanted.matches(call["tool"], call["args"]) for call in tried)
        if not made:
            instead = f" It was tried with {_brief(tried[-1]['args'])}." if tried else ""
            yield f"No call of {wanted} worked.{instead}"
        elif wanted.times not in (None, made):
            yield f"There were {formats.count(made, 'call')} of {wanted}, not {wanted.times}."


class NotCalled(Check):
    kind = "not_called"
    not_called: CallPattern
    """No such call was even tried."""

    def faults(self, subject: Subject) -> Iterator[str]:
        if any(self.not_called.matches(call["tool"], call["args"]) for call in subject.calls):
            yield f"It called {self.not_called}."


class Ceilings(Spec):
    usd: Decimal | None = Field(None, ge=0, le=10**9)
    """Dollars."""
    tokens: int | None = Field(None, ge=0)
    """Input and output together."""
    model_calls: int | None = Field(None, ge=0)
    """Calls of a model."""
    tool_calls: int | None = Field(None, ge=0)
    """Calls of a tool."""
    refusals: int | None = Field(None, ge=0)
    """Tool calls that went wrong, were denied, or were refused by the tool or a ruling."""
    pauses: int | None = Field(None, ge=0)
    """Times that it asked a person."""

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if all(most is None for _, most in self):
            raise ValueError(f"This limits nothing. Give it one of: {', '.join(type(self).model_fields)}.")
        return self


class AtMost(Check):
    kind = "at_most"
    at_most: Ceilings
    """It used no more than these."""

    def faults(self, subject: Subject) -> Iterator[str]:
        for name, most in self.at_most:
            used = subject.used[name]
            if name == "usd" and most is not None and used > formats.to_nano(most):
                yield f"It cost ${formats.exact_usd(used)}, which is more than ${most:f}."
            elif name != "usd" and most is not None and used > most:
                yield f"It had {formats.count(used, name.replace('_', ' ')[:-1])}, which is more than {most:,}."


class Ends(Check):
    kind = "ends"
    ends: Literal["succeeded", "failed", *Reason.values]  # type: ignore[valid-type]
    """How the run ends: a state, or the reason for a halt."""

    def faults(self, subject: Subject) -> Iterator[str]:
        if subject.end != self.ends:
            yield f"It ended as {subject.end}, not {self.ends}."


def _read_check(data: Any, info: ValidationInfo) -> Check:
    data = {"expect": data} if isinstance(data, str | bool) else data
    with scope(info, "output", "calls"):
        return CHECK_KINDS[kind_in(data, CHECK_KINDS, "check", Check)].model_validate(data, context=info.context)


def _all_mandatory(checks: list[Check]) -> list[Check]:
    if not all(check.mandatory for check in checks):
        raise ValueError("Every check here must pass. 'mandatory: false' is for evals and a loop's own 'checks'.")
    return checks


ScoredChecks = Annotated[
    list[Annotated[Check, PlainValidator(_read_check)]],
    Field(max_length=100),
    BeforeValidator(
        lambda given: given if isinstance(given, list) else [given], json_schema_input_type=list[Check] | Check
    ),
]
"""A field that takes one check or a list. A bare expression stands for `expect`."""
Checks = Annotated[ScoredChecks, AfterValidator(_all_mandatory)]
"""A field of checks that must all pass, for where nothing keeps a score."""
