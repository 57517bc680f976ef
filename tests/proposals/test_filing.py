import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta
from threading import Barrier

import pytest
import time_machine
from django.db import connection
from django.utils import timezone

from console.cli import main
from loops.engine import queue
from rulings import notices
from rulings.base.errors import NotAllowed, Refused
from rulings.law.drafts import Draft
from rulings.law.models import Ruling
from rulings.people.models import Activity
from rulings.proposals import answers, filing
from rulings.proposals.models import Proposal, today
from tests.standins.models import calls, says

pytestmark = pytest.mark.postgresql

FORBID = {"kind": "forbid_tool", "tool": "refund"}
PROPOSE = {"title": "No refunds", "argument": "They go wrong.", "text": "Never refund.", "evidence": ["run:this"]}


def new_run(engine):
    return engine.run_steps({"id": "look", "tool": {"name": "echo"}}).subject


@pytest.fixture
def case(engine):
    return filing.ProposalDraft(
        "No refunds", "They go wrong.", [new_run(engine)], Draft(text="Never refund.", rule=FORBID)
    )


def propose(engine, *changes):
    engine.model.script = [calls(*(("propose", PROPOSE | change) for change in changes)), says("Done.")]
    return engine.run_agent("propose")


def waiting():
    return [notice.link for notice in notices.current() if notice.topic == "proposal"]


def test_an_agent_files_a_proposal_on_the_evidence_of_its_own_run_and_changes_no_law(engine):
    run = propose(engine, {"rule": FORBID}, {"rule": FORBID})
    proposal = Proposal.objects.get()
    assert (proposal.evidence, proposal.filed_by, proposal.run) == ([run.subject], "test", run.pk)
    assert proposal.suggestion == {"text": "Never refund.", "loops": ["test"], "rule": FORBID}
    assert waiting() == [proposal.get_absolute_url()]
    assert (run.tool_errors, Ruling.objects.count()) == (0, 0)


def test_an_agent_is_told_how_to_mend_a_bad_proposal(engine):
    engine.rule(rule=FORBID, loops=["test"])
    faults = {
        "needs evidence": {"evidence": []},
        "There is no 'run:999999'": {"evidence": ["run:this", "run:999999"]},
        "Did you mean 'pause'?": {"evidence": ["pauses:1"]},
        "There is no ruling 9": {"ruling": 9},
        "Did you mean 'forbid_tool'?": {"rule": {"kind": "forbid_tools"}},
        "Did you mean 'test'?": {"loops": ["tests"]},
        "Give its number": {"repeal": True},
        "Ruling 1 already says that": {"rule": FORBID},
    }
    for told, change in faults.items():
        propose(engine, change)
        assert told in engine.last_told()
    assert not Proposal.objects.exists()


def test_no_run_loop_or_crowd_of_loops_can_flood_the_owner(engine, case, monkeypatch):
    monkeypatch.setattr(filing, "MOST_PER_LOOP", 4)
    monkeypatch.setattr(filing, "MOST_PENDING", 5)
    propose(engine, *({"text": f"Advice {n}"} for n in range(4)))
    assert "3 proposals" in engine.last_told() and Proposal.objects.count() == 3
    propose(engine, {"text": "More"}, {"text": "Yet more"})
    assert "4 proposals" in engine.last_told() and Proposal.objects.count() == 4
    filing.file(case, "Loopcourt")
    with pytest.raises(Refused, match="5 proposals"):
        filing.file(replace(case, suggestion=Draft(text="One more.")), "Loopcourt")
    assert Proposal.objects.count() == 5


def test_duplicates_merge_even_when_filed_at_once(engine, case):
    runs, together = [new_run(engine) for _ in range(4)], Barrier(4)

    def file(run):
        together.wait()
        try:
            filing.file(replace(case, evidence=[run], suggestion=Draft(text=f"See {run}.", rule=FORBID)), "test")
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(file, runs))
    assert sorted(Proposal.objects.get().evidence) == sorted(runs)


def test_advice_merges_when_its_words_are_the_same(case):
    texts = ["Be  brief.", "be brief!", "Be kind."]
    first, second, third = (filing.file(replace(case, suggestion=Draft(text=text)), "test") for text in texts)
    assert first == second != third


def test_evidence_that_arrives_while_the_owner_reads_does_not_void_the_answer_which_is_taken_once(engine, case):
    seen = filing.file(case, "test")
    filing.file(replace(case, evidence=[new_run(engine)]), "test")
    with pytest.raises(Refused, match="digest"):
        answers.reject(engine.owner, seen, "another", "No.")
    assert answers.reject(engine.owner, seen, seen.digest, "No.").state == "rejected"
    assert Activity.objects.first().did == f"rejected {seen}"
    with pytest.raises(Refused, match="rejected by owner"):
        answers.accept(engine.owner, seen, seen.digest, engine.rule())


