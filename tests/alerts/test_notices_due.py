from datetime import UTC, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from loops.alerts import alerting
from loops.alerts.alerting import MOST_IN_A_WINDOW, WINDOW
from loops.alerts.models import Alert, Mention
from rulings.notices import AlertStage, Notice, Severity

START = datetime(2027, 3, 1, tzinfo=UTC)


def notice(number, severity=Severity.ATTENTION, sentence="refunds has a question", **more):
    return Notice(
        f"pause:{number}", severity, sentence, f"/approvals/{number}/", START, **{"alert": AlertStage(), **more}
    )


def mention(notice, at):
    return Mention(key=notice.key, stage=notice.alert.name, words=alerting.headline(notice), at=at)


@given(st.lists(st.tuples(st.integers(0, 400), st.sampled_from(Severity), st.integers(0, 9), st.booleans())))
def test_whatever_happens_each_notice_is_told_once_within_the_rate_and_only_s3_in_quiet_hours(happenings):
    current, said, sent, now = [], [], [], START

    def tick(quiet):
        if due := alerting.notices_due(current, said, sent, now, quiet=quiet):
            assert not quiet or {each.severity for each in due} == {Severity.S3}
            said.extend(mention(each, now) for each in due)
            sent.append(Alert(at=now, urgent=due[0].severity == Severity.S3))

    for number, (seconds, severity, loop, quiet) in enumerate(happenings):
        now += timedelta(seconds=seconds)
        current.append(notice(number, severity, f"Loop {loop}"))
        tick(quiet)
    now += WINDOW
    tick(False)
    assert sorted(each.key for each in said) == sorted(each.key for each in current)
    for first in sent:
        alike = [each for each in sent if each.urgent == first.urgent and first.at <= each.at < first.at + WINDOW]
        assert len(alike) <= MOST_IN_A_WINDOW


def test_a_flood_of_lesser_alerts_does_not_hold_an_s3():
    harmful, sent = notice(1, Severity.S3), [Alert(at=START, urgent=False)] * MOST_IN_A_WINDOW
    assert alerting.notices_due([notice(2), harmful], [], sent, START, quiet=False) == [harmful]


def test_repeats_gather_and_go_as_one_line():
    first, *repeats = map(notice, range(4))
    said = [mention(first, START)]
    assert alerting.notices_due([first, *repeats], said, [], START + WINDOW / 2, quiet=False) == []
    due = alerting.notices_due([first, *repeats], said, [], START + WINDOW, quiet=False)
    [line] = alerting.fold_into_lines(due)
    assert line["text"].startswith(first.sentence) and "3 times" in line["text"] and line["link"] == "/approvals/1/"


def test_an_alert_is_short_whatever_it_tells_of():
    lines = alerting.fold_into_lines([notice(number, sentence=f"{number}\nBcc: {'x' * 999}") for number in range(500)])
    assert len(lines) == 10 and "491 more" in lines[-1]["text"]
    assert lines[0]["text"] == f"0 Bcc: {'x' * 192}…"
