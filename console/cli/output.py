"""What a command prints: one JSON value for programs, or a few lines and a line of progress for people."""

import json
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, TextIO

import click

from rulings.base import formats, progress
from rulings.base.progress import ProgressUpdate

if TYPE_CHECKING:
    from rich.console import RenderableType

# Escape sequences can retitle or repaint a terminal, and direction marks can reorder what a person approves.
CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
WIPE_LINE = "\r\033[K"
QUIET_FOR = 0.5  # Seconds, for work that has told nothing. Most of it is over by then.
BAR_WIDTH = 20
MACHINE_ZONE = os.environ.get("TZ") or "/etc/localtime"  # Read before Django starts, which sets TZ to UTC.


@dataclass
class Invocation:
    """One use of the command: where its answer goes, in which form, and who it acts as."""

    as_json: bool
    out: TextIO
    owns_process: bool = False
    acting_as: str | None = None
    answered: bool = False

    def print(self, value: Any, text: str) -> None:
        if self.as_json and not self.answered:
            print(json.dumps(value, default=lambda schema: schema.model_dump(mode="json")), file=self.out, flush=True)
        elif text and not self.as_json:
            print(CONTROLS.sub("", text), file=self.out, flush=True)
        self.answered = True

    @contextmanager
    def reserving_output(self) -> Iterator[None]:
        """Send to standard error whatever else prints, such as a tool or a program that it starts."""
        if self.owns_process:  # Never given back: a tool that ran out of time may print at any later moment.
            self.out = os.fdopen(os.dup(1), "w", encoding=self.out.encoding, errors="backslashreplace")
            os.dup2(2, 1)
        with redirect_stdout(sys.stderr):
            yield


def invocation() -> Invocation:
    context = click.get_current_context(silent=True)
    return context.obj if context else Invocation(as_json=False, out=sys.stdout)


def show(value: Any, text: str) -> None:
    """Print the command's answer: `value` with --json, and otherwise `text`."""
    invocation().print(value, text)


def warn(text: str) -> None:
    over_progress = WIPE_LINE if progress.PROGRESS_LISTENERS else ""
    print(over_progress + CONTROLS.sub("", text), file=sys.stderr, flush=True)


def one_line(text: str) -> str:
    return CONTROLS.sub("", " ".join(text.split()))


def local_time(moment: datetime) -> str:
    from dateutil import tz

    return f"{moment.astimezone(tz.gettz(MACHINE_ZONE) or UTC):%Y-%m-%d %H:%M %Z}"


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str) -> str:
    """Return the rows in columns, one line each however long, or `empty` if there are none."""
    rows = list(rows)
    if not rows or invocation().as_json:  # Programs never see the table, so they need not wait for rich to load.
        return empty
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table.grid(padding=(0, 2))
    for row in [headings, *rows]:
        grid.add_row(*(Text(one_line(str(cell))) for cell in row))  # Rich would read markup in a plain string.
    endless = Console(width=sys.maxsize, force_terminal=False)  # Or a dumb terminal would be given 80 columns.
    lines = endless.render_lines(grid, pad=False)
    return "\n".join("".join(piece.text for piece in line).rstrip() for line in lines)


class ProgressLine:
    """The latest stage of the work, which rich draws several times a second."""

    def __init__(self, label: str) -> None:
        self.label, self.stage, self.began = label, ProgressUpdate(""), time.monotonic()

    def update(self, stage: ProgressUpdate) -> None:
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
    """Show whatever the work tells `rulings.base.progress`, and leave nothing on the screen."""
    if invocation().as_json or not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.live import Live

    line, terminal = ProgressLine(label), Console(stderr=True)
    with Live(line, console=terminal, transient=True, redirect_stdout=False, redirect_stderr=False):
        terminal.show_cursor()  # Rich has hidden it, and a second Ctrl-C would exit before it is shown again.
        with progress.PROGRESS_LISTENERS.including(line.update):
            yield
