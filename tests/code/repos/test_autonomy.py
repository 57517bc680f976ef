from datetime import UTC, datetime, timedelta

import pytest
import time_machine
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from loops.code.repos import autonomy, items
from loops.code.repos.autonomy import MarkedReport, record_of
from loops.code.repos.gates import preview
from loops.code.repos.models import Candidate, Hold, Report
from loops.engine import runs
from rulings import notices
from rulings.law import book
from rulings.law.models import Citation, Ruling
from rulings.law.recording import record
from rulings.people.models import Activity
from rulings.proposals import answers
from rulings.proposals.models import Proposal
from tests.cli.test_commands import cli  # noqa: F401
from tests.code.repos.sample import an_item
from tests.law.tampering import tamper
from tests.law.test_new_ruling import as_filled_in
from tests.support.operating import client_of, words

START = datetime(2027, 3, 1, tzinfo=UTC)
SAID = {"repo": "calc", "item": "task:add", "priority": "high", "reason": "It subtracts.", "next_action": "Mend it."}


@pytest.fixture
def triage(engine):
    engine.apply("{kind: repo, name: calc, git: /calc, checks: [make]}")
    an_item()
    return engine.run_steps({"id": "say", "tool": {"name": "report_item", "args": SAID}}, name="triage")


@pytest.fixture
def clock():
    with time_machine.travel(timezone.now()) as clock:
        yield clock


def level(*loops, repo="calc"):
    return autonomy.level_of(loops or ("triage",), repo).number


def promote(engine, to, loops=("triage",), **more):
    return engine.rule(rule={"kind": "autonomy", "level": to, **more}, loops=loops)


def mark_new_reports(engine, run, right, wrong=0):
    for verdict in [True] * right + [False] * wrong:
        report = items.file_report(an_item(f"issue:{Report.objects.count()}"), run, "low", "Why.", "What.")
        items.mark_report(engine.owner, report, verdict)


def held():
    return [notice for notice in notices.current() if notice.topic == "autonomy"]


def test_only_a_ruling_on_the_root_loop_and_that_repository_promotes(engine, triage, cli, tmp_path):  # noqa: F811
    assert level() == 1
    (tmp_path / "r.yaml").write_text("{text: Go., loops: [triage], rule: {kind: autonomy, level: L2, repo: calc}}")
    cli("rulings", "add", tmp_path / "r.yaml")
    assert [level(), level("triage", "repair"), level("other", "triage"), level(repo="other")] == [2, 2, 1, 1]


@pytest.mark.postgresql
def test_an_accurate_week_files_a_proposal_that_promotes_by_one_level(engine, triage, clock):
    for to in (2, 3):
        mark_new_reports(engine, triage, 9, 1)
        assert not Proposal.objects.open()
        clock.shift(timedelta(days=7))
        engine.run("triage")
        proposal = Proposal.objects.open().get()
        assert level() == to - 1 and "is marked wrong" in words(
            client_of(engine.owner).get(f"/proposals/{proposal.pk}/")
        )
        answers.accept(engine.owner, proposal, proposal.digest, record(engine.owner, [proposal.draft])[0])
        assert level() == to
        engine.run("triage")
    assert Proposal.objects.count() == 2


def test_a_loop_that_was_ruled_down_can_earn_its_way_back_and_a_rejection_stands(engine, triage, clock):
    promote(engine, 2, repo="calc"), promote(engine, 1, loops=[])
    mark_new_reports(engine, triage, 9)
    assert Citation.objects.filter(ruling=2).count() == 9
    clock.shift(timedelta(days=8))
    mark_new_reports(engine, triage, 1)
    proposal = Proposal.objects.get()
    assert proposal.draft.rule.level == 2 and not proposal.draft.supersedes
    answers.reject(engine.owner, proposal, proposal.digest, "Not yet.")
    mark_new_reports(engine, triage, 1)
    assert not Proposal.objects.open() and "was rejected" in words(client_of(engine.owner).get("/loops/triage/"))


