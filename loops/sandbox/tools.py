"""The `command` tool, what a definition may let it reach, and when it needs a person's approval."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from django.conf import settings
from django.utils import timezone
from pydantic import Field, field_validator

from loops.engine import store
from loops.engine.loop_spec import LoopSpec
from loops.engine.models import Run
from loops.sandbox import bubblewrap, folders
from loops.sandbox.bubblewrap import Access, CommandResult
from loops.sandbox.limits import Limits
from loops.tools import Call, tool
from loops.tools.base import Arguments, NothingHappened, OutcomeUnknown
from rulings.base.extensions import Registry
from rulings.base.formats import duration
from rulings.law import book
from rulings.law.rules import PolicyRule

MOST_SECONDS = 3600

Script = Annotated[str, Field(min_length=1, max_length=30_000, pattern=r"^[^\x00]+$")]


class SandboxSpec(Limits):
    """What a sandboxed command may reach and use."""

    network: bool = False
    """Public addresses, and the hosts in LOOPCOURT_PRIVATE_HOSTS."""
    read: list[str] = Field([], max_length=20, examples=[["/opt/python3.12"]])
    """Folders to show read-only, such as a toolchain. Each one, or its `bin`, goes on the PATH."""

    @field_validator("read")
    @classmethod
    def _are_narrow(cls, folders: list[str]) -> list[str]:
        for folder in folders:
            if not Path(folder).is_absolute():
                raise ValueError(f"{folder!r} is not a whole path. Begin it with /.")
            if Path.home().is_relative_to(Path(folder).resolve()):
                raise ValueError(f"{folder!r} would show the whole home folder. List only the toolchain's folder.")
            if Path(folder).resolve().is_relative_to(Path(settings.LOOPCOURT_HOME).resolve()):
                raise ValueError(f"{folder!r} is among Loopcourt's own data. Keep the toolchain elsewhere.")
        return folders

    @property
    def access(self) -> Access:
        return Access(self.network, [Path(folder) for folder in self.read], limits=self)


class WaiveSandbox(PolicyRule):
    """On a machine with no sandbox, commands run without approval. They can then do all that Loopcourt itself can."""

    kind = "waive_sandbox"
    title = "Run commands with no sandbox"

    def sentence(self) -> str:
        return "Where there is no sandbox, commands run without one, and without approval."


def ask_unless_sandboxed(args: Arguments, run_id: int) -> str | None:
    """Return why a command needs approval: there is no sandbox, and no ruling waives that. Or else None."""
    if bubblewrap.is_available():
        return None
    loops = Run.objects.only("lineage").get(pk=run_id).loops
    in_force = book.current().in_force(timezone.now()).rulings
    if any(isinstance(ruling.enforced_rule, WaiveSandbox) and ruling.covers(loops) for ruling in in_force):
        return None
    return (
        "This machine has no sandbox, so the command could do all that Loopcourt can. Installing bubblewrap ends this."
    )


class Workplace(NamedTuple):
    """The folder in which a command runs, and what else it may reach."""

    folder: Path
    access: Access


class TooLargeToKeep(Exception):
    """Raised through a workplace, so that it throws away the files of a command that passed its disk limit."""


WORKPLACES: Registry[Callable[[Call], AbstractContextManager[Workplace] | None]] = Registry("workplace")
"""The functions that may give a command a folder to work in. The first that returns one wins."""


@tool(
    effect="once", timeout=2 * MOST_SECONDS + 60, asks=ask_unless_sandboxed, echoes=True
)  # A copy may need its setup first.
def command(run: Script, call: Call, seconds: Annotated[int, Field(ge=1, le=MOST_SECONDS)] = 600) -> dict[str, Any]:
    """Run a shell command in a sandbox, and give its exit code and its output.

    Args:
        run: For /bin/sh. It starts in the working copy, or else in an empty folder.
        seconds: After this long it is ended, with the exit code 124.
    """
    workplace = next(filter(None, (find(call) for find in WORKPLACES.values())), None) or _empty_folder(call)
    with suppress(TooLargeToKeep), workplace as place:
        ran = run_for_call(run, place, seconds, call)
        if ran.cut_short == "disk":
            raise TooLargeToKeep
    return {"exit_code": ran.exit_code, "output": ran.output}


def run_for_call(script: str, place: Workplace, seconds: float, call: Call) -> CommandResult:
    """Run a script on behalf of a tool call. This raises if the run is stopped meanwhile."""
    ran = bubblewrap.run(script, place.folder, place.access, seconds=seconds, call=call)
    return check_ending(ran, place.access, seconds)


def check_ending(ran: CommandResult, access: Access, seconds: float) -> CommandResult:
    """Raise if a stop ended the command. If a limit did, say so at the end of its output."""
    if ran.cut_short == "stop":
        if bubblewrap.is_available() and not access.network:
            raise NothingHappened  # All that it could touch was a folder that is now thrown away.
        raise OutcomeUnknown("The command was ended half way, and could reach beyond its folder.")
    if ran.cut_short == "time":
        return ran._replace(output=f"{ran.output}\n[Ended at its time limit of {duration(seconds)}.]")
    if ran.cut_short and ran.cut_short != "service":
        return ran._replace(output=f"{ran.output}\n[{access.limits.explain(ran.cut_short)}]")
    return ran


@contextmanager
def _empty_folder(call: Call) -> Iterator[Workplace]:
    loop = store.read(LoopSpec, Run.objects.select_related("version").get(pk=call.run_id).version)
    listed: SandboxSpec = getattr(loop, "sandbox", None) or SandboxSpec(read=[])
    with folders.disposable_folder() as folder:
        yield Workplace(folder, listed.access)
