"""Each detector at its thresholds. `test_health.py` follows findings from the records to the pages."""

from datetime import timedelta

import pytest
from django.utils import timezone

from loops.alerts.models import Alert
from loops.budgets.models import Spend
from loops.code.github.models import Verdict
from loops.code.repos.models import Candidate, Item
from loops.engine.models import Pause
from loops.ops import findings
from loops.ops.findings import DAY, DOLLAR, HOUR
from tests.support.operating import paused_run

NOW = timezone.now()


def grades(detector):
    return [seen.severity for seen in detector(NOW)]


@pytest.fixture
def run(engine):
    return paused_run(engine)


@pytest.fixture
def add_candidate(engine, run):
    engine.apply("{kind: repo, name: shop, git: /srv/shop, checks: [make test]}")
    item = Item.objects.create(repo="shop", key="issue:1", kind="issue")

    def add(exit_code=0, **fields):
        return Candidate.objects.create(item=item, run=run, changes=[], checks=[{"exit_code": exit_code}], **fields)

    return add


def test_spend_is_weighed_against_the_median_of_enough_active_days(db):
    def of(*dollars_by_day):
        Spend.objects.all().delete()
        for days_ago, dollars in enumerate(dollars_by_day):
            Spend.objects.create(quarter=NOW - days_ago * DAY, lineage="a", usd=int(dollars * DOLLAR))
        return grades(findings.high_spend)

    assert [of(spent, 2, 2, 0, 2, 900, 0, 2) for spent in (5.9, 6, 19.9, 20)] == [[], [1], [1], [3]]
    assert of(500, 2, 2, 2, 2, 0, 0) == []
    assert [of(spent, *[0.01] * 5) for spent in (1, 2, 11)] == [[], [1], [3]]


def test_one_slow_denied_or_edited_decision_shows_that_somebody_is_looking(run):
    def decide(seconds=10, outcome="approved", **more):
        times = {"opened_at": NOW - timedelta(seconds=seconds), "decided_at": NOW}
        asked = {"run": run, "entry": run.entries.last(), "kind": "approval", "args": {}}
        return Pause.objects.create(outcome=outcome, decided_by="quick", **asked, **times, **more)

    for _ in range(9):
        decide()
    assert grades(findings.hasty_approvals) == []
    for tenth, expected in [({}, [2]), ({"seconds": 11}, []), ({"outcome": "denied"}, []), ({"edited_args": {}}, [])]:
        pause = decide(**tenth)
        assert grades(findings.hasty_approvals) == expected
        pause.delete()


def test_attempts_count_from_three_and_are_graver_from_six(db):
    for attempts in (2, 3, 5, 6):
        Item.objects.create(repo="shop", key=f"issue:{attempts}", kind="issue", attempts=attempts)
    assert sorted(grades(findings.repeated_attempts)) == [1, 1, 2]


def test_a_verifier_is_lenient_from_twenty_passes_until_it_fails_one(add_candidate):
    for _ in range(19):
        add_candidate(state="merged", closed_at=NOW)
    assert grades(findings.lenient_verifiers) == []
    add_candidate(state="merged", closed_at=NOW)
    assert grades(findings.lenient_verifiers) == [2]
    add_candidate(exit_code=1)
    assert grades(findings.lenient_verifiers) == []


def test_a_failure_in_ci_is_graver_if_the_candidate_was_merged(add_candidate):
    assert grades(findings.contradicted_verifiers) == []
    Verdict.objects.create(candidate=add_candidate(), key="a", passed=False, at=NOW)
    assert grades(findings.contradicted_verifiers) == [2]
    merged = add_candidate(state="merged", closed_at=NOW)
    Verdict.objects.create(candidate=merged, key="b", passed=False, at=NOW - HOUR)
    [seen] = findings.contradicted_verifiers(NOW)
    assert (seen.severity, seen.link) == (3, f"/candidates/{merged.pk}/")


def test_an_unread_merge_gets_a_day_unless_somebody_approved_it(add_candidate):
    for hours, approver, expected in [(23, "", []), (25, "", [1]), (0, "quick", [2])]:
        add_candidate(state="merged", closed_at=NOW - hours * HOUR, approved_by=approver)
        assert grades(findings.unread_merges) == expected


@pytest.mark.parametrize(("alerts", "hours", "expected"), [(9, 0, []), (10, 0, [1]), (29, 2, []), (30, 2, [1])])
def test_a_flood_is_ten_alerts_in_an_hour_or_thirty_in_a_day(db, alerts, hours, expected):
    Alert.objects.bulk_create(Alert(at=NOW - hours * HOUR, urgent=False, lines=[]) for _ in range(alerts))
    assert grades(findings.alert_flood) == expected


def test_a_pause_is_neglected_after_a_day(run):
    for hours, expected in [(23, []), (25, [1])]:
        run.pauses.update(opened_at=NOW - hours * HOUR)
        assert grades(findings.neglected_pauses) == expected
