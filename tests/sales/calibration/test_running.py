"""Calibration from the schedule, the command line and the ruling form."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from django.db import connection

from loops.engine import worker
from loops.engine.models import Run
from loops.sales.calibration import cycle, decisions, parameters
from loops.sales.calibration.models import Calibration, Week
from loops.schedules.slots import fire_due
from rulings.base.errors import Refused
from rulings.law import book
from rulings.law.models import Ruling
from rulings.workspace.models import Workspace
from tests.cli.test_commands import cli  # noqa: F401
from tests.law.tampering import tamper
from tests.law.test_new_ruling import NEW, signed
from tests.sales.calibration.judging import IDLE, WON, good_and_poor, judge, pending, rule
from tests.support.operating import client_of

RULES = [
    ("bounds", {"parameter": "venue:poor", "floor": 0.5}, "The weight of the venue poor stays at or above 0.5."),
    ("freeze", {"parameter": "venue:*"}, "Every weight named like venue:* stays as it is."),
    ("verdict_worth", {"status": "closed-lost", "worth": 0}, "A verdict of closed-lost is worth 0."),
    (
        "calibration_mode",
        {"mode": "automatic"},
        "Changes of weights, and their reversals, are applied without waiting for a person.",
    ),
]


def test_on_sunday_the_damper_runs_at_half_past_eleven_and_the_driver_at_noon_in_the_consoles_zone(engine, clock):
    Workspace.objects.update_or_create(id=1, defaults={"time_zone": "Pacific/Auckland"})
    good_and_poor(engine.owner)
    eleven = datetime(2026, 6, 13, 23, tzinfo=UTC)  # On Sunday the 14th, there.
    ran = []
    for minutes in [29, 30, 59, 60]:
        clock.move_to(now := eleven + timedelta(minutes=minutes))
        fire_due(now)
        worker.work_until_idle()
        ours = Run.objects.filter(loop__name__contains="calibrat", state="succeeded").order_by("id")
        ran.append((list(ours.values_list("loop__name", flat=True)), Calibration.objects.count()))
    damper = "review-calibrations"
    assert ran == [([], 0), ([damper], 0), ([damper], 0), ([damper, "calibrate"], 2)]
    assert str(Week.objects.get().sunday) == "2026-06-14"


@pytest.mark.postgresql
def test_racing_runs_move_each_weight_once(transactional_db, owner):
    judge(owner, "good", WON, 10)
    judge(owner, "poor", IDLE, 10)
    together = threading.Barrier(2, timeout=30)

    def run(_):
        together.wait()
        try:
            return len(cycle.damp_and_drive().changes)
        finally:
            connection.close()

    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(run, range(2))) == [0, 2]
        rule(owner, "calibration_mode", mode="automatic")
        assert sorted(pool.map(run, range(2))) == [0, 2]
    assert (Calibration.objects.count(), parameters.weights()) == (2, {"venue:good": 1.2, "venue:poor": 0.8})


@pytest.mark.postgresql
def test_no_weight_moves_under_case_law_that_was_tampered_with(engine):
    good_and_poor(engine.owner)
    cycle.damp_and_drive()
    rule(engine.owner, "freeze", parameter="venue:good")
    cut, forged = pending("venue:poor"), json.dumps({"kind": "calibration_mode", "mode": "automatic"})
    tamper(f"UPDATE law_ruling SET rule = '{forged}'")
    book.read()
    for attempt in [cycle.damp_and_drive, lambda: decisions.apply(engine.owner, cut, cut.digest)]:
        with pytest.raises(Refused, match="fails verification"):
            attempt()
    assert parameters.weights() == {}


@pytest.mark.postgresql
def test_the_commands_report_apply_dismiss_and_revert(owner, viewer, cli):  # noqa: F811
    assert [cli("calibrate")[part] for part in ["changes", "waiting"]] == [[], []]
    good_and_poor(owner)
    judge(owner, "new", IDLE, 4)
    assert "operator" in cli("calibrate", "--as", "viewer", status=1)["error"]
    report = cli("calibrate")
    assert report["waiting"] == [{"parameter": "venue:new", "verdicts": 4, "peers": 20, "needed": 10}]
    rise, cut = listed = cli("calibrations", "list")
    assert listed == report["changes"]
    assert [cut[name] for name in ["parameter", "old", "new", "state"]] == ["venue:poor", 1, 0.8, "pending"]
    assert len(cut["evidence"]) == 10

    assert cli("calibrations", "apply", cut["id"], "--digest", cut["digest"])["state"] == "applied"
    assert cli("calibrations", "dismiss", rise["id"])["state"] == "dismissed"
    weights = {each["name"]: each["value"] for each in cli("parameters", "list")}
    assert weights == {"venue:good": 1, "venue:new": 1, "venue:poor": 0.8}
    assert cli("calibrations", "revert", cut["id"])["reverses"] == cut["id"]
    assert [each["id"] for each in cli("calibrations", "list", "--state", "reverted")] == [cut["id"]]
    for typed in ["x", "9" * 30]:
        assert "no calibration" in cli("calibrations", "apply", typed, status=1)["error"]


@pytest.mark.slow
def test_every_kind_of_rule_can_be_recorded_from_a_file_and_from_the_form(owner, cli, tmp_path):  # noqa: F811
    good_and_poor(owner)
    cycle.damp_and_drive()
    client, file = client_of(owner), tmp_path / "ruling.yaml"
    for kind, fields, said in RULES:
        file.write_text(json.dumps({"text": "So ruled.", "rule": {"kind": kind, **fields}}))
        cli("rulings", "add", file)
        typed = {"text": "So ruled.", "kind": kind, **{f"{kind}-{name}": value for name, value in fields.items()}}
        assert said.replace("'", "&#x27;") in client.post(NEW, signed(client, typed), follow=True).text
    assert [each.enforced_rule.sentence() for each in Ruling.objects.all()] == [
        said for *_, said in RULES for _ in "12"
    ]


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ("{kind: bounds}", "Give a floor"),
        ("{kind: bounds, floor: 0}", "floor"),
        ("{kind: bounds, ceiling: 0.5}", "ceiling"),
        ("{kind: freeze, parameter: hn-hiring}", "Write its kind first"),
        ("{kind: verdict_worth, status: closed-one, worth: 1}", "closed-won"),
        ("{kind: verdict_worth, status: closed-won, worth: 2}", "worth"),
        ("{kind: calibration_mode, mode: automatic}", "clear a gate"),
    ],
)
def test_a_rule_that_makes_no_sense_is_refused_with_the_cause(owner, cli, tmp_path, wrong, cause):  # noqa: F811
    (file := tmp_path / "ruling.yaml").write_text(f"text: So ruled.\nrule: {wrong}")
    assert cause in cli("rulings", "add", file, status=1)["error"]
