"""Every write to a run's journal, with the totals and the ledger that must change in the same transaction.

The methods that take `family` are called inside `leases.holding`, which gives it, or through `start_if`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any, TypeVar

from django.db.models.base import ModelState
from django.utils import timezone

from loops.budgets.caps import Amount
from loops.engine import leases, transitions
from loops.engine.batches import Batch, Premises
from loops.engine.exits import LeaseLost
from loops.engine.leases import Lease, holding
from loops.engine.models import Body, Entry, Pause, Run
from loops.providers.messages import Usage

Family = list[Run]
Row = TypeVar("Row", Entry, Body)
BLANK_ENTRY, BLANK_BODY = Entry(), Body()


class Journal:
    """One run's entries, read once when its walk begins. Only one thread of a walk ever touches a given path."""

    def __init__(self, lease: Lease) -> None:
        self.lease = lease
        self._entries: dict[str, Entry] = {}
        if lease.run.epoch > 1:
            entries = Entry.objects.filter(run_id=lease.run.pk, set_aside=False).select_related("body")
            self._entries = {entry.path: entry for entry in entries}
        self._lingering = self._trying = False
        self._branches = 0

    def find(self, path: str) -> Entry | None:
        return self._entries.get(path)

    def under(self, path: str) -> list[Entry]:
        return [entry for entry in list(self._entries.values()) if f"{entry.path}/".startswith(f"{path}/")]

    def doubt_under(self, path: str) -> Entry | None:
        """A call inside this part that may have happened, and on which nobody has decided."""
        decided = Pause.objects.filter(kind=Pause.Kind.UNCERTAIN).exclude(decided_by="")
        doubts = (entry for entry in self.under(path) if entry.in_doubt)
        return next((entry for entry in doubts if not decided.filter(entry=entry, start=entry.starts).exists()), None)

    def draft(self, path: str, kind: Entry.Kind, name: str, arguments: Any = None) -> Entry:
        """An entry that is stored only by the first write to it."""
        entry = _like(BLANK_ENTRY, run_id=self.lease.run.pk, path=path, kind=kind, name=name[:200])
        entry.created_at, entry._state.fields_cache["body"] = timezone.now(), _like(BLANK_BODY, arguments=arguments)
        return entry

    @contextmanager
    def back_to_back(self) -> Iterator[None]:
        """For calls with nothing slow between them: the end of one is committed with the start of the next."""
        if self._branches:  # Another branch's call could keep this one's end waiting.
            yield
            return
        self._lingering = True
        try:
            yield
            self.flush()
        except LeaseLost:
            for entry in self.lease.lost:
                if entry.kind == Entry.Kind.TOOL and entry.pk and entry.state == Entry.State.DONE:
                    record_late_result(entry.pk, entry.starts, True, entry.body.result)
            raise
        finally:
            self._lingering = False

    @contextmanager
    def branching(self) -> Iterator[None]:
        """Around work in several threads."""
        with leases.in_turn(self.lease):
            self._branches += 1
            self.flush()
        try:
            yield
        finally:
            with leases.in_turn(self.lease):
                self._branches -= 1

    def flush(self) -> None:
        leases.flush(self.lease)

    def start_if(
        self, entry: Entry, foresee: Callable[[Run], Premises | None], start: Callable[[Family], None]
    ) -> bool:
        """Start a new call with one statement, if the premises of its admission still hold. If not, nothing changes."""
        lease = self.lease
        if entry.pk or lease.run.parent_id or not lease.run.is_real:
            return False
        with leases.in_turn(lease):
            if (premises := foresee(lease.family[-1])) is None:
                return False
            before = [(each, vars(each).copy()) for each in (entry, entry.body, lease.family[-1])]
            unwritten, self._trying = lease.batch.copy(), True
            try:
                start(lease.family)
            finally:
                self._trying = False
            if leases.commit(lease, premises):
                return True
            for each, values in before:
                vars(each).update(values)
            lease.batch = unwritten
            del self._entries[entry.path]
            return False

    def save(self, entry: Entry, body: dict[str, Any] | None = None, **changes: Any) -> None:
        with self._writing():
            self._put(entry, body, **changes)

    def note(self, path: str, name: str, work_out: Callable[[], Any]) -> Any:
        """Work a value out the first time, and give the same one on every later walk."""
        if (entry := self.find(path)) is None:
            value = work_out()
            entry = self.draft(path, Entry.Kind.NOTE, name)
            self.finish(entry, Entry.State.DONE, value)
        return entry.body.result

    def finish(self, entry: Entry, state: str, result: Any, totals: dict[str, int] | None = None, **more: Any) -> None:
        went_well = state == Entry.State.DONE
        with self._writing(may_linger=went_well, locked=not went_well) as family:
            self._put(entry, {"result": result}, state=state, ended_at=timezone.now(), **more)
            if entry.is_refusal:
                _withdraw_pause(entry)
                self.lease.batch.add(family, refusals=1)
            self.lease.batch.add(family[-1:], progress=True, **totals or {})

    def start_tool(self, family: Family, entry: Entry, arguments: Any, effect: str, *, edited: bool) -> None:
        if not entry.starts:
            self.lease.batch.add(family[-1:], tool_calls=1)
        _withdraw_pause(entry)  # The ruling that asked for approval may have been repealed since.
        started = {"state": Entry.State.STARTED, "starts": entry.starts + 1, "started_at": timezone.now()}
        if entry.retry_at or entry.remark:
            started |= {"retry_at": None, "remark": ""}
        self._put(entry, {"arguments": arguments, "late": None}, effect=effect, edited=edited, **started)
        self._write_now()

    def charge_tool(self, entry: Entry, usage: Usage, cost: int, unknown: int) -> None:
        """Add what a tool spent by itself. `unknown` is the change in the count of calls whose cost is not known."""
        used = {"cost": cost, "input_tokens": usage.input, "cached_tokens": usage.cached, "output_tokens": usage.output}
        with holding(self.lease) as family:
            self._put(entry, None, **{name: getattr(entry, name) + amount for name, amount in used.items()})
            self.lease.batch.add(family, progress=False, unknown_costs=unknown, **used)
            spent = Amount.used(cost, usage.total, usage.cached)
            self.lease.batch.post(family[-1].lineage, timezone.now(), spent=spent, reserved=Amount())
            self.flush()

    def start_model(
        self, family: Family, entry: Entry, now: datetime, usd: int, worst: Usage, advice: Sequence[int] = ()
    ) -> None:
        """`advice` numbers the rulings in its prompt. A ruling's text never changes, so that is a whole record."""
        reservation: dict[str, Any] = {
            "reserved_usd": usd,
            "reserved_input": worst.input,
            "reserved_output": worst.output,
        }
        body = {"arguments": {"rulings": list(advice)} if advice else None}
        self._put(entry, body, state=Entry.State.STARTED, started_at=now, retry_at=None, remark="", **reservation)
        self.lease.batch.add(family, model_calls=1, reserved_usd=usd, reserved_tokens=worst.total)
        self.lease.batch.post(family[-1].lineage, now, spent=Amount(), reserved=entry.reserved)
        self._write_now()

    def finish_model(self, entry: Entry, reply: Any, usage: Usage | None, cost: int) -> None:
        with self._writing(may_linger=True) as family:
            done: dict[str, Any] = {"body": {"result": reply}, "state": Entry.State.DONE}
            _settle(self.lease.batch, family, entry, usage, cost, progress=True, **done)

    def release_model(self, family: Family, entry: Entry) -> None:
        """The provider turned the call away, so it cost nothing and does not count."""
        _settle(self.lease.batch, family, entry, Usage(), 0, state=Entry.State.WAITING)
        self.lease.batch.add(family, model_calls=-1)
        self._write_now()

    def lose_model(
        self, family: Family, entry: Entry, why: str, *, counts: bool = True, usage: Usage | None = None, cost: int = 0
    ) -> Entry:
        """The call may have been billed and its reply is gone. Gives the entry for the next try."""
        _lose(self.lease.batch, family, entry, why, usage, cost)
        self.lease.batch.add(family, model_calls=0 if counts else -1)
        self._write_now()
        del self._entries[entry.path]
        fresh = self.draft(entry.path, Entry.Kind.MODEL, entry.name)
        fresh.outages, fresh.outage_since = entry.outages, entry.outage_since
        return fresh

    def handle(self, path: str, why: str, cause: str, redo: Sequence[str]) -> Entry:
        """Record that the definition goes on past a failure, and stop waiting for anything inside the failed part."""
        with holding(self.lease) as family:
            transitions.withdraw_pauses(family[-1], under=path)
            transitions.stop_children(family[-1], under=path)
            entry = self.draft(f"{path}/.handled", Entry.Kind.NOTE, "handled", {"cause": cause, "redo": list(redo)})
            self.finish(entry, Entry.State.DONE, why, {"handled": 1})
            return entry

    @contextmanager
    def _writing(self, *, may_linger: bool = False, locked: bool = False) -> Iterator[Family]:
        """A write that concerns one run guards itself. One that concerns its ancestors must lock them first."""
        lease = self.lease
        with leases.in_turn(lease):
            if (locked or lease.run.parent_id) and not lease.is_held:
                with holding(lease) as family:
                    yield family
                    self.flush()
                return
            yield lease.family
            if not (may_linger and self._lingering) or self._branches or lease.is_held:
                self.flush()

    def _put(self, entry: Entry, body: dict[str, Any] | None = None, **changes: Any) -> None:
        self.lease.batch.write(entry, body, **changes)
        self._entries[entry.path] = entry

    def _write_now(self) -> None:
        if not self._trying:
            self.flush()


