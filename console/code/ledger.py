"""The work ledger: its goals, one entry, the report, and the Markdown table."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST, require_safe

from console.web.forms import refusals_on
from console.web.listing import paginate, tabs
from console.web.requests import Request, came_from, download, query_choice
from loops.code.ledger import editing, markdown, report, steps
from loops.code.ledger.board import STATES, Board
from loops.code.ledger.graph import Link
from loops.code.ledger.models import Node
from loops.engine import store
from rulings.people.access import require
from rulings.people.models import Role

LABELS = {"waiting": "Needs you"}


class EntryForm(forms.Form):
    key = forms.CharField(label="Id", max_length=64, help_text="Short, such as parity-proof.")
    title = forms.CharField(max_length=500)
    done_when = forms.CharField(required=False, max_length=500, help_text="Adds a check for a person to attest.")
    loop = forms.ChoiceField(required=False, help_text="Works on a goal, or gathers a check's evidence.")
    input = forms.CharField(required=False, help_text="For that loop, as JSON. Without it, a goal's loop gets a brief.")
    expect = forms.CharField(required=False, help_text="What must be true of its run, such as output.exit_code == 0.")
    notes = forms.CharField(required=False, widget=forms.Textarea({"rows": 4}))

    def __init__(self, request: Request, *, is_goal: bool, node: Node | None = None) -> None:
        super().__init__(request.POST or None, initial=vars(node) if node else None)
        names = {"", node.loop if node else "", *store.defined("loop").values_list("name", flat=True)}
        self.fields["loop"].choices = [(name, name or "None: a person") for name in sorted(names)]  # type: ignore[attr-defined]
        for name in {"expect" if is_goal else "done_when", *(["key", "done_when"] if node else [])}:
            del self.fields[name]

    def clean_notes(self) -> str:
        return self.cleaned_data["notes"].replace("\r\n", "\n")


class AttestForm(forms.Form):
    words = forms.CharField(label="What you saw", widget=forms.Textarea({"rows": 3}))


class ImportForm(forms.Form):
    file = forms.FileField(help_text="Markdown, with a table that has the columns ID and Title.")


def _form_page(request: Request, heading: str, form: forms.Form, button: str, text: str = "") -> HttpResponse:
    require(request.user, Role.OPERATOR, "change the ledger")
    return render(request, "code/ledger/form.html", {"heading": heading, "form": form, "button": button, "text": text})


@require_safe
def listing(request: Request) -> HttpResponse:
    board = Board()
    rows = sorted((row for row in board.rows.values() if not row.goal), key=lambda row: STATES.index(row.state))
    counts = Counter(row.state for row in rows)
    view = query_choice(request, "state", STATES, "open")
    choices = [("open", "Open", len(rows) - counts["done"])]
    choices += [(state, LABELS.get(state, state.title()), counts[state]) for state in STATES]
    shown = [row for row in rows if row.state == view or (view == "open" and row.state != "done")]
    context = {
        "tabs": tabs(request, choices, view),
        "page": paginate(request, shown),
        "ways_back": board.ways_back()[:3],
        "any": bool(rows),
        "can_work": any(row.state == "ready" and row.node.loop and row.checks for row in rows),
    }
    return render(request, "code/ledger/list.html", context)


def detail(request: Request, pk: int) -> HttpResponse:
    node, form = get_object_or_404(Node, pk=pk), AttestForm(request.POST or None)
    if form.is_valid():
        with refusals_on(form):
            editing.attest(request.user, node.key, form.cleaned_data["words"])
            row = Board()[node.key]
            return redirect((row.goal or row).node)
    board = Board()
    context = {
        "row": board[node.key],
        "node": node,
        "form": form,
        "evidence": node.evidence.order_by("-pk")[:20],
        "jobs": node.jobs.exclude(run=None).order_by("-pk")[:20],
        "extra": list(node.extra.items()),
        "others": [row.node for row in board.rows.values() if row.node != node and row.state != "done"],
    }
    return render(request, "code/ledger/detail.html", context)


def add(request: Request) -> HttpResponse:
    verifies, blocks = request.GET.get("verifies", ""), request.GET.get("blocks", "")
    blocked = [blocks] if blocks and not verifies else []
    kind = "check" if verifies else "goal"
    form = EntryForm(request, is_goal=not verifies)
    if form.is_valid():
        with refusals_on(form):
            return redirect(editing.add(request.user, blocks=blocked, verifies=verifies, **form.cleaned_data))
    text = f"It verifies {verifies}." if verifies else f"It blocks {blocks}." if blocks else ""
    return _form_page(request, f"Add a {kind}", form, f"Add the {kind}", text)


def edit(request: Request, pk: int) -> HttpResponse:
    node = get_object_or_404(Node, pk=pk)
    form = EntryForm(request, is_goal=node.is_goal, node=node)
    if form.is_valid():
        with refusals_on(form):
            editing.edit(request.user, node.key, **{name: form.cleaned_data[name] for name in form.changed_data})
            return redirect(node)
    return _form_page(request, f"Edit {node}", form, "Save")


@require_POST
def act(request: Request, pk: int, do: Callable[..., Any], then: str = "") -> HttpResponse:
    """Apply a service to one entry, and go to the run that it started, or else to `then` or the entry."""
    node = get_object_or_404(Node, pk=pk)
    return redirect(do(request.user, node.key) or then or node)


@require_POST
def edge(request: Request, do: Callable[..., None]) -> HttpResponse:
    do(request.user, Link(*(request.POST.get(name, "").strip() for name in Link._fields)))
    return redirect(came_from(request))


@require_POST
def take_next(request: Request) -> HttpResponse:
    return redirect(steps.start_next_goal(request.user))


def import_table(request: Request) -> HttpResponse:
    form = ImportForm(request.POST or None, request.FILES or None)
    if form.is_valid():
        with refusals_on(form):
            result = markdown.import_table(request.user, form.cleaned_data["file"].read(markdown.LARGEST + 1))
            messages.success(request, str(result)[:1000])
            return redirect("ledger")
    text = "Rows add or update entries. Other columns, and the text around the table, are kept for the export."
    return _form_page(request, "Import a table", form, "Import", text)


@require_safe
def export_table(request: Request) -> HttpResponse:
    return download(markdown.export_table(), "text/markdown; charset=utf-8", "ledger.md")


def show_report(request: Request) -> HttpResponse:
    if request.method == "POST":
        report.acknowledge_upkeep(request.user)
        return redirect("ledger-report")
    found = report.summarize()
    context = {"report": found, "page": paginate(request, found.jobs), "warnings": list(report.high_upkeep())}
    context |= {"days": report.REPORT_DAYS, "stale_days": report.STALE_DAYS}
    return render(request, "code/ledger/report.html", context)
