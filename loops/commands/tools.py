"""The `command` tool."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from loops.commands import folders, sandbox
from loops.commands.rule_kinds import unless_sandboxed
from loops.commands.sandbox import Access, Ran
from loops.commands.spec import SandboxSpec
from loops.engine.definitions import store
from loops.engine.definitions.loop import LoopSpec
from loops.engine.models import Run
from loops.tools import Call, tool
from loops.tools.base import NothingHappened, OutcomeUnknown
from rulings.extensions import Registry
from rulings.formats import duration

LONGEST = 3600  # Seconds.

Script = Annotated[str, Field(min_length=1, max_length=30_000, pattern=r"^[^\x00]+$")]


class Workplace(NamedTuple):
    folder: Path
    access: Access


WORKPLACES: Registry[Callable[[Call], AbstractContextManager[Workplace] | None]] = Registry("workplace")
"""The functions that may give a command a folder to work in. The first to answer wins."""


@tool(effect="once", timeout=2 * LONGEST + 60, asks=unless_sandboxed, echoes=True)  # A copy may need its setup first.
def command(run: Script, call: Call, seconds: Annotated[int, Field(ge=1, le=LONGEST)] = 600) -> dict[str, Any]:
    """Run a shell command in a sandbox, and give its exit code and its output.

    Args:
        run: For /bin/sh. It starts in the working copy, or else in an empty folder.
        seconds: After this long it is ended, with the exit code 124.
    """
    with next(filter(None, (find(call) for find in WORKPLACES.values())), None) or _empty_folder(call) as place:
        ran = seen_out(run, place, seconds, call)
    return {"exit_code": ran.exit_code, "output": ran.output}


def seen_out(script: str, place: Workplace, seconds: float, call: Call) -> Ran:
    """Run it for a tool. If the run is stopped meanwhile, this raises."""
    ran = sandbox.run(script, place.folder, place.access, seconds=seconds, abandoned=call.abandoned)
    return concluded(ran, place.access, seconds)


def concluded(ran: Ran, access: Access, seconds: float) -> Ran:
    if ran.cut_short == "stop":
        if sandbox.is_available() and not access.network:
            raise NothingHappened  # All that it could touch was a folder that is now thrown away.
        raise OutcomeUnknown("The command was ended half way, and could reach beyond its folder.")
    if ran.cut_short:
        return ran._replace(output=f"{ran.output}\n[Ended at its time limit of {duration(seconds)}.]")
    return ran


@contextmanager
def _empty_folder(call: Call) -> Iterator[Workplace]:
    loop = store.read(LoopSpec, Run.objects.select_related("version").get(pk=call.run_id).version)
    listed: SandboxSpec = getattr(loop, "sandbox", None) or SandboxSpec(read=[])
    with folders.disposable() as folder:
        yield Workplace(folder, listed.access)
