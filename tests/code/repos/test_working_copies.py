import pytest

from loops.code.repos.models import Candidate
from loops.code.repos.spec import RepoSpec
from loops.code.repos.working_copies import WorkingCopy
from loops.engine import runs, statistics, store
from loops.engine.loop_spec import LoopSpec
from loops.engine.rehearsals import Script
from loops.sandbox import folders
from loops.tools import Call, ToolError
from tests.code.repos.sample import FIX, an_item


def in_a_copy(*commands):
    steps = [{"id": f"c{n}", "tool": {"name": "command", "args": {"run": run}}} for n, run in enumerate(commands)]
    return {"id": "work", "working_copy": {"repo": "calc", "item": "task:add", "steps": steps}}


def test_what_commands_change_is_frozen_as_a_candidate_and_the_copy_is_gone(engine, repository):
    engine.apply(repository.definition("setup: mkdir built && echo ready > built/it"))
    item = an_item()

    run = engine.run_steps(in_a_copy(FIX, "cat built/it; git status --short; sh tests/test_calc.sh"))

    assert run.output, run.detail
    assert run.output["said"] == {"exit_code": 0, "output": "ready\n M calc.sh\n"}
    assert run.output["files"] == ["calc.sh"]
    assert Candidate.objects.get().base == repository.git("rev-parse", "HEAD")
    assert repository.git("status", "--short") == ""
    item.refresh_from_db()
    assert (item.held_by, item.attempts, list(folders.work_folder().iterdir())) == (None, 1, [])


def test_what_the_setup_leaves_is_no_part_of_a_candidate(engine, repository):
    engine.apply(repository.definition("setup: mkdir calc.egg-info && touch calc.egg-info/a 'tests/[x] *'"))
    an_item()

    run = engine.run_steps(in_a_copy(f"{FIX}; touch 'tests/x y'; ls calc.egg-info"))

    assert (run.output["said"]["output"], run.output["files"]) == ("a\n", ["calc.sh", "tests/x y"])


def test_what_a_command_wrote_is_thrown_away_if_it_passed_the_disk_limit(engine, repository):
    engine.apply(repository.definition("sandbox: {disk_mb: 2}"))
    an_item()

    run = engine.run_steps(in_a_copy(FIX, "head -c 3000000 /dev/zero > large", "git status --short"))

    assert (run.output["said"], run.output["files"]) == ({"exit_code": 0, "output": " M calc.sh\n"}, ["calc.sh"])


def test_a_cache_that_has_outgrown_the_disk_limit_fails_only_one_setup(engine, repository):
    setup = "setup: head -c 2000000 /dev/zero >> $XDG_CACHE_HOME/grows"
    engine.apply(repository.definition(f"{setup}\nsandbox: {{disk_mb: 3}}"))
    copy = WorkingCopy(store.named(RepoSpec, "calc"), "main", repository.git("rev-parse", "HEAD"), b"")

    def set_up():
        with copy, copy.using(Call(0, "", ""), to_run=True) as place:
            return (place.folder / "calc.sh").exists()

    assert set_up()
    with pytest.raises(ToolError, match="3 MB of disk"):
        set_up()
    assert set_up()


def test_the_graph_shows_the_steps_taken_in_a_copy_and_a_rehearsal_touches_no_item(engine, repository):
    engine.apply(repository.definition())
    item = an_item()
    run = engine.run_steps(in_a_copy(FIX))

    script = Script.model_validate({"fixtures": [{"tool": "command", "result": "Done."}]})
    rehearsal = engine.settle(runs.rehearse(run.version, {}, script, started_by="test"))

    assert statistics.by_node(store.read(LoopSpec, run.version).steps, [run])["work/c0"].runs == {run.pk}
    item.refresh_from_db()
    assert (rehearsal.tool_calls, item.attempts, item.candidates.get().state) == (1, 1, "open")


def test_settings_planted_in_a_copy_never_run_outside_the_sandbox(engine, repository, tmp_path):
    engine.apply(repository.definition())
    an_item()
    plant = (
        f"git config core.fsmonitor 'touch {tmp_path}/escaped'; git config filter.x.clean 'touch {tmp_path}/escaped'"
    )
    nest = "git init -q inner; cd inner; git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m a"

    run = engine.run_steps(in_a_copy(f"{plant}; echo '* filter=x' > .gitattributes; {nest}; {plant}", FIX))

    assert run.output["files"] == [".gitattributes", "calc.sh"]
    assert not (tmp_path / "escaped").exists()
