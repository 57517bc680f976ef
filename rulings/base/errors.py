"""The errors that people read. Each message gives the cause, then the fix."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Self


class ErrorWithFix(Exception):
    """An error whose message ends with its `fix`, which the API gives as a field of its own."""

    fix = ""

    def __init__(self, *args: object, fix: str = "") -> None:
        super().__init__(*([f"{args[0]} {fix}"] if fix else args))
        self.fix = fix

    @classmethod
    def wrapping(cls, error: object, opening: str = "") -> Self:
        """Return an error of this class with the other's message after the opening words, and with the other's fix."""
        return cls.ending_with(f"{opening} {error}".lstrip(), getattr(error, "fix", ""))

    @classmethod
    def ending_with(cls, message: str, fix: str) -> Self:
        """Return an error with this very message, and with this fix if the message ends with it."""
        return cls(message.removesuffix(f" {fix}"), fix=fix) if fix and message.endswith(f" {fix}") else cls(message)


class BadValue(ErrorWithFix, ValueError):
    """A value that cannot be used."""


class Refused(ErrorWithFix):
    """A request that was understood and turned down. Nothing was changed.

    `cause` says what is wrong, and `fix` what to do about it, if anything can be done. People read them as one text.
    """

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(cause, fix)
        self.cause, self.fix = cause, fix

    def __str__(self) -> str:
        return f"{self.cause} {self.fix}" if self.fix else self.cause


class NotAllowed(Refused):
    """The person's role does not cover the action."""


def suggest(name: object, valid: Iterable[str]) -> str:
    """Return the fix for an unknown name: the nearest valid one, or else the choices."""
    names = sorted(valid)
    lowered = {each.lower(): each for each in names}
    if nearest := get_close_matches(str(name).lower(), lowered, n=1):
        return f"Did you mean '{lowered[nearest[0]]}'?"
    if not names:
        return "There are none yet."
    return f"Choose from: {', '.join(names[:20])}{', …' if len(names) > 20 else ''}."
