"""Progress, as a real pseudo-terminal receives it."""

import os
import pty
import re
import select
from pathlib import Path

from tests.support.processes import PATIENCE, wait_until

ERASE_LINE = "\033[2K"
HELD = """
@tool(effect="read")
def held():
    import os, time
    while not os.path.exists("go"):
        time.sleep(0.01)
"""


class Terminal:
    """A command whose standard error is a terminal."""

    def __init__(self, console, *words):
        self.screen, self.device = pty.openpty()
        self.out, self.shown = console.folder / "out", b""
        env = console.env | {"TERM": "xterm"}
        self.process = console.forks.start(words, env, console.folder, self.out, Path(os.ttyname(self.device)))
        console.folder.joinpath("none").touch()
        self.process.err = console.folder / "none"
        console.processes.append(self.process)

    def read(self):
        while select.select([self.screen], [], [], 0)[0]:
            self.shown += os.read(self.screen, 4096)
        return self.shown.decode()

    def finish(self):
        assert self.process.wait(PATIENCE) == 0
        shown = self.read()
        os.close(self.screen)
        os.close(self.device)
        return shown


def test_a_terminal_is_shown_long_work_as_it_goes_and_programs_are_not(console):
    console.tools(HELD)
    console.apply("{kind: loop, name: slow, steps: [{id: hold, tool: {name: held}}]}")
    terminal = Terminal(console, "run", "slow")
    wait_until(lambda: "Running slow: step hold (" in terminal.read())
    (console.folder / "go").touch()
    assert terminal.finish().endswith(ERASE_LINE)
    assert terminal.out.read_text().startswith("Run 1 of slow: succeeded.")

    assert re.search(r"Backing up: saving tables .* (\d+)/\1\b", Terminal(console, "backup", "a.zip").finish())
    assert Terminal(console, "backup", "a.zip", "--json").finish() == ""
    log = console.folder / "log"
    assert console.forks.start(["backup", "a.zip"], console.env, console.folder, terminal.out, log).wait(PATIENCE) == 0
    assert log.read_text() == ""
