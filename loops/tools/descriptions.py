"""What the owner's tool files define, found out without executing them in this process.

Pages, the API and most commands hold the right to record rulings. So they have a short-lived child, `describer.py`,
load the files. It gets no database and none of Loopcourt's credentials, and it answers in JSON.
"""

import json
import os
import subprocess
import sys
import threading
from functools import lru_cache, partial
from secrets import token_hex
from typing import Any

from django.conf import settings

from loops.tools.base import Arguments, Call, Tool, ToolError
from loops.tools.files import Source, ToolFile, sources
from rulings.base.database import release_connection
from rulings.workspace.credentials import is_credential

MOST_SECONDS = 30

_lock = threading.Lock()


def described_files() -> list[ToolFile]:
    """Return every file, with tools that check arguments and cannot run. A child starts only after a change."""
    now = tuple(sources())
    with _lock:
        return _describe(now)


@lru_cache(maxsize=1)
def _describe(files: tuple[Source, ...]) -> list[ToolFile]:
    if not files:
        return []
    answers, why = _ask_child({"files": [str(source.path) for source in files]})
    if len(answers) < len(files):  # The next one ended the child, or held it up. The others should still work.
        at = len(answers)
        others = _describe(files[:at] + files[at + 1 :])
        return [*others[:at], ToolFile(files[at], problem=f"{files[at].name} failed to load: {why}"), *others[at:]]
    tools: dict[int, Tool] = {}  # By identity in the child, so that a tool which two files import is still one.
    return [
        ToolFile(
            source,
            tuple(tools.setdefault(identity, _tool(source, fields)) for identity, fields in answer["tools"]),
            answer["problem"],
        )
        for source, answer in zip(files, answers, strict=True)
    ]


def _tool(source: Source, fields: dict[str, Any]) -> Tool:
    return Tool(**fields, validate=partial(_validate, source, fields["name"]), run=_refuse_to_run)


def _validate(source: Source, tool: str, arguments: Arguments) -> Arguments:
    answers, why = _ask_child({"file": str(source.path), "tool": tool, "arguments": arguments})
    match answers:
        case [{"arguments": dict(valid)}]:
            return valid
        case [{"problem": problem} as answer]:
            raise ToolError.ending_with(problem, answer.get("fix", ""))
    raise ToolError(f"{source.name} could not check them: {why}")


def _refuse_to_run(arguments: Arguments, call: Call) -> Any:
    raise RuntimeError("This is only a description of the tool. Use Catalog(running=True) to call it.")


def _ask_child(question: dict[str, Any]) -> tuple[list[Any], str]:
    """Put a question to a new child. Return its answers, and what to say if they are too few."""
    release_connection()
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-m", "loops.tools.describer"],
            input=json.dumps(question).encode(),
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # What a file prints could hold secrets, and would not be redacted.
            env=_environment(),
            timeout=MOST_SECONDS,
            check=False,
        )
        output, why = child.stdout, f"it ended the process that loaded it, with status {child.returncode}."
    except subprocess.TimeoutExpired as late:
        output = late.stdout or b""
        why = f"it took more than {MOST_SECONDS} seconds. Move slow work into the tool's function, and save the file."
    return [json.loads(line) for line in output.split(b"\n")[:-1]], why


def _environment() -> dict[str, str]:
    """Return the child's environment. The owner's own variables stay, since a file may read its keys as it loads."""
    kept = {name: value for name, value in os.environ.items() if not is_credential(name)}
    return kept | {
        "LOOPCOURT_HOME": str(settings.LOOPCOURT_HOME),
        "LOOPCOURT_SECRET_KEY": token_hex(32),  # Any but the console's, which signs sessions and opens secrets.
        "DJANGO_SETTINGS_MODULE": "console.settings",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
