"""How grave each way of giving up is, and what to do about it."""

from dataclasses import dataclass

from loops.engine.models import Reason
from rulings.notices import Severity

FAILED = "failed"


@dataclass(frozen=True)
class Advice:
    title: str
    severity: Severity
    next_step: str
    limit: str | None = None
    """The limit to raise before resuming."""


def _of(reason: Reason, severity: Severity, next_step: str, limit: str | None = None) -> tuple[str, Advice]:
    return reason.value, Advice(str(reason.label), severity, next_step, limit)


ADVICE = dict(
    [
        _of(Reason.STEP_CAP, Severity.S1, "If it was getting somewhere, allow more calls and resume.", "model_calls"),
        _of(Reason.COST_CAP, Severity.S1, "If the rest is worth paying for, raise the limit and resume.", "usd"),
        _of(Reason.TOKEN_CAP, Severity.S1, "Raise the limit and resume, or have the loop read less.", "tokens"),
        _of(Reason.TIME_CAP, Severity.S1, "Look for the slow call, then allow more time and resume.", "minutes"),
        _of(Reason.BUDGET, Severity.S1, "Resume once the budget has reset or an owner has raised it."),
        _of(
            Reason.REPEATED_CALL, Severity.S2, "Mend the tool or the prompt. If the tool is meant to poll, mark it so."
        ),
        _of(Reason.NO_PROGRESS, Severity.S2, "Read its last calls and mend what they kept meeting, then resume."),
        _of(
            Reason.ATTEMPT_CAP, Severity.S2, "Read why its check kept failing. A resume allows as many attempts again."
        ),
        _of(Reason.NODE_CAP, Severity.S1, "If it really has that much to do, allow more steps and resume.", "nodes"),
        _of(Reason.UNANSWERED, Severity.S2, "Resume to be asked again."),
        _of(Reason.SILENT, Severity.S2, "Look at the agent's own log. If it can go on, resume and have it ask again."),
        _of(Reason.UNPRICED_MODEL, Severity.S2, "Give the model a price in Settings, then resume."),
        _of(Reason.RULING, Severity.S3, "Change the loop so that it keeps to the ruling, or supersede it and resume."),
        _of(Reason.LAW_UNVERIFIED, Severity.S3, "An owner must restore the case law. Then resume."),
        _of(Reason.STOPPED, Severity.ATTENTION, "Resume to go on from where it stopped."),
        (FAILED, Advice("Failed", Severity.S2, "Mend the cause, then resume. Only the failed part is tried again.")),
    ]
)


def advice(reason: str) -> Advice:
    """For a run's `reason`, which is empty when it failed."""
    return ADVICE[reason or FAILED]
