import threading
from xml.etree import ElementTree

import pytest
from django.db import connection

from console.cli import main
from loops.engine import leases, worker
from loops.engine.models import Run
from loops.engine.walk import draining
from loops.evals import running
from tests.cli.test_commands import cli  # noqa: F401
from tests.evals.rehearsing import define
from tests.standins.models import fails, says
from tests.support.harness import REFUNDS

DONE = {"input": {"ticket": "x"}, "checks": {"contains": "done"}}


@pytest.fixture
def shop(engine, request):
    engine.apply(REFUNDS)
    define(engine, DONE)
    engine.cli = request.getfixturevalue("cli")
    return engine


def test_a_failure_exits_with_1_and_the_xml_is_well_formed_whatever_the_text(shop, tmp_path):
    define(
        shop,
        DONE,
        DONE | {"name": '<&"\x1b\uffff]]>', "held_out": True, "checks": {"equals": 1, "say": "{{ output }}"}},
    )
    shop.model.script = [says("Done."), says("\x08</failure>")]
    printed = shop.cli("eval", "e", "--junit", tmp_path / "out.xml", status=1)
    assert (printed["outcome"], printed["total"]["pass_rate"], printed["held_out"]["failed"]) == ("failed", 1, 1)
    assert "failed: " in shop.cli.err
    root = ElementTree.parse(tmp_path / "out.xml").getroot()
    assert [(suite.get("name"), suite.get("failures")) for suite in root] == [("e", "0"), ("e.held-out", "1")]
    assert root.find(".//failure").get("message") == "\ufffd</failure>"


def test_a_file_that_cannot_be_written_is_refused_before_anything_is_spent(shop, tmp_path):
    shop.cli("eval", "e", "--junit", tmp_path / "no" / "out.xml", status=1)
    assert not Run.objects.exists()


def test_a_short_outage_is_ridden_out_and_a_long_one_is_an_error(shop):
    shop.model.script = [fails(503), says("Done."), fails(429, retry_after=600)]
    assert shop.cli("eval", "e", "--version", 1)["total"]["cost_usd"]["median"] == "0.00014"
    [case] = shop.cli("eval", "e", status=1)["cases"]
    assert (case["outcome"], "model was unavailable" in case["results"][0]["reasons"][0]) == ("error", True)


@pytest.mark.postgresql
def test_a_run_that_another_worker_took_is_waited_for(shop):
    shop.model.script = [says("Done.")] * 2
    evaluation = running.start(shop.owner, "e", repeats=2)
    lease = leases.claim(evaluation.results.first().run_id)
    results = running.work(shop.owner, [evaluation])
    assert next(results).repeat == 2
    other = threading.Thread(target=lambda: (worker.work(lease), connection.close()))
    other.start()
    assert [(result.repeat, result.outcome) for result in results] == [(1, "passed")]
    other.join()


def test_an_interrupt_leaves_no_run_to_spend_money_later(shop):
    shop.model.respond = lambda body: draining.set() or says("Done.")
    try:
        assert shop.cli("eval", "e", "--repeats", 3, status=1)["outcome"] == "error"
    finally:
        draining.clear()
    assert (Run.objects.live().count(), len(shop.model.requests)) == (0, 1)


def test_a_trial_prints_its_verdict(shop, capsys):
    shop.apply("{kind: loop, name: refunds, steps: [{id: a, transform: Done.}]}")
    shop.model.respond = lambda body: says("Done.")
    printed = shop.cli("trial", "e", "--baseline", 1, "--candidate", 2)
    assert (printed["verdict"], printed["candidate"]["total"]["fresh_tokens"]["max"]) == ("adopt", 0)
    shop.model.respond = lambda body: says("No.")
    assert main(["trial", "e", "--candidate", "1"]) == 1
    printed = capsys.readouterr().out
    assert "do not adopt" in printed and "100% (1 of 1)" in printed
