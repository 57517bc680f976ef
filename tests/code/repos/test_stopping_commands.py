"""However a command is cut short, it leaves no process, no lock and no working copy."""

import json

import pytest

from tests.sandbox.test_sandbox import sleepers
from tests.support.processes import wait_until


@pytest.fixture
def busy(console, repository):
    """Gives the process that works the run, once the command has its children."""

    def busy(mark, **limits):
        console.tools("""
            @tool
            def add_item() -> None:
                from loops.code.repos.models import Item
                Item.objects.create(repo="calc", key="task:add", kind="task")
        """)
        script = f"(setsid sleep {mark} >/dev/null 2>&1 &); nohup sleep {mark} & sleep {mark}"
        inside = [{"id": "spawn", "tool": {"name": "command", "args": {"run": script}}}]
        steps = [
            {"id": "item", "tool": {"name": "add_item"}},
            {"id": "work", "working_copy": {"repo": "calc", "item": "task:add", "steps": inside}},
        ]
        loop = {"kind": "loop", "name": "busy", "limits": limits, "steps": steps}
        console.apply(f"{repository.definition()}---\n{json.dumps(loop)}")
        process = console.spawn("run", "busy")
        wait_until(lambda: len(sleepers(mark)) == 3)
        return process

    return busy


def left(console, mark):
    held = console.query("SELECT held_by_id FROM repos_item WHERE held_by_id IS NOT NULL")
    return [*sleepers(mark), *(console.home / "work").iterdir(), *held]


def test_a_stop_leaves_nothing_by_the_time_that_the_run_shows_as_halted(console, busy):
    process = busy(7201)

    console.spawn("runs", "stop", 1)
    wait_until(lambda: console.query("SELECT state FROM engine_run") == [("halted",)])

    assert left(console, 7201) == []
    assert console.finish(process, 3)["reason"] == "stopped"


def test_nor_does_the_runs_time_limit(console, busy):
    process = busy(7202, minutes=10)

    console.query("UPDATE engine_run SET worked_seconds = 600 RETURNING id")  # Only now, however slow the start was.
    wait_until(lambda: console.query("SELECT state FROM engine_run") == [("halted",)])

    assert left(console, 7202) == []
    assert console.finish(process, 3)["reason"] == "time_cap"


def test_a_killed_worker_takes_its_command_along_and_the_next_clears_its_copy_away(console, busy):
    console.env["LOOPCOURT_LEASE_SECONDS"] = "2"
    process = busy(7203)

    process.kill()
    wait_until(lambda: not sleepers(7203))
    assert list((console.home / "work").iterdir())
    [run] = wait_until(lambda: console.call("work", "--until-idle"))

    assert list((console.home / "work").iterdir()) == []
    assert [pause["kind"] for pause in run["pauses"]] == ["uncertain"]
    console.call("runs", "stop", 1)
    assert left(console, 7203) == []
