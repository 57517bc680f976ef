"""The owner's Python tools, in `$LOOPCOURT_HOME/tools`. A file is loaded again when it changes.

Loading a file executes it, so only a process that works runs does. Every other one asks `descriptions.py`.
"""

import re
import sys
import threading
import traceback
from collections.abc import Callable
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, TypeVar

from django.conf import settings

from loops.tools.base import Tool, tool_of

T = TypeVar("T")


class Source(NamedTuple):
    """A file as it is now. The bytes catch two edits in one clock tick; the time lets `touch` retry a failed one."""

    path: Path
    changed_at: int
    code: bytes
    unreadable: str = ""

    @property
    def name(self) -> str:
        return f"tools/{self.path.name}"

    def seems_to_define(self, tool: str) -> bool:
        """Return whether the text names the tool, which is all that can be told of a file that fails to load."""
        return re.search(rf"""def\s+{tool}\s*\(|["']{tool}["']""".encode(), self.code) is not None


@dataclass(frozen=True)
class ToolFile:
    source: Source
    tools: tuple[Tool, ...] = ()
    problem: str = ""
    error: BaseException | None = field(default=None, compare=False)

    @property
    def name(self) -> str:
        return self.source.name


_lock = threading.RLock()
_loaded: dict[Path, ToolFile] = {}


def folder() -> Path:
    return Path(settings.LOOPCOURT_HOME, "tools")


def raised_at(error: BaseException) -> str:
    """Return the owner's last line that an error passed through, as words to follow its message, or nothing."""
    frames = [(Path(frame.f_code.co_filename), line) for frame, line in traceback.walk_tb(error.__traceback__)]
    places = [f" (tools/{path.name}, line {line})" for path, line in frames if path.parent == folder()]
    return places[-1] if places else ""


def sources() -> list[Source]:
    return [read(path) for path in sorted(folder().glob("[!.]*.py"))]


def read(path: Path) -> Source:
    try:
        return Source(path, path.stat().st_mtime_ns, path.read_bytes())
    except OSError as error:
        return Source(path, 0, b"", str(error.strerror))


def tool_files() -> list[ToolFile]:
    """Return every file, loaded into this process."""
    with _lock:
        now = sources()
        for source in now:
            if source.path not in _loaded or _loaded[source.path].source != source:
                _loaded[source.path] = _as_machine(load)(source)
        return [_loaded[source.path] for source in now]


def with_checks_as_machine(tool: Tool) -> Tool:
    """Take the right to record a ruling from a tool's validators and `asks`, which run in the walk's own thread."""
    return replace(tool, validate=_as_machine(tool.validate), asks=tool.asks and _as_machine(tool.asks))


def _as_machine(function: Callable[..., T]) -> Callable[..., T]:
    """Return the function, with no right to record a ruling while it runs."""
    from rulings.law.guards import mark_as_machine  # It imports models, and the describing process has no Django.

    def marked(*args: Any) -> T:
        mark_as_machine()
        return function(*args)

    return lambda *args: copy_context().run(marked, *args)


def load(source: Source) -> ToolFile:
    if source.unreadable:
        return ToolFile(source, problem=f"{source.name} cannot be read: {source.unreadable}.")
    module = ModuleType(f"loopcourt_tools_{source.path.stem}")
    module.__file__ = str(source.path)
    sys.modules[module.__name__] = module  # Dataclasses and pydantic look up annotations there.
    try:
        # Not importlib, whose bytecode cache can miss a quick edit.
        exec(compile(source.code, source.path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        return ToolFile(source, problem=f"{source.name} failed to load{_cause(error, source.path)}", error=error)
    tools = {id(found): found for value in vars(module).values() if (found := tool_of(value))}
    return ToolFile(source, tuple(tools.values()))


def _cause(error: BaseException, path: Path) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
    message = str(error)
    if isinstance(error, SyntaxError) and error.filename == str(path):
        lines, message = [error.lineno], error.msg
    where = f" at line {lines[-1]}" if lines else ""
    return f"{where}: {type(error).__name__}: {message.rstrip('.')}."