def write_off_calls_in_flight(family: Family, why: str = "The worker was lost before the reply was stored.") -> None:
    """For a locked run whose worker is gone: what it reserved for model calls stays charged."""
    batch = Batch()
    for entry in Entry.objects.filter(run_id=family[-1].pk, kind=Entry.Kind.MODEL, state=Entry.State.STARTED):
        _lose(batch, family, entry, why)
    if batch:
        batch.commit(family[-1])


def prepare_to_resume(run: Run, paths: Iterable[str]) -> None:
    """Let the next walk do these paths and all beneath them afresh, and give providers a new hour of patience."""
    for path in paths:
        Entry.objects.filter(run=run).under(path).update(set_aside=True)
    run.entries.filter(outages__gt=0, state=Entry.State.WAITING).update(outages=0, outage_since=None, retry_at=None)


def record_late_result(entry_id: int, start: int, ok: bool, value: Any) -> None:
    """The one write that needs no lease. The walk never reads it unless a person says that the call happened."""
    Body.objects.filter(pk=entry_id, entry__starts=start).update(late={"ok": ok, "value": value})


def _like(blank: Row, **values: Any) -> Row:
    """A model's own constructor looks up the default of every field, which was a tenth of a turn."""
    row = object.__new__(type(blank))
    vars(row).update(vars(blank), _state=ModelState(), **values)
    return row


