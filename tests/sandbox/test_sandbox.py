"""Every file and socket that a command tries here is one that the test made."""

import json
import socket
import sys
from pathlib import Path

import psutil
import pytest

from loops.sandbox import bubblewrap, folders
from loops.sandbox.bubblewrap import Access
from loops.tools import Call
from rulings.base.errors import Refused
from tests.support.needs import skip_without_sandbox

pytestmark = pytest.mark.slow

PYTHON = Path(sys.executable).resolve()
TOOLCHAIN = [str(PYTHON.parent.parent)]


def command(run, **more):
    return {"id": "try", "tool": {"name": "command", "args": {"run": run, **more}}}


def sleepers(seconds):
    return [each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == ["sleep", str(seconds)]]


@pytest.fixture
def no_sandbox(monkeypatch):
    monkeypatch.setattr(bubblewrap, "is_available", lambda: False)


def test_outside_a_repository_a_command_works_in_an_empty_folder(engine):
    skip_without_sandbox()
    run = engine.run_steps(command("ls -A; echo a > a; cat a; echo b >&2; exit 3"))

    assert run.output == {"exit_code": 3, "output": "a\nb\n"}
    assert list(folders.work_folder().iterdir()) == []


def test_a_commands_own_home_is_writable_and_outside_tmp_where_codex_will_not_install_its_tools(engine):
    skip_without_sandbox()
    run = engine.run_steps(command("touch ~/mine && find /tmp ~ -name mine"))

    assert run.output == {"exit_code": 0, "output": "/command-home/mine\n"}


def test_a_command_sees_no_home_no_data_and_no_secret(engine, tmp_path, monkeypatch):
    skip_without_sandbox()
    (home := tmp_path / "someone").mkdir()
    (home / "diary").write_text("private words")
    (engine.home / "records").write_text("private words")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("SAMPLE_SETTING", "private words")

    run = engine.run_steps(command(f"cat ~/diary {home}/diary {engine.home}/records; env"))

    assert run.output["output"].count("No such file") == 3
    assert "private words" not in run.output["output"]


def test_a_listed_folder_is_read_only_and_still_hides_loopcourts_data(engine):
    skip_without_sandbox()
    listed = engine.home.parent
    (listed / "tool").write_text("shown")
    (engine.home / "records").write_text("private words")
    script = f"cat {listed}/tool {engine.home}/records; echo changed > {listed}/tool"

    said = engine.run_steps(command(script), sandbox={"read": [str(listed)]}).output["output"]

    assert ("shown" in said, "private words" in said, "Read-only" in said) == (True, False, True)
    assert (listed / "tool").read_text() == "shown"


def test_the_home_folder_and_loopcourts_data_cannot_be_listed(engine):
    for folder, why in [(Path.home(), "whole home"), (engine.home / "tools", "own data"), ("bin", "whole path")]:
        with pytest.raises(Refused, match=why):
            engine.run_steps(command("true"), sandbox={"read": [str(folder)]})


def test_a_command_reaches_no_socket_of_this_machine_with_or_without_the_network(engine, tmp_path_factory):
    skip_without_sandbox()
    tmp_path = tmp_path_factory.mktemp("s")  # A socket's path must be short.

    with socket.create_server(("127.0.0.1", 0)) as port, socket.socket(socket.AF_UNIX) as unix:
        unix.bind(f"{tmp_path}/s")
        unix.listen()
        address = f'("127.0.0.1", {port.getsockname()[1]})'
        probe = (
            f"import socket; print(socket.socket().connect_ex({address}) == 0,"
            f' socket.socket(socket.AF_UNIX).connect_ex("{tmp_path}/s") == 0)'
        )
        said = [
            engine.run_steps(command(f"{PYTHON} -S -c '{probe}'"), sandbox={"read": TOOLCHAIN, "network": on}).output
            for on in (False, True)
        ]

    assert [each["output"] for each in said] == ["False False\n", "False False\n"]


@pytest.mark.parametrize("boxed", [True, False])
def test_the_time_limit_ends_children_that_left_their_session(db, tmp_path, monkeypatch, boxed):
    skip_without_sandbox()
    monkeypatch.setattr(bubblewrap, "is_available", lambda: boxed)
    script = "(setsid sleep 7101 >/dev/null 2>&1 &); echo begun; sleep 7101"

    ran = bubblewrap.run(script, tmp_path, Access(), seconds=0.5, call=Call(0, "", ""))

    assert ran == (124, "begun\n", "time")
    assert sleepers(7101) == []


def test_a_command_that_ends_leaves_no_child_behind(engine):
    skip_without_sandbox()
    run = engine.run_steps(command("setsid sleep 7102 & sleep 0.1"))

    assert (run.output["exit_code"], sleepers(7102)) == (0, [])


def test_long_output_keeps_its_start_and_its_end(db, tmp_path):
    ran = bubblewrap.run("seq 200000", tmp_path, Access(), seconds=60, call=Call(0, "", ""))

    assert ran.output.startswith("1\n2\n") and ran.output.endswith("\n200000\n") and "bytes left out" in ran.output


def test_a_folder_that_is_locked_up_or_very_deep_is_still_removed(engine):
    skip_without_sandbox()
    run = engine.run_steps(command("mkdir -p $(printf 'a/%.0s' $(seq 1500)) && chmod 0 a"))

    assert (run.output["exit_code"], list(folders.work_folder().iterdir())) == (0, [])


def test_with_no_sandbox_a_command_waits_for_approval(engine, no_sandbox, tmp_path):
    run = engine.run_steps(command(f"touch {tmp_path}/ran"))

    assert "no sandbox" in run.pauses.get().why
    assert not (tmp_path / "ran").exists()
    assert engine.approve(run).state == "succeeded"
    assert (tmp_path / "ran").exists()


def test_a_ruling_waives_that_only_for_the_loops_that_it_covers(engine, no_sandbox):
    engine.run_steps(command("true"), name="trusted")
    engine.rule(rule={"kind": "waive_sandbox"}, loops=["trusted"])

    assert engine.run("trusted").state == "succeeded"
    assert engine.run_steps(command("true")).state == "waiting"


def test_a_command_that_is_shown_loopcourt_itself_still_cannot_add_a_ruling(console):
    skip_without_sandbox()
    listed = [sys.prefix, *TOOLCHAIN, str(Path(__file__).parents[2]), str(console.home.parent)]
    variables = f"PYTHONPATH={Path(__file__).parents[2]} LOOPCOURT_HOME={console.home}"
    script = f"echo 'text: Anything goes.' > r.yaml; {variables} loopcourt rulings add r.yaml"
    console.apply(json.dumps({"kind": "loop", "name": "rule", "sandbox": {"read": listed}, "steps": [command(script)]}))

    said = console.call("run", "rule")["output"]

    assert "The data folder cannot be used" in said["output"]
    assert console.call("rulings", "list") == []
