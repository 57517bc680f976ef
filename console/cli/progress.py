"""One line on standard error that shows long work going on, for a person at a terminal."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from console.cli.output import invocation, one_line
from rulings import formats, progress
from rulings.progress import Stage

if TYPE_CHECKING:
    from rich.console import RenderableType

QUIET_FOR = 0.5  # Seconds, for work that has told nothing. Most of it is over by then.
BAR_WIDTH = 20


class ProgressLine:
    """The latest stage of the work, which rich draws several times a second."""

    def __init__(self, label: str) -> None:
        self.label, self.stage, self.began = label, Stage(""), time.monotonic()

    def hear(self, stage: Stage) -> None:
        # An eval's count of runs stays in view while each of those runs tells its steps.
        inside_a_count = not stage.total and self.stage.done < self.stage.total
        self.stage = self.stage._replace(doing=stage.doing) if inside_a_count else stage

    def __rich__(self) -> "RenderableType":
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        (doing, done, total), seconds = self.stage, time.monotonic() - self.began
        if not doing and seconds < QUIET_FOR:
            return ""
        words = Text(one_line(f"{self.label}: {doing}" if doing else self.label), no_wrap=True, overflow="ellipsis")
        count: list[RenderableType] = [ProgressBar(total, done, BAR_WIDTH), f"{done}/{total}"] if total else []
        line = Table.grid(padding=(0, 1))
        line.add_row(words, f"({formats.duration(int(seconds) or 1)})", *count)
        for column in line.columns[1:]:
            column.no_wrap = True  # So on a narrow terminal, only the words are cut.
        return line


@contextmanager
def showing_progress(label: str) -> Iterator[None]:
    """Show whatever the work tells `rulings.progress`, and leave nothing on the screen."""
    if invocation().as_json or not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.live import Live

    line, terminal = ProgressLine(label), Console(stderr=True)
    with Live(line, console=terminal, transient=True, redirect_stdout=False, redirect_stderr=False):
        terminal.show_cursor()  # Rich has hidden it, and a second Ctrl-C would exit before it is shown again.
        with progress.PROGRESS_LISTENERS.including(line.hear):
            yield
