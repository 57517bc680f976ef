"""The Sunday note as data. It holds every figure that the note gives, so that words about it can be checked."""

from datetime import date, datetime

from pydantic import BaseModel, ConfigDict

from loops.calibration.sentences import subject
from rulings.formats import count

SMALL_NUMBERS = ["no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
FATES = {
    "pending": "Waiting for an operator",
    "applied": "Applied",
    "kept": "Kept",
    "reverted": "Reverted",
    "dismissed": "Dismissed",
}


class Part(BaseModel):
    model_config = ConfigDict(frozen=True)


class Change(Part):
    calibration: int
    parameter: str
    old: float
    new: float
    state: str
    by: str
    """Who put it in that state."""
    moved: bool
    """It was put into effect in the time that the note covers."""
    sentence: str

    @property
    def fate(self) -> str:
        return f"{FATES[self.state]} by {self.by}" if self.by else FATES[self.state]


class Gate(Part):
    parameter: str
    verdicts: int
    peers: int

    @property
    def subject(self) -> str:
        return subject(self.parameter)


class Gates(Part):
    needed: int
    clear: int
    approaching: list[Gate]
    """Nearest first."""
    untouched: int
    """How many have no fresh verdict."""


class Channel(Part):
    name: str
    rank: int | None
    """By its verdicts. With none, it has none."""
    verdicts: int
    mean_worth: float | None
    tier_one: int
    sweeps: int
    proxy_yield: float | None


class TroubledVenue(Part):
    name: str
    health: str
    cause: str
    since: date
    """The Sunday of the first note in an unbroken run that gave it this trouble."""
    snoozed: bool


class ReaderRecord(Part):
    answered: int
    right: int
    unfit: int

    @property
    def sentence(self) -> str:
        record = f"The reader was right on {self.right:,} of the {count(self.answered, 'reading')} answered so far."
        said = record if self.answered else "Nobody has answered a reading yet."
        return f"{said} Words in {count(self.unfit, 'note')} fit no status." if self.unfit else said


class Stray(Part):
    lead: str
    status: str


class Strays(Part):
    """Verdicts that join to no channel."""

    total: int
    latest: list[Stray]

    @property
    def sentence(self) -> str:
        if not self.total:
            return "No verdict is without a channel."
        shown = f" These are the latest {len(self.latest)}." if self.total > len(self.latest) else ""
        return f"{count(self.total, 'verdict')} could be traced to no venue, family or phrase.{shown}"


class OpenProposal(Part):
    proposal: int
    title: str
    state: str


class ChainHead(Part):
    number: int
    hash: str


class Report(Part):
    sunday: date
    written_at: datetime
    automatic: bool
    verdicts: int
    """Of the last 26 weeks."""
    new_verdicts: int
    """Those of them that were recorded since the last note, whatever dates they bear."""
    last_verdict: int | None = None
    """The id of the last verdict recorded before this note, from which the next note counts."""
    changes: list[Change]
    on_probation: int
    gates: Gates
    yield_days: int
    channels: list[Channel]
    troubled: list[TroubledVenue]
    reader: ReaderRecord
    strays: Strays
    proposals: list[OpenProposal]
    unchecked: list[str]
    """What the Analyst failed to look for, because of a fault."""
    head: ChainHead | None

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
