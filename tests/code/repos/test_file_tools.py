import pytest

from loops.code.repos.file_tools import LARGEST_FILE
from loops.code.repos.models import Candidate
from loops.sandbox import folders
from tests.code.repos.sample import an_item
from tests.standins.models import calls, says

TOOLS = ["list_files", "read_file", "search_files", "write_file", "edit_file", "delete_file", "command"]


@pytest.fixture
def work(engine, repository):
    """An agent makes these calls in turn. Gives the run, and what each call gave."""

    def work(*wanted):
        engine.apply(repository.definition())
        an_item()
        engine.model.script = [*(calls(each) for each in wanted), says("Done.")]
        agent = {"id": "agent", "agent": {"prompt": "Go.", "tools": TOOLS}}
        run = engine.run_steps({"id": "work", "working_copy": {"repo": "calc", "item": "task:add", "steps": [agent]}})
        return run, [entry.body.result for entry in run.entries.filter(kind="tool")]

    return work


def test_an_agent_finds_reads_and_changes_files(work, repository):
    repository.commit({"dos.txt": "a\r\nb\r\n"})

    run, gave = work(
        ("search_files", {"text": "ECHO $(("}),
        ("edit_file", {"path": "calc.sh", "old": " - ", "new": " + "}),
        ("edit_file", {"path": "dos.txt", "old": "a\nb", "new": "a\nc"}),
        ("write_file", {"path": "docs/é.md", "text": "new\n"}),
        ("delete_file", {"path": "tests/test_calc.sh"}),
        ("list_files", {}),
        ("read_file", {"path": "/working-copy/dos.txt", "from_line": 2}),
    )

    assert gave[0]["matches"] == ["calc.sh:1: add() { echo $(($1 - $2)); }"]
    assert gave[5:] == [{"files": [".gitignore", "calc.sh", "docs/é.md", "dos.txt"], "left_out": 0}, "c\r\n"]
    assert run.output["files"] == ["calc.sh", "docs/é.md", "dos.txt", "tests/test_calc.sh"]


@pytest.mark.parametrize(("tool", "more"), [("read_file", {}), ("write_file", {"text": "changed"})])
def test_no_path_leads_out_of_the_copy(engine, repository, tmp_path, tool, more):
    (outside := tmp_path / "diary").write_text("private words")
    engine.apply(repository.definition())
    an_item()
    paths = [str(outside), "../index", "link", "door/diary", "pipe", ".git/config", "tests/.GIT/config", "tests"]
    plant = f"ln -s {outside} link; ln -s {tmp_path} door; mkfifo pipe"
    tries = [*((tool, {"path": path, **more}) for path in paths), ("search_files", {"text": "private"})]
    engine.model.script = [calls(("command", {"run": plant})), calls(*tries), says("Done.")]
    agent = {"id": "agent", "agent": {"prompt": "Go.", "tools": TOOLS}}

    run = engine.run_steps({"id": "work", "working_copy": {"repo": "calc", "item": "task:add", "steps": [agent]}})

    assert [entry.state for entry in run.entries.filter(name=tool)] == ["error"] * len(paths)
    assert run.entries.get(name="search_files").body.result["matches"] == []
    assert outside.read_text() == "private words"


@pytest.mark.postgresql
def test_large_binary_and_ambiguous_cases_say_what_to_do(work, repository):
    repository.commit({"huge": "x" * (LARGEST_FILE + 1), "binary": "a\0b", "long": "123456789\n" * 5000})

    _, gave = work(
        ("read_file", {"path": "huge"}),
        ("read_file", {"path": "long"}),
        ("read_file", {"path": "binary"}),
        ("read_file", {"path": "long", "from_line": 5000}),
        ("edit_file", {"path": "long", "old": "123", "new": ""}),
    )

    assert "over 1,000,000 bytes" in gave[0] and "not UTF-8" in gave[2] and "5000 times" in gave[4]
    *_, last_line, hint = gave[1].splitlines()
    assert last_line == "123456789" and "from_line 4001" in hint
    assert gave[3] == "123456789\n"


def test_outside_a_working_copy_there_are_no_files(engine):
    run = engine.run_steps({"id": "read", "tool": {"name": "read_file", "args": {"path": "a"}}})

    assert "no working copy" in run.detail


def test_a_copy_is_gone_during_an_approval_and_rebuilt_after_it(engine, repository):
    engine.apply(repository.definition("setup: mkdir built && echo ready > built/it"))
    an_item()
    engine.rule(rule={"kind": "require_approval", "tool": "command"})
    steps = [
        {"id": "a", "tool": {"name": "write_file", "args": {"path": "note", "text": "kept\n"}}},
        {"id": "b", "tool": {"name": "command", "args": {"run": "cat note built/it"}}},
    ]

    run = engine.run_steps({"id": "work", "working_copy": {"repo": "calc", "item": "task:add", "steps": steps}})

    assert (run.state, list(folders.work_folder().iterdir())) == ("waiting", [])
    assert engine.approve(run).output["said"]["output"] == "kept\nready\n"
    assert Candidate.objects.get().item.attempts == 1
