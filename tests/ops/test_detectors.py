from datetime import UTC, datetime, timedelta

from loops.ops import findings
from loops.ops.findings import DOLLAR, Change, Decision

NOW = datetime(2027, 3, 1, tzinfo=UTC)


def grade(seen):
    return seen and seen.severity


def hours_ago(hours):
    return NOW - timedelta(hours=hours)


def test_spend_is_weighed_against_the_median_of_enough_active_days():
    def of(last_day, *days):
        return grade(findings.spend_above_norm("a", int(last_day * DOLLAR), [int(day * DOLLAR) for day in days]))

    assert [of(spent, 2, 2, 0, 2, 900, 0, 2) for spent in (5.9, 6, 19.9, 20)] == [None, 1, 1, 3]
    assert of(500, 2, 2, 2, 2, 0, 0) is None
    assert [of(spent, *[0.01] * 5) for spent in (1, 2, 11)] == [None, 1, 3]


def test_one_slow_denied_or_edited_decision_shows_that_somebody_is_looking():
    quick = [Decision(timedelta(seconds=10), True)] * 9
    tenths = [quick[:1], [], [Decision(timedelta(seconds=11), True)], [Decision(timedelta(seconds=1), False)]]
    assert [grade(findings.hasty_approvals("a", quick + tenth)) for tenth in tenths] == [2, None, None, None]


def test_the_other_detectors_begin_at_their_thresholds():
    assert [grade(findings.repeated_attempts(1, "a", "/", n)) for n in (2, 3, 5, 6)] == [None, 1, 1, 2]
    verifiers = [(19, False), (20, False), (500, True)]
    assert [grade(findings.verifier_never_failed("a", *each)) for each in verifiers] == [None, 2, None]
    failures = [[], [Change(1, NOW, merged=False)], [Change(1, NOW, merged=False), Change(2, hours_ago(1))]]
    assert [grade(findings.verifier_contradicted("a", each)) for each in failures] == [None, 2, 3]
    merges = [Change(1, hours_ago(23)), Change(1, hours_ago(25)), Change(1, NOW, approved=True)]
    assert [grade(findings.unread_merges("a", [each], NOW)) for each in merges] == [None, 1, 2]
    floods = [[NOW] * 9, [NOW] * 10, [hours_ago(2)] * 29, [hours_ago(2)] * 30]
    assert [grade(findings.alert_flood(each, NOW)) for each in floods] == [None, 1, None, 1]
    assert [grade(findings.pauses_left("a", [hours_ago(hours)], NOW)) for hours in (23, 25)] == [None, 1]
