"""A rehearsal is a run whose world is scripted. Its models are real; its tools and its people are not."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self, TypeVar

from django.utils import timezone
from pydantic import Field, model_validator

from loops.engine.checks import CallPattern
from loops.engine.exceptions import Failure, Halt
from loops.engine.models import Entry, Pause, Reason, Run
from loops.engine.models.runs import in_family
from loops.engine.pauses import ASK_USER
from loops.engine.values import as_text, plain, same, shorten
from loops.tools.base import Tool, ToolError
from rulings.base.specs import Spec

P = TypeVar("P", bound=CallPattern)

SCRIPT = "the script"
OFF_SCRIPT = "script"
"""The cause of a rehearsal's end when it did something that its script does not provide for."""


class Fixture(CallPattern):
    """What a matching call gives. Of several with the same `args`, each serves once and the last from then on."""

    result: Any = None
    """What the tool returns."""
    error: str | None = Field(None, min_length=1)
    """The tool refuses, with these words."""


class Decision(CallPattern):
    """What a person says to a matching call that needs approval. Several with the same `args` go as fixtures do."""

    deny: str | None = Field(None, min_length=1)
    """Deny it, for this reason. Otherwise it is approved."""
    edit: dict[str, Any] | None = None
    """Arguments to change before approving."""

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        if self.deny and self.edit:
            raise ValueError("A call that is denied cannot also be edited. Keep one.")
        return self


class Script(Spec):
    fixtures: list[Fixture] = Field([], max_length=1000)
    approvals: list[Decision] = []
    answers: list[str | None] = []
    """To its questions, in order. Null declines to answer."""
    webhooks: dict[str, Any] = {}
    """By name, the body that a `wait` step gets."""

    def stand_in(self, run: Run, entry: Entry, tool: Tool, args: dict[str, Any]) -> Tool:
        """Return the tool with a fixture in place of all that it does. If none matches, end the rehearsal."""
        if tool.name == ASK_USER:
            return tool
        earlier = Entry.objects.filter(in_family(run.family[0]), name=tool.name, started_at__isnull=False)
        made = earlier.exclude(pk=entry.pk).values_list("body__arguments", flat=True)
        if not (fixture := _next_of(self.fixtures, tool.name, args, made)):
            why = f"No fixture matches the call of {tool.name} with {shorten(as_text(args), 400)}."
            raise Failure(why, cause=OFF_SCRIPT)

        def serve(*_: Any) -> Any:
            if fixture.error:
                raise ToolError(fixture.error)
            return fixture.result

        return replace(tool, run=serve, effect="read")

    def decide(self, run: Run, pause: Pause, tool: Tool) -> Halt | None:
        """Decide on a pause in the transaction that opens it, so that no person is ever shown it."""
        said: dict[str, Any]
        decided = Pause.objects.filter(in_family(run.family[0]), tool=pause.tool, decided_by=SCRIPT)
        if pause.kind == Pause.Kind.QUESTION:
            if (asked := decided.count()) >= len(self.answers):
                return _unanswered(pause, f"The script has no answer left for: {pause.args['question']}")
            answer = self.answers[asked]
            said = {
                "outcome": Pause.Outcome.DENIED if answer is None else Pause.Outcome.ANSWERED,
                "words": answer or "",
            }
        elif decision := _next_of(self.approvals, pause.tool, pause.args, decided.values_list("args", flat=True)):
            outcome = Pause.Outcome.DENIED if decision.deny else Pause.Outcome.APPROVED
            try:
                edited = tool.validate(pause.args | decision.edit) if decision.edit else None
            except ToolError as error:
                return _unanswered(pause, f"{pause.tool} cannot take the script's edit. {error}")
            said = {"outcome": outcome, "words": decision.deny or "", "edited_args": edited}
        else:
            return _unanswered(pause, f"The script does not say whether to approve {pause.tool}.")
        Pause.objects.filter(pk=pause.pk).update(decided_by=SCRIPT, decided_at=timezone.now(), **plain(said))
        return None


def _next_of(patterns: list[P], tool: str, args: Any, earlier: Iterable[Any]) -> P | None:
    """Return the pattern whose turn it is, given the arguments of the tool's earlier calls."""
    if not (matching := [pattern for pattern in patterns if pattern.matches(tool, args)]):
        return None
    series = [pattern for pattern in matching if same(pattern.args, matching[0].args)]
    served = sum(series[0].matches(tool, made) for made in earlier)
    return series[min(served, len(series) - 1)]


def _unanswered(pause: Pause, why: str) -> Halt:
    Pause.objects.filter(pk=pause.pk).withdraw()
    return Halt(Reason.UNANSWERED, shorten(why, 500), cause=OFF_SCRIPT)
