import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import time_machine
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.utils import timezone

from loops.code.ledger import editing, markdown, report, steps
from loops.code.ledger.board import Board, LedgerEntry
from loops.code.ledger.graph import Link
from loops.code.ledger.models import Edge, Evidence, Job, Node
from loops.code.ledger.steps import OUT_OF_TRIES
from loops.engine import runs
from rulings import notices
from rulings.base.errors import NotAllowed, Refused
from tests.code.repos.sample import Repository, an_item
from tests.standins.models import calls, says
from tests.support.operating import client_of

PLAN = """# Plan\r
\r
| ID | Goal | Blocked by | Verifies | Status |\r
| :-- | --- | --- | --- | --: |\r
| release | Release | parity |  | a \\| b<br>c |\r
| parity | Parity proof | staging |  | done |\r
| staging | Staging prerequisite |  |  |  |\r
| up | Staging answers |  | staging |  |\r
| same | Totals match |  | parity |  |\r
\r
Last words."""
LOOPS = """
{kind: loop, name: worker, steps: [{id: work, agent: {prompt: "{{ input.title }}",
  tools: [add_goal, note_goal, link_goals, read_ledger, echo, ask_user]}}]}
---
{kind: loop, name: probe, steps: [{id: look, tool: {name: echo, args: {value: "{{ input.code }}"}}}]}
---
{kind: loop, name: nodder, steps: [{id: nod, generate: {prompt: "Is it done?"}}]}
"""


def states():
    return {row.node.key: row.state for row in Board().goals}


def goal(engine, **check):
    engine.apply(LOOPS)
    editing.add(engine.owner, "ship", "Ship {{ it }}", loop="worker")
    editing.add(engine.owner, "proof", "It works", verifies="ship", **check)


def work(engine, *script):
    engine.model.script += script
    return engine.settle(steps.start_next_goal(engine.owner))


@pytest.mark.postgresql
def test_when_a_detour_ends_the_page_shows_the_way_back(owner, viewer):
    client = client_of(owner)
    page = client.post("/ledger/import/", {"file": SimpleUploadedFile("plan.md", PLAN.encode())}, follow=True).text
    assert "stay open: parity" in page
    assert "The way back" not in page
    assert states() == {"release": "blocked", "parity": "blocked", "staging": "ready"}
    with pytest.raises(Refused, match="too early"):
        editing.attest(owner, "same", "They match.")
    address = Node.objects.get(key="up").get_absolute_url()
    assert client_of(viewer).post(address, {"words": "Seen."}).status_code == 403
    client.post(address, {"words": "<b>Seen</b>"})
    way = client.get("/ledger/").text.partition("The way back")[2].partition("</section>")[0]
    assert way.index("Staging prerequisite") < way.index("Parity proof") < way.index("Go on") < way.index("Release")
    assert "&lt;b&gt;Seen" in client.get(address).text
    client.post(f"{address}withdraw/")
    assert states()["parity"] == "blocked"


@pytest.mark.postgresql
def test_the_forms_add_edit_link_and_remove(owner):
    client = client_of(owner)
    first = client.post("/ledger/add/", {"key": "a", "title": "A", "done_when": "Seen"}).url
    second = client.post("/ledger/add/?blocks=a", {"key": "b", "title": "B"}).url
    client.post(f"{first}edit/", {"title": "Another"})
    edge = {"source": "a", "kind": "blocks", "target": "b"}
    assert "makes a cycle" in client.post("/ledger/link/", edge, follow=True).text
    assert (Board()["a"].node.title, states()) == ("Another", {"a": "blocked", "b": "ready"})
    client.post(f"{second}remove/")
    assert states() == {"a": "ready"}


@pytest.mark.postgresql
def test_an_export_gives_the_file_back_and_what_was_added_since(owner):
    markdown.import_table(owner, PLAN.encode())
    assert markdown.export_table() == PLAN
    editing.add(owner, "docs", "Docs", notes=" x|\ny")
    editing.link(owner, Link("docs", "requires", "up"))
    text, before = markdown.export_table(), [LedgerEntry.of(row) for row in Board().rows.values()]
    Node.objects.all().delete()
    markdown.import_table(owner, text.encode())
    assert [LedgerEntry.of(row) for row in Board().rows.values()] == before


@pytest.mark.parametrize(
    ("row", "why"),
    [("staging | S | release", "cycle"), ("new | N | nowhere", "not in the ledger"), ("a b | N |", "Line 4")],
)
def test_a_bad_table_changes_nothing(owner, row, why):
    markdown.import_table(owner, PLAN.encode())
    with pytest.raises(Refused, match=why):
        markdown.import_table(owner, f"ID | Title | Blocked by\n-|-|-\nfine | Fine |\n{row}".encode())
    assert markdown.export_table() == PLAN


def test_leaving_out_the_last_open_check_does_not_close_a_goal(owner):
    markdown.import_table(owner, PLAN.encode())
    editing.add(owner, "fast", "Fast", verifies="staging")
    editing.attest(owner, "up", "Seen.")
    with pytest.raises(Refused, match="no new evidence"):
        markdown.import_table(owner, b"ID | Title | Verifies\n-|-|-\nfast | Fast | -")
    with pytest.raises(Refused, match="no new evidence"):
        editing.remove(owner, "fast")
    assert states()["staging"] == "ready"


