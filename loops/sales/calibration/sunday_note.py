"""The Sunday note as data. It holds every figure that the note gives, so that words about it can be checked."""

from collections.abc import Iterator
from datetime import date, datetime

from pydantic import BaseModel, ConfigDict

from loops.sales.calibration.control import Figures, kind_of
from loops.sales.calibration.models import Calibration
from rulings.base.formats import count, percent

# MERGED sentences: Calibrations in plain words.


def parameter_in_words(parameter: str) -> str:
    kind, _, name = parameter.partition(":")
    return {"phrase": f"the phrase “{name}”", "fit": f"the criterion {name}"}.get(kind, f"the {kind} {name}")


def movement(calibration: Calibration) -> str:
    return f"{parameter_in_words(calibration.parameter)} from {calibration.old:.2f} to {calibration.new:.2f}"


def finding(parameter: str, figures: Figures) -> str:
    """A channel's worth is a weighted sum, in which two lost leads equal one sale, so it is never told as a count."""
    leads = count(figures.verdicts, "lead")
    mean, peer_mean = percent(figures.mean, 1), percent(figures.peer_mean, 1)
    if kind_of(parameter) == "fit":  # Each of these is worth 0 or 1.
        ours = f"{figures.worth:,.0f} of {leads} that meet it were a fit"
        return f"{ours}, against {peer_mean} of those that do not"
    ours = f"{leads} {'was' if figures.verdicts == 1 else 'were on average'} worth {mean} of a sale"
    return f"{ours}, against {peer_mean} elsewhere"


def action(calibration: Calibration) -> str:
    verb = "Put back" if calibration.reverses_id else "Raise" if calibration.new > calibration.old else "Lower"
    return f"{verb} {movement(calibration)}"


def effect(calibration: Calibration) -> str:
    what = "meeting this criterion counts" if kind_of(calibration.parameter) == "fit" else "its signals count"
    change = calibration.new / calibration.old - 1
    return f"With this change, {what} {abs(change):.0%} {'more' if change > 0 else 'less'} in a lead's score."


def sentence(calibration: Calibration) -> str:
    said, figures = action(calibration), calibration.figures
    if not (figures.verdicts and figures.peers):  # A person needs no evidence to revert.
        return f"{said}."
    since = "since the change, " if calibration.reverses_id else ""
    return f"{said}: {since}{finding(calibration.parameter, figures)}."


# MERGED report: The Sunday note as data. It holds every figure that the note gives, so that words about it can be
# checked.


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
    """Who put it in that state."""
    moved: bool
    """It was put into effect in the time that the note covers."""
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
    """Nearest first."""
    untouched: int
    """How many have no fresh verdict."""


class RankedVenue(NotePart):
    name: str
    rank: int | None
    """By its verdicts. With none, it has none."""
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
    """Verdicts that join to no channel."""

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
    """Of the last 26 weeks."""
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


# MERGED plain_text: The Sunday note as plain text.


def render(report: SundayNote) -> str:
    opening = [
        f"Sunday note, {report.sunday.day} {report.sunday:%B %Y}",
        report.headline,
        f"{count(report.new_verdicts, 'verdict')} new. {count(report.on_probation, 'change')} on probation.",
    ]
    changes = [f"{change.sentence} {change.fate}." for change in report.changes]
    channels = f"Venues, ranked by verdicts (yield over {report.yield_days} days is only a proxy)"
    troubled = [f"{venue.name} is {venue.health}. {venue.cause}" for venue in report.troubled]
    strays = [f"{stray.lead}: {stray.status}" for stray in report.strays.latest]
    proposals = [f"Proposal {each.proposal}, {each.state}: {each.title}" for each in report.proposals]
    faults = [f"A fault stopped the search for {what}." for what in report.unchecked]
    head = report.head and f"The head of the chain is ruling {report.head.number}: {report.head.hash}"
    sections = {
        "What moved, or would": changes or ["Nothing."],
        "Gates": list(_gates(report.gates)),
        channels: list(map(_channel, report.channels)) or ["There are no venues."],
        "Silent and troubled venues": troubled or ["None."],
        "The reader": [report.reader.sentence],
        "Verdicts that join to no channel": [report.strays.sentence, *strays],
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
