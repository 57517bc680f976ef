"""The real Claude Code and Codex, which `make clis` installs. Ask for the `clis` fixture."""

import os
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

INSTALLED = Path(os.environ.get("LOOPCOURT_TEST_CLIS") or Path(__file__).parents[2] / ".venv" / "clis")
CONFINE = [sys.executable, "-IS", str(Path(__file__).with_name("confine.py"))]


@dataclass
class Clis:
    unconfined: Path
    """The folder of `claude` and `codex` as they were installed. Run these only in a sandbox that has no network."""
    confined: Path
    """A folder of the same commands, which reach only the loopback ports named in their arguments or environment."""

    def environment(self, home):
        """Return a whole environment in which the confined commands are found, with no key and no settings."""
        home.mkdir(exist_ok=True)
        path = f"{self.confined}:{os.environ['PATH']}"
        return {"PATH": path, "HOME": str(home), "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}


@pytest.fixture(scope="session")
def clis(tmp_path_factory):
    found = Clis(INSTALLED / "node_modules" / ".bin", tmp_path_factory.mktemp("clis"))
    if not (found.unconfined.is_dir() and shutil.which("bwrap")):
        pytest.skip("This needs bubblewrap, Claude Code and Codex. Install the first, and run `make clis`.")
    for name in ("claude", "codex"):
        script = found.confined / name
        script.write_text(f'#!/bin/sh\nexec {shlex.join([*CONFINE, str(found.unconfined / name)])} "$@"\n')
        script.chmod(0o755)
    return found
