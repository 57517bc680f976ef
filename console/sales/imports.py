"""The pages that import leads and fill an inbox from a file.

While columns are being mapped, the file stays in the browser, which sends it again with each change.
"""

from collections import Counter
from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import render

from console.web.forms import refusals_on
from console.web.requests import Request, download
from loops.engine.values import digest
from loops.sales.table_dates import ORDERS
from loops.sales.venues import importing, inbox, managing, sweeping
from rulings.base import tables
from rulings.base.errors import Refused
from rulings.feedback import taxonomy
from rulings.people.access import require
from rulings.people.models import Role

MOST_STAGES = 60
LABELS = {"name": "Company", "venue": "Venue", "key": "Key", "date": "Date", "verdict": "Stage", "note": "Note"}


def _date_order_field() -> forms.Field:
    return forms.ChoiceField(required=False, choices=[("", "Tell from the file"), *ORDERS.items()])


class FileForm(forms.Form):
    file = forms.FileField(
        help_text=f"CSV, TSV or xlsx, of up to {tables.MOST_BYTES // 10**6} MB and {tables.MOST_ROWS:,} rows.",
        widget=forms.FileInput(attrs={"accept": ".csv,.tsv,.txt,.xlsx"}),
    )
    sheet = forms.CharField(required=False, help_text="Its name, if a workbook has several that could be meant.")

    def table(self, wanted: tables.Names) -> tables.Table:
        return tables.read(self.cleaned_data["file"], wanted, self.cleaned_data["sheet"])


class InboxForm(FileForm):
    dates = _date_order_field()


class MappingForm(forms.Form):
    """Asks what each column and stage of a table means. What was not chosen for this very table is guessed."""

    one_venue = forms.CharField(label="Default venue", required=False, max_length=64)
    dates = _date_order_field()

    def __init__(self, table: tables.Table, posted: dict[str, Any]) -> None:
        this_table = digest(table.sheet, table.header.cells)
        chosen = posted if posted.get("table") == this_table else {}
        guessed = {what: table.column(names) for what, names in importing.CRM_COLUMNS.items()}
        data = {what: "" if index is None else str(index) for what, index in guessed.items()} | chosen
        super().__init__(data := data | {"table": this_table}, use_required_attribute=False)
        self.fields["table"] = forms.CharField(widget=forms.HiddenInput)
        columns = {str(index): index for index in table.headings}
        choices = [("", "No column"), *table.headings.items()]
        for what, label in LABELS.items():
            self.fields[what] = forms.ChoiceField(label=label, choices=choices, required=what == "name")
        self.fields["name"].error_messages["required"] = "Choose the column that names the company."

        stages = Counter(filter(None, (row.get(columns.get(data["verdict"])) for row in table.rows)))
        self.too_many_stages = len(stages) > MOST_STAGES
        self.stages = {} if self.too_many_stages else {f"stage-{digest(stage)[:12]}": stage for stage in stages}
        statuses = [("", "No verdict"), *((status, status) for status in taxonomy.current().statuses)]
        for name, stage in self.stages.items():
            label = f"{stage:.80} ({stages[stage]:,})"
            self.fields[name] = forms.ChoiceField(label=label, choices=statuses, required=False)
            data.setdefault(name, importing.guess_status(stage))

    def clean(self) -> None:
        if not self.cleaned_data.get("venue") and not self.cleaned_data.get("one_venue"):
            self.add_error("one_venue", "Name one for the whole file, or choose the venue column.")
        if self.too_many_stages:
            self.add_error("verdict", f"This column has more than {MOST_STAGES} different values. Choose another.")

    def column_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in [*LABELS, "one_venue", "dates"]]

    def stage_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in self.stages]

    def mapping(self) -> importing.ColumnMapping:
        chosen = self.cleaned_data
        columns = {what: int(chosen[what]) for what in LABELS if chosen[what]}
        stages = {stage: chosen[name] for name, stage in self.stages.items()}
        return importing.ColumnMapping(columns, chosen["dates"], chosen["one_venue"], stages)


def import_leads(request: Request) -> HttpResponse:
    require(request.user, Role.OPERATOR, "import leads")
    upload = FileForm(request.POST or None, request.FILES or None)
    context: dict[str, Any] = {"upload": upload}
    if upload.is_valid():
        try:
            context |= _preview_or_import(request, upload.table(importing.CRM_COLUMNS))
        except Refused as refusal:
            context["refusal"] = str(refusal)
    return render(request, "sales/imports/leads.html", context)


def _preview_or_import(request: Request, table: tables.Table) -> dict[str, Any]:
    form = MappingForm(table, request.POST.dict())
    context: dict[str, Any] = {"form": form, "table": table}
    if form.is_valid():
        with refusals_on(form):
            plan = importing.plan_import(table, form.mapping())
            previewed = digest(form.cleaned_data, [row.cells for row in table.rows])
            if request.POST.get("take") == previewed:  # Nothing is stored under a mapping that nobody has seen.
                return {"report": importing.store_plan(request.user, plan)}
            names, new_venues = importing.match_venues(plan)
            sample = [(lead, names[lead.venue]) for lead in plan.leads[:10]]
            leads = len({lead.key for lead in plan.leads})
            context |= {"plan": plan, "sample": sample, "leads": leads, "new_venues": new_venues, "seen": previewed}
    return context


def upload_to_venue(request: Request, name: str) -> HttpResponse:
    require(request.user, Role.OPERATOR, "upload to a venue")
    managing.get(name)
    form = InboxForm(request.POST or None, request.FILES or None)
    context: dict[str, Any] = {"form": form, "name": name}
    if form.is_valid():
        with refusals_on(form):
            table = form.table(inbox.COLUMNS)
            context["report"] = report = inbox.import_table(request.user, name, table, form.cleaned_data["dates"])
            context["run"] = sweeping.start(request.user, [name]) if report.taken else None
    return render(request, "sales/imports/inbox.html", context)


def inbox_template(request: Request) -> HttpResponse:
    return download(inbox.TEMPLATE, "text/csv; charset=utf-8", "inbox.csv")
