"""Calibrations, weights and Sunday notes."""

from django.shortcuts import get_object_or_404

from console.api.guard import TokenRequest
from console.api.paging import Json, Paging, page
from console.api.root import Body, routes
from console.api.schemas import Page
from console.shapes import parameters_json
from loops.calibration import decisions, plain_text, reporting, staleness, sunday
from loops.calibration.models import Calibration, Week
from rulings.people.models import Scope

decide = routes("calibrations", "Calibrations", Scope.DECIDE)


class Seen(Body):
    digest: str


class Dismissal(Seen):
    why: str = ""


@decide.get("/calibrations")
def list_calibrations(request: TokenRequest, window: Paging, state: Calibration.State | None = None) -> Page[Json]:
    staleness.catch_up()
    found = Calibration.objects.select_related("reverses")
    return page(request, window, found.filter(state=state) if state else found, sunday.as_json)


@decide.post("/calibrations")
def calibrate_now(request: TokenRequest) -> Json:
    outcome = sunday.hold_now(request.actor)
    changes, kept = (list(map(sunday.as_json, each)) for each in (outcome.changes, outcome.kept))
    return {"changes": changes, "kept": kept, "waiting": sunday.waiting(outcome)}


@decide.post("/calibrations/{int:id}/apply")
def apply_a_calibration(request: TokenRequest, id: int, body: Seen) -> Json:
    return sunday.as_json(decisions.apply(request.actor, get_object_or_404(Calibration, pk=id), body.digest))


@decide.post("/calibrations/{int:id}/dismiss")
def dismiss_a_calibration(request: TokenRequest, id: int, body: Dismissal) -> Json:
    return sunday.as_json(
        decisions.dismiss(request.actor, get_object_or_404(Calibration, pk=id), body.digest, body.why)
    )


@decide.post("/calibrations/{int:id}/revert")
def revert_a_calibration(request: TokenRequest, id: int) -> Json:
    return sunday.as_json(decisions.revert(request.actor, get_object_or_404(Calibration, pk=id)))


@decide.get("/parameters")
def list_weights(request: TokenRequest, window: Paging) -> Page[Json]:
    return page(request, window, parameters_json(), dict)


@decide.get("/sunday-notes")
def list_sunday_notes(request: TokenRequest, window: Paging) -> Page[Json]:
    def shape(week: Week) -> Page[Json]:
        report = reporting.read(week)
        return {"sunday": week.sunday, "text": report and plain_text.render(report)}

    return page(request, window, Week.objects.order_by("-sunday"), shape)
