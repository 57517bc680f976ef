"""The expected values are from Newcombe's two papers in Statistics in Medicine 17 (1998), 857-872 and 873-890."""

import pytest

from rulings.base.intervals import newcombe, wilson


@pytest.mark.parametrize(
    ("counts", "published"),
    [((81, 263), (0.2553, 0.3662)), ((15, 148), (0.0624, 0.1605)), ((0, 20), (0, 0.1611)), ((1, 29), (0.0061, 0.1718))],
)
def test_wilsons_interval_is_the_published_one(counts, published):
    assert wilson(*counts) == pytest.approx(published, abs=5e-5)


@pytest.mark.parametrize(
    ("counts", "published"),
    [
        ((56, 70, 48, 80), (0.0524, 0.3339)),
        ((9, 10, 3, 10), (0.1705, 0.8090)),
        ((5, 56, 0, 29), (-0.0381, 0.1926)),
        ((0, 10, 0, 20), (-0.1611, 0.2775)),
        ((10, 10, 0, 20), (0.6791, 1)),
    ],
)
def test_newcombes_interval_is_the_published_one(counts, published):
    assert newcombe(*counts) == pytest.approx(published, abs=5e-5)
