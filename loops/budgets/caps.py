"""The arithmetic of every cap, whether it is a run's limit or a budget."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import count
from typing import Literal, NamedTuple

from rulings.base import formats

Unit = Literal["usd", "tokens"]


@dataclass(frozen=True)
class Amount:
    usd: int = 0
    """The dollars, as whole nano-dollars."""
    tokens: int = 0
    """The input and output without cache reads, since an agent rereads its history at each turn for very little."""
    cached: int = 0
    """The input that was read from a provider's cache. A reservation has none, since the cache may miss."""

    @classmethod
    def used(cls, usd: int, tokens: int, cached: int) -> "Amount":
        """Build an amount from counts as they are reported and stored, where the cached tokens are among the others."""
        return cls(usd, tokens - cached, cached)

    def __add__(self, other: "Amount") -> "Amount":
        return Amount(self.usd + other.usd, self.tokens + other.tokens, self.cached + other.cached)

    def __neg__(self) -> "Amount":
        return Amount(-self.usd, -self.tokens, -self.cached)

    def at_least(self, *others: "Amount") -> "Amount":
        """Return the most dollars, and the most tokens, of any of these."""
        return Amount(max(each.usd for each in (self, *others)), max(each.tokens for each in (self, *others)))

    def with_cache_reads(self) -> "Amount":
        return Amount(self.usd, self.tokens + self.cached)

    def of(self, unit: Unit) -> int:
        return self.usd if unit == "usd" else self.tokens


class Room(Enum):
    ENOUGH = "enough"
    RESERVED = "reserved"
    """There will be enough once calls in flight have given back what they do not use."""
    NONE = "none"


@dataclass(frozen=True)
class Cap:
    unit: Unit
    limit: int
    spent: int
    reserved: int

    def room_for(self, need: Amount) -> Room:
        if self.spent + need.of(self.unit) > self.limit:
            return Room.NONE
        if self.spent + self.reserved + need.of(self.unit) > self.limit:
            return Room.RESERVED
        return Room.ENOUGH

    @property
    def left(self) -> int:
        return max(0, self.limit - self.spent - self.reserved)

    @property
    def share(self) -> float:
        return self.spent / self.limit if self.limit else 1.0

    def say(self, amount: int) -> str:
        """Write an amount with every digit, as a limit is always given."""
        return formats.usd_in_full(amount) if self.unit == "usd" else f"{formats.tokens_in_full(amount)} tokens"

    def rounded(self, *amounts: int) -> list[str]:
        """Round amounts only so far that each, and their sum, stays on its true side of the limit and of zero."""

        def sides(figures: Sequence[int]) -> list[int]:
            return [formats.compare(each, mark) for each in (*figures, sum(figures)) for mark in (0, self.limit)]

        rounding = formats.round_usd if self.unit == "usd" else formats.round_tokens
        tries = ([rounding(amount, more_digits) for amount in amounts] for more_digits in count())
        return [self.say(each) for each in next(shown for shown in tries if sides(shown) == sides(amounts))]

    def in_words(self, need: int = 0) -> "CapInWords":
        spent, more = self.rounded(self.spent, need)
        return CapInWords(spent.removesuffix(" tokens"), self.say(self.limit), more)

    def __str__(self) -> str:
        return str(self.in_words())


class CapInWords(NamedTuple):
    spent: str
    limit: str
    need: str
    """The amount that a further call could take."""

    def __str__(self) -> str:
        return f"{self.spent} of {self.limit}"


def round_up(amount: int) -> int:
    """Round up to two significant digits, for a cap that a person is offered."""
    step = 10 ** max(len(str(amount)) - 2, 0)
    return -(-amount // step) * step


def caps(usd: int | None, tokens: int | None, spent: Amount, reserved: Amount) -> list[Cap]:
    limits: dict[Unit, int | None] = {"usd": usd, "tokens": tokens}
    return [Cap(unit, limit, spent.of(unit), reserved.of(unit)) for unit, limit in limits.items() if limit is not None]
