from collections.abc import Iterator

from django.utils import timezone

from rulings.law import book
from rulings.notices import Notice, Severity, Stage


def law_fails_verification() -> Iterator[Notice]:
    if fault := book.current().fault:
        sentence = f"Case law fails verification, so no call can start. {fault}"
        fix = "An owner must restore it."
        yield Notice("law:unverified", Severity.S3, sentence, "/rulings/", timezone.now(), fix, alert=Stage())
