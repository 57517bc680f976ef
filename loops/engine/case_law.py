"""What the engine adds to case law: the kinds of rule that count, and what happens to runs outside admission."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, Literal, Self

from django.db import transaction
from django.db.models import Q
from django.utils import timezone
from pydantic import Field, ValidationInfo, model_validator

from loops.budgets import ledger
from loops.budgets.caps import Amount, Cap, Room, caps
from loops.engine import transitions
from loops.engine.models import Entry, Purpose, Run, State
from loops.engine.models.runs import in_family
from loops.tools.base import Call, ToolError
from rulings.base import formats
from rulings.base.database import advisory_lock
from rulings.base.errors import BadValue
from rulings.base.time import period_bounds
from rulings.law import book
from rulings.law.judging import RulingObjection, cite
from rulings.law.rule_kinds import ForbidHost
from rulings.law.rules import STORED, Attempt, Effect, Objection, Rule, RulingScope, ToolRule

WINDOWS = {
    "minute": timedelta(minutes=1),
    "hour": timedelta(hours=1),
    "day": timedelta(days=1),
    "week": timedelta(weeks=1),
}


class SpendCap(Rule):
    """A budget that only another ruling can raise. A model call that could pass it is refused."""

    kind = "spend_cap"
    title = "Cap spending"
    counts = True

    usd: Decimal | None = Field(None, ge=0, le=10**9, title="Dollars")
    """Give this, tokens or both."""
    tokens: int | None = Field(None, ge=0, le=10**15)
    """Input and output together."""
    cache_reads: bool = Field(False, title="Count cache reads")
    """Whether input that is read from a provider's cache counts toward the tokens."""
    period: Literal["day", "week", "month", "run"] = "day"
    """By the calendar. What was spent earlier in the period counts."""

    @model_validator(mode="before")
    @classmethod
    def _keeps_its_meaning(cls, data: Any, info: ValidationInfo) -> Any:
        """A ruling that was recorded without `cache_reads` counted them, and only another ruling may loosen it."""
        return {"cache_reads": True, **data} if info.context == STORED else data

    @model_validator(mode="after")
    def _caps_something(self) -> Self:
        if self.usd is None and self.tokens is None:
            raise BadValue("This caps nothing.", fix="Give it 'usd', 'tokens' or both.")
        return self

    def as_data(self) -> dict[str, Any]:
        data = super().as_data()
        if self.tokens is None:
            del data["cache_reads"]
        return data

    def concerns(self, tool: str | None) -> bool:
        return tool is None

    def sentence(self) -> str:
        most = " and ".join(cap.say(cap.limit) for cap in self._caps(Amount(), Amount()))
        reads = ", cache reads included" if self.cache_reads and self.tokens is not None else ""
        return f"Model calls use at most {most} a {self.period}{reads}."

    def check(self, attempt: Attempt, ruling: RulingScope) -> Objection | None:
        return self._objection(attempt, *self._used(attempt, ruling))

    def usd_left(self, attempt: Attempt, ruling: RulingScope) -> int | None:
        """Return the nano-dollars that the cap leaves, or None if it caps only tokens."""
        return next((cap.left for cap in self._caps(*self._used(attempt, ruling)) if cap.unit == "usd"), None)

    def _used(self, attempt: Attempt, ruling: RulingScope) -> tuple[Amount, Amount]:
        """Return what is spent, and what is reserved, in the period of the attempt."""
        if self.period == "run":
            run = Run.objects.defer("input", "output").get(pk=attempt.outermost_run(ruling))
            return run.spent, run.reserved
        advisory_lock("admission")
        return ledger.totals(ruling.loops, *period_bounds(self.period, attempt.at, ruling.zone))

    def rehearse(self, attempts: Iterable[Attempt], ruling: RulingScope) -> Iterator[Objection | None]:
        spent: dict[object, Amount] = defaultdict(Amount)
        for attempt in attempts:
            pot = (
                attempt.outermost_run(ruling)
                if self.period == "run"
                else period_bounds(self.period, attempt.at, ruling.zone)
            )
            if (objection := self._objection(attempt, spent[pot], Amount())) is None:
                spent[pot] += Amount(attempt.usd, attempt.tokens, attempt.cached)
            yield objection

    def _caps(self, spent: Amount, reserved: Amount) -> list[Cap]:
        return caps(None if self.usd is None else formats.to_nano(self.usd), self.tokens, spent, reserved)

    def _objection(self, attempt: Attempt, spent: Amount, reserved: Amount) -> Objection | None:
        need = Amount(attempt.usd, attempt.tokens, attempt.cached)
        if self.cache_reads:
            spent, need = spent.with_cache_reads(), need.with_cache_reads()
        rooms = {cap.room_for(need): cap for cap in self._caps(spent, reserved)}
        if cap := rooms.get(Room.NONE):
            used = cap.in_words(need.of(cap.unit))
            return Objection(Effect.REFUSED, f"{used} is used, and the call could take {used.need}.")
        if Room.RESERVED in rooms:
            return Objection(Effect.DELAYED, "What is left is reserved by calls in flight.")
        return None


