"""The names that users' programs rely on are recorded, and none goes missing."""

import runpy
from pathlib import Path

import pytest

from console.cli.root import loopcourt
from loopcourt_client import Court

SURFACE = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "surface.py"))


@pytest.fixture(scope="module")
def surface():
    return SURFACE["surface"]()


def test_no_recorded_name_has_gone_missing(surface):
    assert sorted(SURFACE["recorded"]() - surface) == [], "Put them back, or see docs/contributing/README.md."


def test_every_name_is_recorded(surface):
    assert sorted(surface - SURFACE["recorded"]()) == [], "Run `make docs`."


def test_taking_a_command_or_a_method_away_is_noticed(surface, monkeypatch):
    monkeypatch.delitem(loopcourt.commands, "calibrate")
    monkeypatch.delattr(Court, "run")

    assert {"command loopcourt calibrate", "python loopcourt_client.Court.run key"} <= surface - SURFACE["surface"]()
