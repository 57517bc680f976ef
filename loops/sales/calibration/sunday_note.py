"""The Sunday note as data and as plain text.

It holds every figure that the note gives, so that a model's words about it can be checked. Notes are stored as JSON in
`Week.report`, so no field here can be renamed.
"""

from collections.abc import Iterator
from datetime import date, datetime

from pydantic import BaseModel, ConfigDict

from loops.sales.calibration.control import parameter_in_words
from rulings.base.formats import count

SMALL_NUMBERS = ["no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
FATES = {
    "pending": "Waiting for an operator",
    "applied": "Applied",
    "kept": "Kept",
    "reverted": "Reverted",
    "dismissed": "Dismissed",
}


class NotePart(BaseModel):
    model_config = ConfigDict(frozen=True)


class NotedChange(NotePart):
    calibration: int
    parameter: str
    old: float
    new: float
    state: str
    by: str
    """The person or ruling that put it in that state."""
    moved: bool
    """Whether it was put into effect in the time that the note covers."""
    sentence: str

    @property
    def fate(self) -> str:
        return f"{FATES[self.state]} by {self.by}" if self.by else FATES[self.state]


class OpenGate(NotePart):
    parameter: str
    verdicts: int
    peers: int

    @property
    def subject(self) -> str:
        return parameter_in_words(self.parameter)


class GateSummary(NotePart):
    needed: int
    clear: int
    approaching: list[OpenGate]
    """The gates that have some verdicts but too few, nearest first."""
    untouched: int
    """The number of parameters that have no fresh verdict."""


class RankedVenue(NotePart):
    name: str
    rank: int | None
    """Its place by what its verdicts were worth, or None if it has no verdicts."""
    verdicts: int
    mean_worth: float | None
    tier_one: int
    sweeps: int
    proxy_yield: float | None


class TroubledVenue(NotePart):
    name: str
    health: str
    cause: str
    since: date
    """The Sunday of the first note in an unbroken run that gave it this trouble."""
    snoozed: bool


class ReaderRecord(NotePart):
    answered: int
    right: int
    unfit: int

    @property
    def sentence(self) -> str:
        record = f"The reader was right on {self.right:,} of the {count(self.answered, 'reading')} answered so far."
        said = record if self.answered else "Nobody has answered a reading yet."
        return f"{said} Words in {count(self.unfit, 'note')} fit no status." if self.unfit else said


class Stray(NotePart):
    lead: str
    status: str


class Strays(NotePart):
    """The verdicts that could be traced to no venue, family or phrase."""

    total: int
    latest: list[Stray]

    @property
    def sentence(self) -> str:
        if not self.total:
            return "No verdict is without a channel."
        shown = f" These are the latest {len(self.latest)}." if self.total > len(self.latest) else ""
        return f"{count(self.total, 'verdict')} could be traced to no venue, family or phrase.{shown}"


class OpenProposal(NotePart):
    proposal: int
    title: str
    state: str


class LatestRuling(NotePart):
    number: int
    hash: str


class SundayNote(NotePart):
    sunday: date
    written_at: datetime
    automatic: bool
    verdicts: int
    """The number of verdicts in the last 26 weeks."""
    new_verdicts: int
    """Those of them that were recorded since the last note, whatever dates they bear."""
    last_verdict: int | None = None
    """The id of the last verdict recorded before this note, from which the next note counts."""
    changes: list[NotedChange]
    on_probation: int
    gates: GateSummary
    yield_days: int
    channels: list[RankedVenue]
    troubled: list[TroubledVenue]
    reader: ReaderRecord
    strays: Strays
    proposals: list[OpenProposal]
    unchecked: list[str]
    """What the Analyst failed to look for, because of a fault."""
    head: LatestRuling | None

    @property
    def moved(self) -> int:
        return sum(change.moved for change in self.changes)

    @property
    def waiting(self) -> int:
        return sum(change.state == "pending" for change in self.changes)

    @property
    def headline(self) -> str:
        result = [f"{_spelled(self.moved, 'change')} made"] if self.moved else []
        result += [f"{_spelled(self.waiting, 'change')} waiting"] if self.waiting else []
        if not result and self.verdicts < self.gates.needed:
            result = [f"{SMALL_NUMBERS[self.gates.needed]} needed", "no change"]
        elif not result:
            result = [f"{_spelled(self.gates.clear, 'gate')} clear", "no change"]
        return f"{', '.join([_spelled(self.verdicts, 'verdict'), *result]).capitalize()}."


def _spelled(number: int, noun: str) -> str:
    said = count(number, noun)
    return said.replace(str(number), SMALL_NUMBERS[number], 1) if number < len(SMALL_NUMBERS) else said


def render(note: SundayNote) -> str:
    """Return the note as plain text."""
    opening = [
        f"Sunday note, {note.sunday:%-d %B %Y}",
        note.headline,
        f"{count(note.new_verdicts, 'verdict')} new. {count(note.on_probation, 'change')} on probation.",
    ]
    changes = [f"{change.sentence} {change.fate}." for change in note.changes]
    channels = f"Venues, ranked by verdicts (yield over {note.yield_days} days is only a proxy)"
    troubled = [f"{venue.name} is {venue.health}. {venue.cause}" for venue in note.troubled]
    strays = [f"{stray.lead}: {stray.status}" for stray in note.strays.latest]
    proposals = [f"Proposal {each.proposal}, {each.state}: {each.title}" for each in note.proposals]
    faults = [f"A fault stopped the search for {what}." for what in note.unchecked]
    head = note.head and f"The head of the chain is ruling {note.head.number}: {note.head.hash}"
    sections = {
        "What moved, or would": changes or ["Nothing."],
        "Gates": list(_gates(note.gates)),
        channels: list(map(_channel, note.channels)) or ["There are no venues."],
        "Silent and troubled venues": troubled or ["None."],
        "The reader": [note.reader.sentence],
        "Verdicts that join to no channel": [note.strays.sentence, *strays],
        "Open proposals": [*(proposals or ["None."]), *faults],
        "Case law": [head or "There are no rulings yet."],
    }
    # A venue's error may have line breaks, with which it could pass for a section.
    body = ([title, *(f"- {' '.join(line.split())}" for line in lines)] for title, lines in sections.items())
    return "\n\n".join("\n".join(lines) for lines in [opening, *body]) + "\n"


def _gates(gates: GateSummary) -> Iterator[str]:
    yield f"{gates.clear:,} clear, {len(gates.approaching):,} approaching, {gates.untouched:,} with no fresh verdict."
    for gate in gates.approaching:
        counted = f"{count(gate.verdicts, 'verdict')}, and {gate.peers:,} on its peers"
        yield f"For {gate.subject}: {counted}. Each must reach {gates.needed}."


def _channel(channel: RankedVenue) -> str:
    judged = "no verdicts, so no rank"
    if channel.mean_worth is not None:
        judged = f"rank {channel.rank}, {count(channel.verdicts, 'verdict')}, mean worth {channel.mean_worth:.0%}"
    if channel.proxy_yield is None:
        return f"{channel.name}: {judged}. Not swept."
    found = f"{count(channel.tier_one, 'tier-one lead')} in {count(channel.sweeps, 'sweep')}"
    return f"{channel.name}: {judged}. Yield {channel.proxy_yield:.2f}: {found}."
