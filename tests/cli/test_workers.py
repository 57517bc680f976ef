"""What a real worker does about the queue and the database around it."""

import pytest

from tests.support.processes import PATIENCE, wait_until

pytestmark = pytest.mark.postgresql

GATED = '''
    import time


    @tool(effect="read")
    def gated() -> None:
        """Wait until the test opens the gate."""
        happened("entered")
        while not (Path(__file__).parent.parent / "gate").exists():
            time.sleep(0.02)
'''
LOOPS = """
    {kind: loop, name: slow, steps: [{id: wait, tool: {name: gated}}]}
    ---
    {kind: loop, name: quick, steps: [{id: say, tool: {name: echo}}]}
"""


def test_a_run_gets_through_while_another_loops_long_runs_hold_every_thread(console):
    console.tools(GATED)
    console.apply(LOOPS)
    long_runs = [console.call("start", "slow") for _ in range(3)]
    console.spawn("serve", "--port", 0, "--threads", 2)
    wait_until(lambda: len(console.effects) == 2)
    console.wait_for_run(console.call("start", "quick"), "succeeded")
    assert len(console.effects) == 2
    (console.home / "gate").touch()
    console.wait_for_run(long_runs[-1], "succeeded")


def test_a_console_stops_when_a_newer_version_migrates_its_database(console):
    process = console.spawn("serve", "--port", 0)
    console.ready(process)
    console.query("INSERT INTO django_migrations VALUES (9999, 'engine', '9999_later', '2099-01-01') RETURNING id")
    assert process.wait(PATIENCE) == 1
    assert "newer version" in process.err.read_text()