class RateLimit(ToolRule):
    """So many calls in any stretch of that length, counted across all the loops that the ruling covers."""

    kind = "rate_limit"
    title = "Limit how often a tool is called"
    counts = True

    calls: int = Field(ge=1, le=100_000)
    """The most in one period."""
    period: Literal["minute", "hour", "day", "week", "run"] = "day"
    """A sliding window, or one run."""
    then: Literal["refuse", "wait"] = Field("refuse", title="Past the limit")
    """Whether a further call is refused, or waits for its turn."""

    @model_validator(mode="after")
    def _has_something_to_wait_for(self) -> Self:
        if self.period == "run" and self.then == "wait":
            raise BadValue("A run's count never goes down, so it would wait for ever.", fix="Refuse instead.")
        return self

    def sentence(self) -> str:
        fate = "waits" if self.then == "wait" else "is refused"
        return (
            f"After {formats.count(self.calls, 'call')} of {self.tools_in_words} in one {self.period}, the next {fate}."
        )

    def check(self, attempt: Attempt, ruling: RulingScope) -> Objection | None:
        made = Entry.objects.filter(kind=Entry.Kind.TOOL, started_at__isnull=False).order_by("started_at")
        if self.period == "run":
            outermost = Run.objects.only("ancestors").get(pk=attempt.outermost_run(ruling))
            made = made.filter(run__in=[outermost, *outermost.offspring()])
        else:
            advisory_lock("admission")
            # A rehearsal neither uses up real calls nor depends on how many happen to have been made today.
            counted = in_family(attempt.runs[0]) if attempt.rehearsal else Q(run__purpose=Purpose.REAL)
            made = made.filter(counted, started_at__gt=attempt.at - WINDOWS[self.period])
        names = made.order_by().values_list("name", flat=True).distinct()
        made = made.filter(name__in=[name for name in names if self.concerns(name)])
        times = [
            at
            for at, lineage in made.values_list("started_at", "run__lineage")
            if at and ledger.covers(ruling.loops, lineage)
        ]
        return self._objection(times)

    def rehearse(self, attempts: Iterable[Attempt], ruling: RulingScope) -> Iterator[Objection | None]:
        made: dict[int | None, list[datetime]] = defaultdict(list)
        for attempt in attempts:
            times = made[attempt.outermost_run(ruling) if self.period == "run" else None]
            if self.period != "run":
                del times[: bisect_right(times, attempt.at - WINDOWS[self.period])]
            if (objection := self._objection(times)) is None:
                times.append(attempt.at)
            yield objection

    def _objection(self, times: Sequence[datetime]) -> Objection | None:
        if len(times) < self.calls:
            return None
        if self.then == "wait":
            return Objection(Effect.DELAYED, self.sentence(), times[-self.calls] + WINDOWS[self.period])
        return Objection(Effect.REFUSED, self.sentence())


class Forbidden(ToolError):
    """A ruling refused something that a tool was about to do."""

    def __init__(self, why: str, ruling: int) -> None:
        super().__init__(why)
        self.ruling = ruling


def check_host(host: str, call: Call | None) -> None:
    """Raise `Forbidden` if a ruling forbids the host. With no call, only rulings that name no loops or tools apply."""
    attempt, run = Attempt(timezone.now(), (), (), "a request", address=host), None
    if call:
        run = Run.objects.only("lineage", "ancestors", "resumes").get(pk=call.run_id)
        entry = run.entries.filter(path=call.path, set_aside=False).first()
        attempt = Attempt(timezone.now(), run.loops, tuple(run.family), entry.name if entry else "", address=host)
    if finding := against_host(attempt):
        if call and run:
            cite([finding], attempt, call.path, run.resumes)
        raise Forbidden(str(finding), finding.ruling.number)


def against_host(attempt: Attempt) -> RulingObjection | None:
    for ruling, rule in book.current().in_force(attempt.at).applicable_rules(attempt.lineage, attempt.tool).rules:
        if isinstance(rule, ForbidHost) and (objection := rule.judge(attempt, ruling)):
            return RulingObjection(ruling, objection)
    return None


def keep_away_from_forbidden_hosts(host: str, call: Call | None) -> None:
    """Check each hop of a fetch, since admission saw only the first address and a redirect can lead anywhere."""
    if call:
        check_host(host, call)


def judge_waiting_runs_afresh(**kwargs: Any) -> None:
    """Wake waiting runs, so that nobody approves what is now forbidden and nothing waits on a ruling that is gone."""
    for waiting in Run.objects.filter(state__in=[State.WAITING, State.RUNNING]).order_by("pk").only("ancestors"):
        with transaction.atomic():
            transitions.nudge(transitions.lock(waiting.family)[-1])
