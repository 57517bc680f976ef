"""Helpers for forms: how they are drawn, how a service's refusal gets onto one, and the check for a stale save."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import transaction
from django.forms import BaseForm, CharField, PasswordInput
from django.forms.renderers import TemplatesSetting

from console.web.requests import Request
from loops.engine import applying
from loops.engine.models import Version
from rulings.base.errors import NotAllowed, Refused
from rulings.base.text import is_row_id


class Renderer(TemplatesSetting):
    form_template_name = "web/parts/form.html"
    field_template_name = "web/parts/field.html"


def password_field(label: str, autocomplete: str, help_text: str = "") -> CharField:
    widget = PasswordInput({"autocomplete": autocomplete})
    return CharField(label=label, strip=False, max_length=1000, widget=widget, help_text=help_text)


@contextmanager
def refusals_on(form: BaseForm, field: str | None = None) -> Iterator[None]:
    """Turn a refusal into an error on the form, which the view then shows again with all that was typed."""
    try:
        yield
    except NotAllowed:
        raise
    except Refused as refusal:
        form.add_error(field, str(refusal))


def version_seen(request: Request) -> int | None:
    """Return the number of the version that the posted form showed."""
    return int(seen) if is_row_id(seen := request.POST.get("seen", "")) else None


@contextmanager
def unless_stale(request: Request, version: Version | None) -> Iterator[None]:
    """Open the transaction in which a form saves, or refuse if the definition has changed since it was shown.

    The save is refused only once: the form comes back naming the new version, so the person can save over it knowingly.
    """
    with transaction.atomic():
        if version and (seen := version_seen(request)):
            applying.require_unchanged(version.definition.kind, version.definition.name, seen)
        yield


def version_context(request: Request, version: Version | None) -> dict[str, Any]:
    """Return what `web/parts/seen.html` needs to name the latest version, and to show it if it is unseen."""
    return {"version": version, "overtaken": version and version_seen(request) not in (None, version.number)}
