"""A run's journal laid out for reading: by step, with items and failed attempts folded in a long one."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import accumulate, groupby

from django.db.models import prefetch_related_objects

from loops.engine.models import Entry, Event, Pause, Run
from rulings.law.book import NEVER
from rulings.law.models import Citation
from rulings.law.rules import Effect

FOLD_ITEMS_ABOVE = 30  # Entries.
LEAD_UP = 8  # Entries.
WITHIN_A_STEP = re.compile(r"/(?:(?:turn|try)-\d+|\.[^/]+)(?:/.*)?$")
ROUND = re.compile(r"/(attempt-)?(\d+)(?=/|$)")  # An item of a for_each, or an attempt of a repeat.
TURN = re.compile(r"/(turn|try)-(\d+)(/last-answer)?$")
WORRYING_NOTES = {"warning", "handled", "stuck", "attempt_cap"}


def step_of(entry: Entry) -> str:
    return WITHIN_A_STEP.sub("", entry.path)


def in_words(path: str) -> str:
    """Items count from 0, as they do in `index` and in the sentence of a failure."""
    spelt = ROUND.sub(lambda found: f"/{'attempt' if found[1] else 'item'} {found[2]}", f"/{path}")
    return spelt[1:].replace("/", " / ")


def needs_a_look(entry: Entry) -> bool:
    if entry.kind == Entry.Kind.NOTE:
        return entry.name in WORRYING_NOTES
    went_well = entry.state in (Entry.State.DONE, Entry.State.STARTED)
    return not went_well or entry.unconfirmed or entry.overran


@dataclass
class Line:
    """One entry."""

    entry: Entry
    step: str
    held_by: list[Citation] = field(default_factory=list)
    """The rulings that paused or delayed it."""
    child: Run | None = None
    """The run that a call step started."""

    @property
    def until(self) -> datetime:
        """Of a wait's note."""
        return datetime.fromisoformat(self.entry.body.result["until"])

    @property
    def advised_by(self) -> list[int]:
        """The advisory rulings that were in a model call's prompt."""
        arguments = self.entry.body.arguments if hasattr(self.entry, "body") else None
        return (arguments or {}).get("rulings", []) if self.entry.kind == Entry.Kind.MODEL else []

    @property
    def at(self) -> datetime:
        return self.entry.created_at

    @property
    def templates(self) -> list[str]:
        """A note is drawn by its name, a call by its kind, and anything new plainly until it has a template."""
        name = f"note-{self.entry.name}" if self.entry.kind == Entry.Kind.NOTE else self.entry.kind
        return [f"runs/timeline/{name}.html", "runs/timeline/entry.html"]

    @property
    def turn(self) -> str:
        if self.entry.path.endswith("/summary"):
            return "summary of old results"
        found = TURN.search(self.entry.path)
        return "" if not found else "last answer" if found[3] else f"{found[1]} {found[2]}"


@dataclass(frozen=True)
class Fold:
    """All the entries of one item, or of an attempt that another followed."""

    path: str
    entries: list[Entry]
    templates = ("runs/timeline/fold.html",)

    @property
    def step(self) -> str:
        return self.path.rpartition("/")[0]

    @property
    def title(self) -> str:
        return in_words(self.path.rpartition("/")[2])

    @property
    def at(self) -> datetime:
        return self.entries[0].created_at

    @property
    def calls(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.kind != Entry.Kind.NOTE]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(entry.name for entry in self.calls))

    @property
    def cost(self) -> int:
        return sum(entry.cost for entry in self.entries)

    @property
    def seconds(self) -> float:
        return sum(entry.seconds or 0 for entry in self.entries)

    @property
    def standing(self) -> str:
        if self.title.startswith("attempt"):
            return "rejected"
        current = [entry for entry in self.entries if not entry.set_aside]
        if any(entry.kind == Entry.Kind.NOTE and entry.name == "handled" for entry in current):
            return "failed"
        if unfinished := {entry.state for entry in current if not entry.finished}:
            return "started" if unfinished == {Entry.State.STARTED} else "waiting"
        return "troubled" if any(map(needs_a_look, current)) else "done"


@dataclass(frozen=True)
class Happening:
    event: Event
    step = ""
    templates = ("runs/timeline/event.html",)

    @property
    def at(self) -> datetime:
        return self.event.at


Row = Line | Fold | Happening


@dataclass(frozen=True)
class Section:
    step: str
    rows: list[Row]

    @property
    def title(self) -> str:
        return in_words(self.step)