def _withdraw_pause(entry: Entry) -> None:
    if entry.pk:
        entry.pauses.open().update(outcome=Pause.Outcome.WITHDRAWN, decided_at=timezone.now())


def _lose(batch: Batch, family: Family, entry: Entry, why: str, usage: Usage | None = None, cost: int = 0) -> None:
    _settle(batch, family, entry, usage, cost, state=Entry.State.UNKNOWN, set_aside=True, remark=why)


def _settle(
    batch: Batch,
    family: Family,
    entry: Entry,
    usage: Usage | None,
    cost: int,
    *,
    progress: bool = False,
    **changes: Any,
) -> None:
    """Swap a reservation for what was used. With no usage to go by, the reservation is the charge."""
    assert entry.started_at
    unconfirmed, reserved = usage is None, entry.reserved
    if usage is None:
        usage, cost = Usage(input=entry.reserved_input, output=entry.reserved_output), entry.reserved_usd
    tokens = {"input_tokens": usage.input, "cached_tokens": usage.cached, "output_tokens": usage.output}
    used: dict[str, Any] = {"cost": cost, **tokens}
    batch.write(entry, ended_at=timezone.now(), unconfirmed=unconfirmed, **used, **changes)
    batch.add(family, progress=progress, reserved_usd=-reserved.usd, reserved_tokens=-reserved.tokens, **used)
    batch.post(
        family[-1].lineage, entry.started_at, spent=Amount.used(cost, usage.total, usage.cached), reserved=-reserved
    )
