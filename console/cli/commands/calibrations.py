import click

from console.cli.output import show, table
from console.cli.people import actor
from console.cli.progress import showing_progress
from console.cli.root import loopcourt
from console.shapes import parameters_json
from loops.calibration import decisions, staleness, sunday
from loops.calibration.models import Calibration
from loops.calibration.sentences import movement, sentence

calibration_argument = click.argument("calibration_id", metavar="ID")
digest_option = click.option("--digest", help="The digest of the one that you saw, from `calibrations list --json`.")


@loopcourt.command()
def calibrate() -> None:
    """Calibrate the weights now, without waiting for Sunday.

    The damper first reviews earlier changes, and the driver then proposes new ones.
    """
    with showing_progress("Calibrating"):
        outcome = sunday.hold_now(actor())
    waiting, told = sunday.waiting(outcome), [*outcome.kept, *outcome.changes]
    lines = [f"{each.pk} ({each.state}): {sentence(each)}" for each in told] or ["No new change."]
    begun = [list(each.values()) for each in waiting if each["verdicts"]]
    near = table(["WAITING", "VERDICTS", "PEERS", "NEEDED"], begun, "")
    changes, kept = (list(map(sunday.as_json, each)) for each in (outcome.changes, outcome.kept))
    show({"changes": changes, "kept": kept, "waiting": waiting}, "\n".join([*lines, near]).strip())


@loopcourt.group("calibrations")
def group() -> None:
    """List and decide changes of weights."""


@group.command("list")
@click.option(
    "--state", type=click.Choice(Calibration.State.values, case_sensitive=False), help="Only those in this state."
)
def list_calibrations(state: str | None) -> None:
    """List calibrations, oldest first."""
    staleness.catch_up()
    found = Calibration.objects.select_related("reverses").filter(**{"state": state} if state else {})
    rows = [(each.pk, each.state, sentence(each)) for each in found]
    show(list(map(sunday.as_json, found)), table(["ID", "STATE", "CHANGE"], rows, "There are no calibrations."))


@group.command()
@calibration_argument
@digest_option
def apply(calibration_id: str, digest: str | None) -> None:
    """Move the weight."""
    calibration = decisions.get(calibration_id)
    calibration = decisions.apply(actor(), calibration, calibration.digest if digest is None else digest)
    show(sunday.as_json(calibration), f"Moved {movement(calibration)}.")


@group.command()
@calibration_argument
@digest_option
@click.option("--why", default="", help="Your reason, which is kept with it.")
def dismiss(calibration_id: str, digest: str | None, why: str) -> None:
    """Leave the weight alone. The change returns only on 10 further verdicts."""
    calibration = decisions.get(calibration_id)
    calibration = decisions.dismiss(actor(), calibration, calibration.digest if digest is None else digest, why)
    show(sunday.as_json(calibration), f"Dismissed {calibration}.")


@group.command()
@calibration_argument
def revert(calibration_id: str) -> None:
    """Put a weight back where it was before an applied change."""
    reversal = decisions.revert(actor(), decisions.get(calibration_id))
    show(sunday.as_json(reversal), f"Moved {movement(reversal)}.")


@loopcourt.group("parameters")
def parameter_group() -> None:
    """See the weights that calibration may move."""


@parameter_group.command("list")
def list_parameters() -> None:
    """List every parameter with its weight."""
    found = parameters_json()
    rows = [
        (
            each["name"],
            f"{each['value']:.2f}",
            f"{each['floor']:g} to {each['ceiling']:g}",
            "frozen" if each["frozen"] else "on probation" if each["on_probation"] else "",
        )
        for each in found
    ]
    show(found, table(["NAME", "WEIGHT", "BOUNDS", ""], rows, "There are no parameters. Add a venue or a market."))
