"""A short run of `benchmarks.chaos`. It makes its own SQLite console, so it has no `postgresql` marker."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[2]


def chaos(*args):
    command = [sys.executable, "-m", "benchmarks.chaos", *map(str, args)]
    return subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)


def test_the_promises_hold_through_every_fault_and_a_doctored_ledger_fails_the_audit(tmp_path):
    short = chaos("--size", "embedded", "--runs", 30, "--rounds", 1, "--outage", 1, "--keep", tmp_path)

    assert short.returncode == 0, short.stdout + short.stderr
    assert short.stdout.count("| 0 | Caught |") == 4
    record = json.loads((tmp_path / "record.json").read_text())
    assert len(record["runs"]) == 30
    assert record["reclaims"] and set(record["doubts"].values()) == {True, False}

    refund = next(effect for effect in record["effects"] if effect["tool"] == "refund")
    record["effects"].append(refund)
    (tmp_path / "doctored.json").write_text(json.dumps(record))
    doctored = chaos("--audit", tmp_path / "doctored.json")

    assert doctored.returncode == 1
    assert f"refund happened 2 times for {refund['job']}." in doctored.stdout
    assert "more often than was approved" in doctored.stdout
