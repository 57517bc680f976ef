import json
import signal
import socket
from urllib.request import urlopen

import pytest

from tests.support.processes import new_console, wait_until

pytestmark = pytest.mark.postgresql

GATED = '''
    import os
    import time

    print("Loading the tools.")


    @tool(effect="idempotent")
    def gated() -> str:
        """Wait until the test opens the gate."""
        print("A tool's print.")
        os.write(1, b"A child's print.\\n")
        happened("entered")
        while not (Path(__file__).parent.parent / "gate").exists():
            time.sleep(0.02)
        return "through"
'''
LOOP = """
    kind: loop
    name: slow
    steps:
      - {id: first, tool: {name: gated}}
      - {id: second, tool: {name: append_log, args: {line: done}}}
"""


@pytest.fixture
def slow(console):
    console.tools(GATED)
    console.apply(LOOP)
    return console


def interrupt(process, number=signal.SIGTERM):
    process.send_signal(number)
    wait_until(lambda: "Finishing the calls" in process.err.read_text())


def test_commands_that_start_together_make_one_home(tmp_path, forks):
    with new_console(tmp_path, forks=forks) as console:
        for process in [console.spawn("budgets", "list") for _ in range(4)]:
            assert [budget["tokens"] for budget in console.finish(process)] == [5_000_000]


def test_serve_prints_a_link_that_works_and_ends_cleanly(console):
    console.forked = False
    server = console.spawn("serve", "--port", "0")
    said = console.ready(server)

    assert json.load(urlopen(said["url"] + "/healthz")) == {"ok": True}
    assert b'type="password"' in urlopen(said["link"]).read()
    assert sorted(console.query("SELECT job FROM engine_pulse")) == [("scheduler",), ("worker",)]
    server.send_signal(signal.SIGINT)
    assert console.finish(server) == said


def test_a_worker_told_to_end_finishes_its_call_and_the_next_one_goes_on(slow):
    worker, *_ = slow.start_workers()
    run = slow.call("start", "slow")
    wait_until(lambda: slow.effects)

    interrupt(worker)
    (slow.home / "gate").touch()
    slow.finish(worker)
    assert slow.effects == [("entered",)]

    slow.start_workers()
    assert slow.wait_for_run(run, "succeeded")["output"] == "done"
    assert slow.effects == [("entered",), ("log", "done")]


def test_a_killed_console_picks_its_runs_up_when_it_is_started_again(slow):
    slow.env["LOOPCOURT_LEASE_SECONDS"] = "2"
    run = slow.call("start", "slow")
    processes = slow.start_workers()
    wait_until(lambda: slow.effects)
    for process in processes:
        process.kill()
        process.wait()

    (slow.home / "gate").touch()
    slow.start_workers()
    assert slow.wait_for_run(run, "succeeded")["output"] == "done"


def test_an_interrupted_run_goes_back_in_the_queue_and_prints_only_json(slow):
    process = slow.spawn("run", "slow")
    wait_until(lambda: slow.effects)
    interrupt(process, signal.SIGINT)
    (slow.home / "gate").touch()

    assert slow.finish(process, status=4)["state"] == "queued"
    assert all(
        line in process.err.read_text() for line in ["Loading the tools.", "A tool's print.", "A child's print."]
    )


def test_a_second_interrupt_exits_at_once(slow):
    process = slow.spawn("run", "slow")
    wait_until(lambda: slow.effects)
    interrupt(process)
    process.terminate()
    assert process.wait(30) == 128 + signal.SIGTERM


@pytest.fixture
def closed_port():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]


def test_a_run_is_queued_while_redis_is_down(slow, closed_port):
    slow.env["REDIS_URL"] = f"redis://127.0.0.1:{closed_port}/0"
    process = slow.spawn("start", "slow")
    assert slow.finish(process)["state"] == "queued"
    assert "the scheduler will" in process.err.read_text()


def test_a_database_that_is_down_is_named_without_its_password(console, closed_port):
    console.env["DATABASE_URL"] = f"postgres://me:hunter2@127.0.0.1:{closed_port}/loops"
    error = console.call("runs", "list", status=1)["error"]
    assert "DATABASE_URL" in error and str(closed_port) in error and "hunter2" not in error


def test_a_home_that_cannot_be_made_is_refused(console):
    console.env["LOOPCOURT_HOME"] = str(console.home / "secret-key" / "inside")
    assert "LOOPCOURT_HOME" in console.call("runs", "list", status=1)["error"]
