"""Keep a form from undoing what somebody else saved while it was open.

The form posts the number of the version that it showed, as `seen`. If that is no longer current, the save is refused
once, and the form comes back naming the new version, so that the person can save over it knowingly.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import transaction

from console.requests import Request
from loops.engine.definitions import applying
from loops.engine.models import Version
from rulings.text import is_row_id


def version_seen(request: Request) -> int | None:
    return int(seen) if is_row_id(seen := request.POST.get("seen", "")) else None


@contextmanager
def unless_stale(request: Request, version: Version | None) -> Iterator[None]:
    """Open the transaction in which a form saves, or refuse if the definition has changed since it was shown."""
    with transaction.atomic():
        if version and (seen := version_seen(request)):
            applying.require_unchanged(version.definition.kind, version.definition.name, seen)
        yield


def context(request: Request, version: Version | None) -> dict[str, Any]:
    """Return what `parts/seen.html` needs to name the latest version, and to show it to someone who has not seen it."""
    return {"version": version, "overtaken": version and version_seen(request) not in (None, version.number)}
