"""Calibrations in plain words."""

from loops.calibration.evidence import Figures, kind_of
from loops.calibration.models import Calibration
from rulings.formats import count, percent


def subject(parameter: str) -> str:
    kind, _, name = parameter.partition(":")
    return {"phrase": f"the phrase “{name}”", "fit": f"the criterion {name}"}.get(kind, f"the {kind} {name}")


def movement(calibration: Calibration) -> str:
    return f"{subject(calibration.parameter)} from {calibration.old:.2f} to {calibration.new:.2f}"


def finding(parameter: str, figures: Figures) -> str:
    """A channel's worth is a weighted sum, in which two lost leads equal one sale, so it is never told as a count."""
    leads = count(figures.verdicts, "lead")
    mean, peer_mean = percent(figures.mean, 1), percent(figures.peer_mean, 1)
    if kind_of(parameter) == "fit":  # Each of these is worth 0 or 1.
        ours = f"{figures.worth:,.0f} of {leads} that meet it were a fit"
        return f"{ours}, against {peer_mean} of those that do not"
    ours = f"{leads} {'was' if figures.verdicts == 1 else 'were on average'} worth {mean} of a sale"
    return f"{ours}, against {peer_mean} elsewhere"


def action(calibration: Calibration) -> str:
    verb = "Put back" if calibration.reverses_id else "Raise" if calibration.new > calibration.old else "Lower"
    return f"{verb} {movement(calibration)}"


def effect(calibration: Calibration) -> str:
    what = "meeting this criterion counts" if kind_of(calibration.parameter) == "fit" else "its signals count"
    change = calibration.new / calibration.old - 1
    return f"With this change, {what} {abs(change):.0%} {'more' if change > 0 else 'less'} in a lead's score."


def sentence(calibration: Calibration) -> str:
    said, figures = action(calibration), calibration.figures
    if not (figures.verdicts and figures.peers):  # A person needs no evidence to revert.
        return f"{said}."
    since = "since the change, " if calibration.reverses_id else ""
    return f"{said}: {since}{finding(calibration.parameter, figures)}."