@pytest.mark.postgresql
def test_racing_writers_cannot_make_a_cycle(transactional_db, owner):
    for key in "abcd":
        editing.add(owner, key, key)
    together = threading.Barrier(4)

    def write(pair):
        together.wait()
        try:
            return editing.link(owner, Link(pair[0], "blocks", pair[1]))
        except Refused:
            return "refused"
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(write, ["ab", "bc", "cd", "da"])).count("refused") == 1
    assert Edge.objects.count() == 3


@pytest.mark.postgresql
def test_three_jobs_that_fail_their_check_go_to_a_person_and_code_then_closes_the_goal(engine):
    goal(engine, loop="probe", input='{"code": 1}', expect="output == 0")
    assert [work(engine, says("Done!")).output["state"] for _ in range(3)] == ["ready", "ready", "waiting"]
    assert "Ship {{ it }}" in engine.last_told()
    assert work(engine).output is None
    assert [notice.detail for notice in report.goals_handed_back()] == [OUT_OF_TRIES]
    assert (report.summarize().totals["restarts"], report.summarize().totals["repairs"]) == (2, 3)
    editing.edit(engine.owner, "proof", input='{"code": 0}')
    assert engine.settle(steps.start_check(engine.owner, "proof")).output["passed"]
    assert (states(), list(report.goals_handed_back())) == ({"ship": "done"}, [])


def test_a_models_word_is_not_evidence(engine):
    goal(engine, loop="nodder", expect="output == 'yes'")
    run = work(engine, says("Done!"), says("yes"))
    assert run.output["state"] == "ready"
    assert "not evidence" in client_of(engine.owner).get(run.get_absolute_url()).text
    with pytest.raises(NotAllowed):
        editing.attest(run, "proof", "Trust me.")


def test_a_coding_clis_word_is_not_evidence_and_its_tokens_are_the_jobs(engine, tmp_path):
    used = json.dumps({"usage": {"input_tokens": 900, "output_tokens": 100}})
    engine.apply(Repository(tmp_path / "calc").definition(f"worker: {json.dumps({'command': f'echo {used!r}'})}"))
    an_item()
    engine.apply("""{kind: loop, name: cli, steps: [{id: work, working_copy: {repo: calc, item: "task:add",
      steps: [{id: ask, tool: {name: coding_cli, args: {prompt: "Is it done?"}}}]}}]}""")
    engine.apply("{kind: loop, name: caller, steps: [{id: ask, call: {loop: cli}}]}")
    goal(engine, loop="caller", expect="output.said.exit_code == 0")
    editing.edit(engine.owner, "ship", loop="caller")
    assert work(engine).output["state"] == "ready"
    evidence = Evidence.objects.get()
    assert not evidence.passed and "model" in evidence.words
    assert report.summarize().totals["tokens"] == 1000


@pytest.mark.postgresql
def test_two_runs_never_work_on_one_goal(engine):
    goal(engine)
    first = work(engine, calls(("ask_user", {"question": "Which?"})))
    assert (first.state, states(), work(engine).output) == ("waiting", {"ship": "working"}, None)
    runs.stop(engine.owner, first)
    second = work(engine, calls(("ask_user", {"question": "Which?"})))
    first = engine.resume(first)
    assert first.state == "failed" and f"Run {second.pk} " in first.detail
    assert [job.root_id for job in Job.objects.holding()] == [second.pk]
    assert report.summarize().totals["interventions"] == 1


@pytest.mark.postgresql
def test_upkeep_counts_turns_that_only_touch_the_ledger_and_warns_the_second_time(engine):
    goal(engine)
    detour = ("add_goal", {"key": "staging", "title": "Staging", "done_when": "It answers", "blocks": "ship"})
    mixed = calls(("read_ledger", {}), ("echo", {}), usage=(290, 10))
    run = work(engine, calls(detour, usage=(190, 10)), mixed, says("Blocked.", usage=(490, 10)))
    assert (run.output["blocked_by"], report.summarize().upkeep) == (["staging"], 0.2)
    assert not list(report.high_upkeep())
    editing.attest(engine.owner, "staging.check", "Seen.")
    run = work(engine, calls(("note_goal", {"key": "ship", "text": "All done."})), says("Done."))
    assert run.output["state"] == "waiting"
    assert "ledger:upkeep" in [notice.key for notice in notices.current()]
    client = client_of(engine.owner)
    assert "in 2 jobs" in client.get("/ledger/report/").text
    assert "in 2 jobs" not in client.post("/ledger/report/", follow=True).text


@pytest.mark.postgresql
def test_what_could_move_and_has_not_for_a_week_is_stale(owner):
    markdown.import_table(owner, PLAN.encode())
    assert report.summarize().stale == []
    with time_machine.travel(timezone.now() + timedelta(days=8)):
        assert [row.node.key for row in report.summarize().stale] == ["staging"]
        editing.attest(owner, "up", "Seen.")
        assert report.summarize().stale == []