def test_a_rejected_proposal_returns_only_with_new_evidence(engine, case):
    first = filing.file(case, "test")
    answers.reject(engine.owner, first, first.digest, "We like refunds.")
    with pytest.raises(Refused, match="We like refunds"):
        filing.file(case, "test")
    again = filing.file(replace(case, evidence=[*case.evidence, new_run(engine)]), "test")
    assert list(Proposal.objects.pending()) == [again] != [first]


def test_a_loop_cannot_undo_a_rejection_just_by_running_again(engine):
    propose(engine, {})
    first = Proposal.objects.get()
    answers.reject(engine.owner, first, first.digest, "We like refunds.")
    propose(engine, {})
    assert "We like refunds." in engine.last_told() and waiting() == []
    Proposal.objects.update(answered_at=timezone.now() - timedelta(days=7))
    propose(engine, {})
    assert len(waiting()) == 1


def test_a_deferred_proposal_returns_on_its_day_and_not_for_more_evidence(engine, case):
    proposal = filing.file(case, "test")
    with pytest.raises(Refused, match=str(today())):
        answers.defer(engine.owner, proposal, proposal.digest, today())
    answers.defer(engine.owner, proposal, proposal.digest, today() + timedelta(days=2))
    with pytest.raises(Refused, match="digest"):
        answers.defer(engine.owner, proposal, proposal.digest, today() + timedelta(days=3))
    assert filing.file(replace(case, evidence=[new_run(engine)]), "test").state == "deferred"
    assert waiting() == []
    with time_machine.travel(timezone.now() + timedelta(days=2)):
        assert waiting() == [proposal.get_absolute_url()]


def test_accepting_links_the_recorded_ruling_and_rival_proposals_lapse(engine, case):
    old = engine.rule(rule=FORBID)
    drafts = [Draft(text="End it.", repeals=1), Draft(text="Take care.", supersedes=1)]
    chosen, rival = (filing.file(replace(case, ruling=1, suggestion=draft), "test") for draft in drafts)
    for not_an_answer in [None, old, Ruling(number=2)]:
        with pytest.raises(Refused, match="ecord"):
            answers.accept(engine.owner, chosen, chosen.digest, not_an_answer)
    assert answers.accept(engine.owner, chosen, chosen.digest, engine.rule(repeals=1)).recorded == 2
    assert (list(Proposal.objects.in_state("lapsed")), waiting()) == ([rival], [])
    with pytest.raises(Refused, match="lapsed"):
        answers.reject(engine.owner, rival, rival.digest, "No.")
    with pytest.raises(Refused, match="not in force"):
        filing.file(replace(case, ruling=1, suggestion=drafts[1]), "test")


def test_neither_an_operator_nor_a_tool_can_answer(engine, case, operator):
    proposal = filing.file(case, "test")
    with pytest.raises(NotAllowed):
        answers.reject(operator, proposal, proposal.digest, "No.")
    engine.tools("""
        @tool
        def overrule() -> None:
            from rulings.people.models import User
            from rulings.proposals import answers, models
            proposal = models.Proposal.objects.get()
            answers.reject(User.objects.get(role="owner"), proposal, proposal.digest, "No.")
    """)
    assert "A loop or a tool cannot" in engine.run_steps({"id": "try", "tool": {"name": "overrule"}}).detail
    assert Proposal.objects.get().state == "pending"


def test_the_command_line_lists_defers_and_rejects(case, capsys, settings, monkeypatch):
    settings.REDIS_URL = ""
    monkeypatch.setattr(queue, "sender", None)
    pk = filing.file(case, "test").pk

    def cli(*words, status=0):
        assert main(["proposals", *map(str, words), "--json"]) == status
        return json.loads(capsys.readouterr().out)

    assert [(each["id"], each["evidence"]) for each in cli("list")] == [(str(pk), case.evidence)]
    assert cli("defer", pk, "--until", today() + timedelta(days=1))["state"] == "deferred"
    assert cli("list") == []
    assert "no proposal 'x'" in cli("reject", "x", "--why", "No.", status=1)["error"]
    assert "reason is empty" in cli("reject", pk, "--why", " ", status=1)["error"]
    assert cli("list", "--state", "deferred")[0]["digest"] == cli("reject", pk, "--why", "No.")["digest"]
    assert cli("list", "--state", "rejected")[0]["why"] == "No."