def rows_of(entries: Sequence[Entry], inside: str = "", sought: Entry | None = None) -> list[Row]:
    """`inside` is the item being looked at, so only what is beneath it can fold. What holds `sought` stays open."""
    ordered = _in_reading_order(entries)
    if len(entries) <= FOLD_ITEMS_ABOVE:
        return unfolded(ordered)

    rounds = {entry.path[: found.end()] for entry in entries for found in ROUND.finditer(entry.path)}

    def item_of(entry: Entry) -> str:
        for found in ROUND.finditer(entry.path, len(inside)):
            path = entry.path[: found.end()]
            last_attempt = found[1] and f"{entry.path[: found.start(2)]}{int(found[2]) + 1}" not in rounds
            if not last_attempt and not (sought and sought.path.startswith(f"{path}/")):
                return path
        return ""

    rows: list[Row] = []
    for item, members in groupby(ordered, item_of):
        together = list(members)
        rows += [Fold(item, together)] if item else unfolded(together)
    return rows


def unfolded(entries: Iterable[Entry]) -> list[Row]:
    return [Line(entry, step_of(entry)) for entry in entries]


def _in_reading_order(entries: Sequence[Entry]) -> list[Entry]:
    """Parallel items are journalled in a jumble. Steps go by when they began, and items by their position."""
    began: dict[str, int] = {}

    def ranks(entry: Entry) -> Iterator[tuple[int, int]]:
        for path in accumulate(step_of(entry).split("/"), "{}/{}".format):
            parent, _, last = path.rpartition("/")
            key, position = (f"{parent}/", int(last)) if last.isdecimal() else (path, 0)
            yield began.setdefault(key, entry.pk), position
        yield entry.pk, 0

    return sorted(entries, key=lambda entry: list(ranks(entry)))


def with_events(rows: list[Row], events: Iterable[Event]) -> list[Row]:
    rows = list(rows)
    for event in events:
        after = max((number for number, row in enumerate(rows, 1) if row.at <= event.at), default=0)
        rows.insert(after, Happening(event))
    return rows


def sections(rows: Sequence[Row]) -> list[Section]:
    """Bodies are bulky, so they are read only here, for the rows that are shown."""
    lines = [row for row in rows if isinstance(row, Line)]
    prefetch_related_objects([line.entry for line in lines], "body", "pauses")
    _add_citations(lines)
    _add_children(lines)
    return [Section(step, list(members)) for step, members in groupby(rows, lambda row: row.step)]


def _add_children(lines: Sequence[Line]) -> None:
    notes = (line for line in lines if line.entry.kind == Entry.Kind.NOTE and hasattr(line.entry, "body"))
    calls = {line.entry.body.result["run"]: line for line in notes if line.entry.name == "call"}
    for child in Run.objects.filter(pk__in=calls).select_related("loop").defer("input", "output"):
        calls[child.pk].child = child


def _add_citations(lines: Sequence[Line]) -> None:
    """A path that was tried afresh has several entries. A citation belongs to the first that had not yet ended."""
    at_path: dict[str, list[Line]] = defaultdict(list)
    for line in lines:
        at_path[line.entry.path].append(line)
    cited = Citation.objects.filter(run__in={line.entry.run_id for line in lines}, path__in=at_path)
    for citation in cited.exclude(effect=Effect.REFUSED).order_by("pk"):
        held = next((line for line in at_path[citation.path] if citation.at <= (line.entry.ended_at or NEVER)), None)
        if held and all((each.ruling, each.effect) != (citation.ruling, citation.effect) for each in held.held_by):
            held.held_by.append(citation)


def leading_to(pause: Pause) -> tuple[list[Section], int]:
    """The step's prompt and the last entries before the call, other items apart; and how many more there are."""
    path, step = pause.entry.path, step_of(pause.entry)

    def on_the_way(entry: Entry) -> bool:
        items = (found for found in ROUND.finditer(entry.path) if not found[1])
        return all(path.startswith(f"{entry.path[: item.end()]}/") for item in items)

    earlier = Entry.objects.filter(run_id=pause.run_id, pk__lt=pause.entry_id, set_aside=False)
    entries = [entry for entry in earlier.exclude(kind=Entry.Kind.NOTE, name="tools") if on_the_way(entry)]
    shown = [entry for entry in entries[:-LEAD_UP] if entry.path == f"{step}/.prompt"] + entries[-LEAD_UP:]
    return sections(unfolded(shown)), len(entries) - len(shown)


def entries_of(run: Run, inside: str) -> list[Entry]:
    return [entry for entry in run.entries.all() if not inside or entry.path.startswith(f"{inside}/")]
