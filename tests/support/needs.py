"""Skips for the tests that need a program which a machine may lack."""

import shutil

import pytest

from loops.sandbox import bubblewrap


def skip_without_sandbox():
    if not bubblewrap.is_available():
        pytest.skip("Commands cannot be sandboxed here. Install bubblewrap, on Linux.")


def skip_without_repositories():
    if not shutil.which("git"):
        pytest.skip("git is not on the PATH. Install it.")
    skip_without_sandbox()
