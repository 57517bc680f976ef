"""The geometry of charts, in percent of the drawing from its top left. Templates print it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

COLOURS = 6
OTHERS = "Other loops"
BAR_SHARE = 0.7
THINNEST = 0.75  # So that a little never looks like nothing.


@dataclass(frozen=True)
class Bar:
    slot: int
    series: str
    colour: int
    amount: int
    x: float
    y: float
    width: float
    height: float


@dataclass(frozen=True)
class Chart:
    top: int
    bars: list[Bar]
    legend: list[tuple[str, int, int]]
    """Each series with its colour and total, the largest first."""
    cap_y: float | None


def stacked_bars(series: Mapping[str, Sequence[int]], cap: int | None = None) -> Chart:
    """Stack the series, which have one amount for every slot. Those that no colour is left for are drawn as one."""
    ranked = sorted((item for item in series.items() if any(item[1])), key=lambda item: (-sum(item[1]), item[0]))
    if len(ranked) > COLOURS:
        rest = [sum(slot) for slot in zip(*(amounts for _, amounts in ranked[COLOURS - 1 :]), strict=True)]
        ranked = [*ranked[: COLOURS - 1], (OTHERS, rest)]
    slots = list(zip(*(amounts for _, amounts in ranked), strict=True))
    top = round_top(max([cap or 0, *map(sum, slots)]))

    bars = []
    for slot, amounts in enumerate(slots):
        step, below = 100 / len(slots), 0
        for index, amount in enumerate(amounts):
            if amount:
                height = max(100 * amount / top, THINNEST)
                x, y = step * (slot + (1 - BAR_SHARE) / 2), max(100 - 100 * below / top - height, 0)
                bars.append(Bar(slot, ranked[index][0], index + 1, amount, x, y, step * BAR_SHARE, height))
            below += amount
    legend = [(name, colour, sum(amounts)) for colour, (name, amounts) in enumerate(ranked, 1)]
    return Chart(top, bars, legend, None if cap is None else 100 - 100 * cap / top)


def round_top(highest: int) -> int:
    """Return the least round number that is no lower, and whose half is round too."""
    power = 10 ** (len(str(highest)) - 1)
    return next(power * step for step in (1, 2, 4, 6, 8, 10) if power * step >= max(highest, 2))
