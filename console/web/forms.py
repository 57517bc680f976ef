"""How every form is drawn, and how a service's refusal gets onto one."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from django.contrib import messages
from django.db import transaction
from django.forms import BaseForm, CharField, PasswordInput
from django.forms.renderers import TemplatesSetting

from console.web.requests import Request
from loops.engine import applying
from loops.engine.models import Version
from loops.engine.pauses import BulkResult
from loops.engine.resuming import MOST_RUNS
from rulings.base import formats
from rulings.base.errors import NotAllowed, Refused
from rulings.base.text import is_row_id


class Renderer(TemplatesSetting):
    form_template_name = "web/parts/form.html"
    field_template_name = "web/parts/field.html"


@contextmanager
def refusals_on(form: BaseForm, field: str | None = None) -> Iterator[None]:
    """Turn a refusal into an error on the form, which the view then shows again with all that was typed."""
    try:
        yield
    except NotAllowed:
        raise
    except Refused as refusal:
        form.add_error(field, str(refusal))


# MERGED stale_saves: Keep a form from undoing what somebody else saved while it was open.
# The form posts the number of the version that it showed, as `seen`. If that is no longer current, the save is
# refused once, and the form comes back naming the new version, so that the person can save over it knowingly.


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
    """Return what `web/parts/seen.html` needs to name the latest version, and to show it if it is unseen."""
    return {"version": version, "overtaken": version and version_seen(request) not in (None, version.number)}


# MERGED tallies: Forms that act on many: how they name what the person saw, and how the result is told.


MOST_REASONS = 5
UNREADABLE = ("The form did not say what you saw, so nothing was done.", "Reload the page.")


def signature(halted: Iterable[Any]) -> str:
    """Of runs, or of rows with their `pk` and `resumes`."""
    return " ".join(f"{run.pk}:{run.resumes}" for run in halted)


def seen_in(request: Request, field: str) -> dict[int, str]:
    """From words of the form ID:MARK. Many share a field, since a form may have only 1,000 fields."""
    pairs = [word.partition(":") for word in " ".join(request.POST.getlist(field)).split()]
    if not all(is_row_id(pk) for pk, _, _ in pairs):
        raise Refused(*UNREADABLE)
    return {int(pk): mark for pk, _, mark in pairs}


def halts_seen(request: Request) -> dict[int, int]:
    seen = seen_in(request, "halts")
    if not (0 < len(seen) <= MOST_RUNS and all(map(is_row_id, seen.values()))):
        raise Refused(*UNREADABLE)
    return {pk: int(resumes) for pk, resumes in seen.items()}


def tell(request: Request, tally: BulkResult, did: str, noun: str) -> None:
    if tally.done:
        messages.success(request, f"{did} {formats.count(len(tally.done), noun)}.")
    by_reason = defaultdict(list)
    for pk, why in sorted(tally.left.items()):
        by_reason[why].append(pk)
    lines = [why if len(by_reason) == 1 else _with_whose(why, ids, noun) for why, ids in by_reason.items()]
    if more := lines[MOST_REASONS:]:
        lines[MOST_REASONS:] = [f"And {len(more)} more."]
    if lines:
        messages.warning(request, "\n".join([f"Not {did.lower()}: {formats.count(len(tally.left), noun)}.", *lines]))


def _with_whose(why: str, ids: list[int], noun: str) -> str:
    return why if len(ids) == 1 and f" {ids[0]} " in why else f"{formats.count(len(ids), noun)}: {why}"


def password_field(label: str, autocomplete: str, help_text: str = "") -> CharField:
    widget = PasswordInput({"autocomplete": autocomplete})
    return CharField(label=label, strip=False, max_length=1000, widget=widget, help_text=help_text)
