"""What is shown of money, tokens and shares never says the opposite of what is so."""

from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loops.budgets.caps import Cap
from rulings.base import formats
from rulings.base.formats import compare

UNITS = st.sampled_from(["usd", "tokens"])
AMOUNTS = st.integers(0, 12).flatmap(lambda digits: st.integers(0, 10**digits))
NUDGES = st.integers(0, 8).flatmap(lambda digits: st.integers(-(10**digits), 10**digits))


def as_read(words):
    """The nano-dollars or tokens that a reader takes these words for."""
    figure = words.removesuffix(" tokens").replace(",", "")
    scale = 10**9 if figure.startswith("$") else {"k": 1000, "M": 10**6}.get(figure[-1], 1)
    return int(Decimal(figure.strip("$kM")) * scale)


@pytest.mark.parametrize(
    ("cap", "words"),
    [
        (Cap("usd", 20_000_000, 14_100_000, 0), "$0.0141 of $0.02"),
        (Cap("usd", 5 * 10**9, 3_104_000_000, 0), "$3.10 of $5.00"),
        (Cap("usd", 2 * 10**9, 1_997_000_000, 0), "$1.997 of $2.00"),
        (Cap("usd", 125_000_000, 3_100_000, 0), "$0.0031 of $0.125"),
        (Cap("tokens", 1_250_000, 12_440, 0), "12.4k of 1,250,000 tokens"),
        (Cap("tokens", 1_000_000, 999_990, 0), "999,990 of 1M tokens"),
    ],
)
def test_spending_beside_a_cap_has_the_digits_that_matter(cap, words):
    assert str(cap) == words


@given(UNITS, AMOUNTS, AMOUNTS, NUDGES)
def test_the_figures_of_a_halt_add_up_as_the_true_ones_do(unit, spent, need, nudge):
    limit = max(0, spent + need + nudge)
    shown_spent, shown_limit, shown_need = map(as_read, Cap(unit, limit, spent, 0).in_words(need))
    assert shown_limit == limit
    assert compare(shown_spent, limit) == compare(spent, limit)
    assert compare(shown_spent + shown_need, limit) == compare(spent + need, limit)
    assert (bool(shown_spent), bool(shown_need)) == (bool(spent), bool(need))


@given(st.integers(10**6, 10**13))
def test_an_amount_that_stands_alone_is_within_a_twentieth_of_the_truth(amount):
    assert abs(as_read(formats.usd(amount)) - amount) * 20 <= amount
    assert abs(as_read(formats.tokens(amount // 1000)) - amount // 1000) * 20 <= amount // 1000


@given(st.integers(1, 10**12), st.sampled_from([0, 10, 80, 100]), st.integers(-3, 3))
def test_a_share_is_shown_on_its_true_side_of_none_all_and_a_threshold(whole, mark, nudge):
    part = max(0, whole * mark // 100 + nudge)
    shown = Decimal(formats.percent(part, whole, threshold=mark).rstrip("%").replace(",", ""))
    assert compare(shown, mark) == compare(100 * part, mark * whole)
    assert abs(shown - Decimal(100 * part) / whole) <= Decimal("0.5")


def test_nearly_all_is_not_all_and_a_few_are_not_none():
    assert [formats.rate(part, 1000) for part in (999, 750, 2)] == [
        "99.9% (999 of 1,000)",
        "75% (750 of 1,000)",
        "0.2% (2 of 1,000)",
    ]
