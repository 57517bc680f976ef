"""Two public tables of channels and sales, each through the importer into a console of its own."""

import csv

import pytest

from loops.sales.calibration import cycle
from tests.sales.calibration.judging import IDLE, WON
from tests.sales.venues.test_importing import take


@pytest.mark.parametrize(
    ("file", "delimiter", "channel", "outcome", "up", "down"),
    [
        ("bank-additional.csv", ";", "contact", "y", ["cellular"], ["telephone"]),
        ("online-shoppers-intention.csv", ",", "TrafficType", "Revenue", [2, 5, 7, 8, 20], [1, 3, 13, 15]),
    ],
    ids=["bank", "shop"],
)
def test_only_the_channels_that_really_differ_would_move(
    operator, public_data, file, delimiter, channel, outcome, up, down
):
    rows = csv.DictReader((public_data / "outcomes" / file).read_text().splitlines(), delimiter=delimiter)
    lines = [
        f"Lead {n},{row[channel]},{WON if row[outcome] in ('yes', 'TRUE') else IDLE}" for n, row in enumerate(rows)
    ]
    take(operator, "\n".join(["name,venue,verdict", *lines]))
    found = cycle.damp_and_drive()
    assert len(found.snapshot.verdicts) == len(lines)
    expected = {f"venue:{name}": new for names, new in [(up, 1.2), (down, 0.8)] for name in names}
    assert {each.parameter: each.new for each in found.changes} == expected
