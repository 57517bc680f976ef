"""Telling a stuck agent from a busy one, by its calls and their results alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from loops.engine.exceptions import Halt
from loops.engine.models import Reason

WARN_AT = 3
HALT_AT = 4
CYCLES = 3
ERRORS_IN_A_ROW = 5
REFUSED_TURNS = 3


@dataclass(frozen=True)
class Move:
    """One call of an agent with its result, or one reply that could not be used."""

    tool: str
    fingerprint: str
    """A digest of the tool, its arguments and its result."""
    error: bool = False
    may_repeat: bool = False
    ruling: int | None = None
    """The ruling that refused it."""
    turn: str = field(default="", compare=False)

    @property
    def excused(self) -> bool:
        """Whether repeating the move is no sign of being stuck. A refused call has a count of its own."""
        return self.may_repeat or self.ruling is not None


def repeats(moves: Sequence[Move]) -> int:
    """Count how often the latest move has been made, whether or not others came between."""
    return 1 if moves[-1].excused else moves.count(moves[-1])


def needs_warning(moves: Sequence[Move]) -> bool:
    return repeats(moves) == WARN_AT


def reason_to_halt(moves: Sequence[Move]) -> Halt | None:
    """Return the halt of a stuck agent. One reply alone is never enough, as the model had seen none of its results."""
    if (ruling := moves[-1].ruling) and len({move.turn for move in moves if move.ruling}) >= REFUSED_TURNS:
        why = f"It kept trying what case law forbids, {REFUSED_TURNS} times. Ruling {ruling} refused its last call."
        return Halt(Reason.RULING, why, cause=f"ruling:{ruling}")
    known = [move for move in moves if move.turn != moves[-1].turn]  # What the model knew when it made this move.
    if repeats(moves) >= HALT_AT and known.count(moves[-1]) >= WARN_AT:
        why = f"It called {moves[-1].tool} {HALT_AT} times with the same arguments, and got the same result each time."
        return Halt(Reason.REPEATED_CALL, why)
    if moves[-1] in known and (cycle := _cycle(moves)):
        tools = ", ".join(move.tool for move in cycle)
        return Halt(Reason.NO_PROGRESS, f"It went round the same calls {CYCLES} times with the same results: {tools}.")
    errors = len(list(takewhile(lambda move: move.error, reversed(moves))))
    if errors >= ERRORS_IN_A_ROW and errors > len(moves) - len(known):
        return Halt(Reason.NO_PROGRESS, f"Its last {ERRORS_IN_A_ROW} tries all ended in errors.")
    return None


def _cycle(moves: Sequence[Move]) -> Sequence[Move]:
    if moves.count(moves[-1]) < CYCLES:
        return []
    for length in range(2, len(moves) // CYCLES + 1):
        last = list(moves[-length:])
        if list(moves[-length * CYCLES :]) == last * CYCLES and len(set(last)) > 1:
            return [] if all(move.excused for move in last) else last
    return []
