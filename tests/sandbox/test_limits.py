"""Each command here takes a small, fixed amount, so that it is harmless even if its limit fails."""

import sys
from pathlib import Path

import pytest

from loops.sandbox import bubblewrap, limits
from loops.sandbox.bubblewrap import Access
from loops.sandbox.limits import Limits
from loops.tools import Call
from tests.support.needs import skip_without_sandbox

pytestmark = pytest.mark.slow

PYTHON = Path(sys.executable).resolve()
FILL = "head -c 3000000 /dev/zero"


def python(code):
    return f"{PYTHON} -S -c 'import mmap, os, threading, time; {code}'"


@pytest.fixture
def run(db, tmp_path, monkeypatch):
    skip_without_sandbox()
    monkeypatch.setattr(limits, "WALK_SECONDS", 0.1)
    (folder := tmp_path / "copy").mkdir()

    def run(script, **most):
        access = Access(read=[PYTHON.parent.parent], limits=Limits(**most))
        return bubblewrap.run(script, folder, access, seconds=20, call=Call(0, "", ""))

    return run


@pytest.mark.parametrize("boxed", [True, False])
def test_memory_is_counted_across_processes(run, monkeypatch, boxed):
    monkeypatch.setattr(bubblewrap, "is_available", lambda: boxed)

    ran = run(python("os.fork(); held = bytes([1]) * 40_000_000; time.sleep(30)"), memory_mb=64)

    assert (ran.exit_code, ran.cut_short) == (137, "memory")


def test_memory_that_is_shared_counts_once_and_memory_that_is_only_reserved_not_at_all(run):
    code = "reserved = mmap.mmap(-1, 2**36, prot=0, flags=mmap.MAP_PRIVATE); held = bytes([1]) * 30_000_000"

    assert run(python(f"{code}; os.fork(); os.fork(); time.sleep(0.4)"), memory_mb=80) == (0, "", "")


@pytest.mark.parametrize(
    "script",
    [
        "for _ in $(seq 30); do (setsid sleep 30 &); done; sleep 30",
        python("[threading.Thread(target=time.sleep, args=[30]).start() for _ in range(30)]"),
    ],
)
def test_processes_and_threads_are_counted(run, script):
    assert run(script, processes=20).cut_short == "processes"


@pytest.mark.parametrize(
    "script",
    [
        f"for folder in . /tmp ~ /dev/shm; do {FILL} > $folder/file; done; sleep 30",
        f"exec > file; rm file; for _ in 1 2 3 4; do {FILL}; done; sleep 30",
        f"mkdir hidden; chmod 300 hidden; for name in 1 2 3 4; do {FILL} > hidden/$name; done",
    ],
)
def test_disk_is_counted_wherever_a_command_can_write(run, script):
    assert run(script, disk_mb=10).cut_short == "disk"


def test_no_other_folder_can_be_written(run):
    ran = run("find / -maxdepth 2 ! -path '/proc/*' ! -name pts -type d -writable")

    assert set(ran.output.split()) == {"/working-copy", "/tmp", "/command-home", "/dev/shm"}


def test_the_result_names_the_limit_and_its_setting(engine):
    skip_without_sandbox()
    step = {"id": "fill", "tool": {"name": "command", "args": {"run": f"{FILL} > file"}}}

    assert engine.run_steps(step, sandbox={"disk_mb": 4}).output == {"exit_code": 0, "output": ""}
    assert engine.run_steps(step, sandbox={"disk_mb": 2}).output == {
        "exit_code": 137,
        "output": "\n[Ended at its limit of 2 MB of disk. To allow more, raise `sandbox.disk_mb`.]",
    }
