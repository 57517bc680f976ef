"""Money, tokens and time in words. Sentences, pages and the command line all use these."""

from decimal import ROUND_CEILING, Decimal
from fractions import Fraction

NANO = 10**9


def to_nano(usd: Decimal) -> int:
    """Return the amount in whole nano-dollars, as money is stored. A fraction of one is rounded up."""
    return int((usd * NANO).to_integral_value(ROUND_CEILING))


def cost(nano: int, incomplete: bool) -> str:
    """Say what something cost, where an unknown part must not pass for nothing."""
    if not incomplete:
        return usd(nano)
    return f"{usd(nano)} + unknown" if nano else "cost not known"


def exact_usd(nano: int) -> str:
    """Write an amount for programs, with every digit and no exponent."""
    return f"{(Decimal(nano) / NANO).normalize():f}"


def usd(nano: int) -> str:
    """Write an amount rounded for reading. A cap must not be rounded, so it takes `usd_in_full`."""
    return "<$0.0001" if 0 < nano < NANO // 10_000 else usd_in_full(round_usd(nano))


def round_usd(nano: int, more_digits: int = 0) -> int:
    """Round to the cent, or below ten cents to four decimals, since cents would lose too much there."""
    return round(nano, more_digits - (7 if nano >= NANO // 10 else 5))


def usd_in_full(nano: int) -> str:
    dollars, rest = divmod(nano, NANO)
    decimals = f"{rest:09}".rstrip("0").ljust(4 if 0 < nano < NANO // 100 else 2, "0")
    return f"${dollars:,}.{decimals}"


def tokens(count: int) -> str:
    return tokens_in_full(round_tokens(count))


def round_tokens(count: int, more_digits: int = 0) -> int:
    """Round to a tenth of a thousand or of a million. More digits would look exact, so those are not rounded."""
    return count if count < 1000 or more_digits else round(count, -2 if count < 1_000_000 else -5)


def tokens_in_full(count: int) -> str:
    if count < 1000 or count != round_tokens(count):
        return f"{count:,}"
    scaled, unit = (Decimal(count) / 1000, "k") if count < 1_000_000 else (Decimal(count) / 1_000_000, "M")
    return f"{scaled:,.1f}".removesuffix(".0") + unit


def percent(part: float, whole: float, *, threshold: int = 0) -> str:
    """Write a share in whole percent, or with the decimals that keep it on its side of 0, 100 and the threshold."""
    share = 100 * Fraction(part) / Fraction(whole)
    places = 0
    while any(compare(round(share, places), mark) != compare(share, mark) for mark in (0, 100, threshold)):
        places += 1
    return f"{Decimal(round(share * 10**places)).scaleb(-places):,f}%"


def rate(part: int, whole: int) -> str:
    """Write a share with its sample, such as `75% (9 of 12)`, or "" if there is no sample."""
    return f"{percent(part, whole)} ({part:,} of {whole:,})" if whole else ""


def compare(one: int | Fraction, other: int) -> int:
    """Return -1, 0 or 1 as the first is less than, equal to or more than the second."""
    return (one > other) - (one < other)


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{round(seconds * 1000)}ms"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = [(days, "d"), (hours, "h"), (minutes, "m"), (rest, "s")]
    first = next(index for index, (amount, _) in enumerate(parts) if amount)
    return " ".join(f"{amount}{unit}" for amount, unit in parts[first : first + 2] if amount)


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