@pytest.mark.postgresql
def test_an_s3_halt_holds_it_at_l1_past_a_resume_until_the_owner_rules_again(engine, triage):
    promote(engine, 3, loops=[])
    ban = engine.rule(rule={"kind": "forbid_tool", "tool": "*"})
    halted = engine.run("triage")
    engine.run_steps({"id": "say", "tool": {"name": "echo"}}, name="unrelated")
    runs.acknowledge(engine.owner, [halted.pk])
    engine.rule(repeals=ban.number)
    assert engine.resume(halted).state == "succeeded" and level() == 1 and level("other") == 3
    (notice,) = held()
    assert notice.alert and (notice.key, notice.link) == ("autonomy:triage", "/loops/triage/#autonomy")
    client = client_of(engine.owner)
    assert f"Run {halted.pk} had an S3 halt" in words(client.get("/loops/triage/"))
    offered = as_filled_in(client, "/rulings/new/?kind=autonomy&repo=calc&loop=triage")
    assert (offered["autonomy-repo"], offered["loops"]) == ("calc", ["triage"])
    promote(engine, 2, repo="calc")
    assert level() == 2 and not held()


def test_a_called_loops_halt_holds_its_caller_even_one_that_never_reported(engine, triage):
    promote(engine, 2, loops=["sweeper"])
    engine.rule(rule={"kind": "forbid_tool", "tool": "*"})
    engine.run_steps({"id": "ask", "call": {"loop": "triage"}, "on_error": "continue"}, name="sweeper")
    (notice,) = held()
    assert level("sweeper") == 1 and "Held at L1" in words(client_of(engine.owner).get(notice.link))


@pytest.mark.postgresql
def test_a_lesser_halt_costs_no_autonomy_and_unverified_case_law_costs_all(engine, triage):
    promote(engine, 3)
    engine.rule()
    assert runs.stop(engine.owner, runs.start(engine.owner, "triage")).state == "halted" and level() == 3
    tamper(f"UPDATE {Ruling._meta.db_table} SET text = 'Else.' WHERE number = 2")
    assert book.read().fault and level() == 1
    assert preview(Candidate(item=an_item("task:b"), changes=[]), ("triage",)).forbidden


@pytest.mark.postgresql
def test_a_mark_counts_once_can_be_changed_and_takes_an_operator(triage, operator, viewer):
    report, client = Report.objects.get(), client_of(operator)
    address = f"/reports/{report.pk}/mark/"
    assert client_of(viewer).post(address, {"mark": "right"}).status_code == 403
    for verdict in ["right", "right", "maybe", "wrong"]:
        answer = client.post(address, {"mark": verdict}, headers={"HX-Request": "true"})
    assert b'value="wrong" aria-pressed="true"' in answer.content
    assert sorted(
        each.did.split()[-1] for each in Activity.objects.filter(who=operator.username, subject="repo:calc")
    ) == ["right", "wrong"]
    assert items.file_report(report.item, triage, "low", "Reworded.", "Nothing.").reason == "It subtracts."


@given(st.lists(st.tuples(st.sampled_from([1, 2, 3, "halt"]), st.sampled_from([None, "calc", "other"])), max_size=8))
def test_the_level_is_the_last_one_ruled_since_the_last_halt(events):
    rulings, hold, expected = [], None, 1
    for number, (event, repo) in enumerate(events, 1):
        at = START + timedelta(hours=number)
        if event == "halt":
            hold, expected = Hold(run=number, reason="ruling", at=at), 1
        else:
            rule = {"kind": "autonomy", "level": event, "repo": repo}
            rulings.append(Ruling(number=number, rule=rule, recorded_at=at, effective=at.date(), time_zone="UTC"))
            expected = expected if repo == "other" else event
        assert autonomy.level_under(rulings, "triage", "calc", hold).number == expected


@given(st.integers(0, 30), st.integers(0, 4), st.integers(0, 24 * 14))
def test_a_proposal_takes_a_week_ten_marks_and_nine_in_ten_right(right, wrong, hours):
    marks = [MarkedReport(n, START, n < right) for n in range(right + wrong)]
    earned = record_of(marks, START + timedelta(hours=hours)).earns_a_proposal
    assert earned is (hours >= 24 * 7 and right + wrong >= 10 and right >= 9 * wrong)


def test_an_old_bad_spell_is_lived_down_but_not_by_one_good_day():
    bad = [MarkedReport(0, START, False)] * 5
    week = [MarkedReport(0, START + timedelta(days=10 - n / 1.5), True) for n in range(12)]
    assert record_of([*week, *bad], week[0].at).earns_a_proposal
    assert not record_of([week[0]] * 12 + bad, week[0].at).earns_a_proposal
