import re
from functools import partial
from html import escape

import pytest
from playwright.sync_api import expect

from console.demo import evals
from console.demo.history import MODEL
from console.demo.script import Timeline, answer
from loops.engine import applying, runs, store, worker
from loops.engine.models import Definition, Purpose, Run
from loops.evals import cases, running, trials
from loops.evals.models import Evaluation, Trial
from loops.providers.spec import IN_PROCESS_PROVIDERS
from rulings import notices
from tests.standins.models import says
from tests.support.browser import sign_in
from tests.support.operating import client_of, words

HOSTILE = "<script>alert(1)</script>{{ 7*7 }}"
LOOKUP = """
kind: loop
name: lookup
checks: [{name: Gives the total, contains: "40"}]
steps:
  - {id: find, tool: {name: find_order, args: {order: "{{ input.order }}"}}}
  - {id: tell, %s}
"""
BY_MODEL = LOOKUP % 'generate: {prompt: "{{ steps.find.output }}"}'
BY_CODE = LOOKUP % 'transform: "It came to ${{ steps.find.output.total }}."'
WRONG = LOOKUP % "transform: No idea."
TERMS = {"eval_name": "totals", "baseline": 1, "candidate": 2, "repeats": 1, "saving": 25, "measures": "fresh_tokens"}


@pytest.fixture
def run(engine):
    engine.apply(BY_MODEL)
    engine.model.script = [says("It came to $40.") for _ in range(12)]
    return engine.run("lookup", {"order": "A1"})


def with_eval(engine, run, candidate=BY_CODE):
    cases.save(engine.owner, run, "totals", "Plain", checks=[{"contains": "40"}])
    cases.save(engine.owner, run, "totals", "Unseen", held_out=True, checks=[{"called": "find_order"}])
    applying.propose_version(engine.owner, run.loop, candidate)


def finished_trial(engine, run, candidate=BY_CODE):
    with_eval(engine, run, candidate)
    trial = trials.start(engine.owner, "totals", 1, 2, {"measures": ["fresh_tokens"]})
    worker.work_until_idle()
    return trial


def in_use():
    return store.get("loop", "lookup").current.number


def test_an_owner_goes_from_a_run_to_an_adopted_trial_and_back(page, engine, run):
    applying.propose_version(engine.owner, run.loop, BY_CODE)
    sign_in(page, engine.owner)
    page.goto(run.get_absolute_url())
    page.get_by_role("link", name="Save as eval case").click()
    page.get_by_label("Name of the case").fill("Plain")
    checks = page.get_by_label("Checks")
    assert "called" in checks.input_value()
    checks.fill(checks.input_value() + "  - contains: $40\n")
    page.get_by_role("button", name="Save the case").click()
    page.get_by_role("link", name="New trial").click()
    page.get_by_role("button", name="Start the trial").click()
    expect(page.get_by_text("6 of 6 runs still to end")).to_be_visible()
    page.mouse.move(0, 0)

    worker.work_until_idle()
    expect(page.get_by_role("heading", name="Verdict: adopt")).to_be_visible()
    expect(page.get_by_text("From 3 runs of the baseline and 3 of the candidate")).to_be_visible()
    expect(page.locator("[data-live]#trial")).to_have_count(0)
    page.get_by_role("button", name="Adopt version 2").click()
    expect(page.get_by_text("Version 2 is in use")).to_be_visible()
    assert in_use() == 2 and {"contains": "$40"} in store.get("eval", "lookup").current.data["cases"][0]["checks"]
    page.get_by_role("button", name="Roll back to version 1").click()
    expect(page.get_by_text("Version 1 is in use")).to_be_visible()


@pytest.mark.postgresql
def test_versions_are_compared_with_held_out_cases_apart_and_a_failure_says_why(engine, run, operator):
    with_eval(engine, run, WRONG)
    client = client_of(operator)
    for version in (1, 2):
        address = client.post("/evals/totals/", {"version": version, "repeats": 2}).url
    assert '<progress max="4" value="0"' in client.get(address).text
    assert "hx-trigger" in client.get("/evals/totals/live/").text
    worker.work_until_idle()

    table = client.get("/evals/totals/live/")
    assert "Passed100% (2 of 2) 0% (0 of 2) Held out Unseen" in words(table) and "hx-trigger" not in table.text
    assert "v2: 0% (0 of 2) · held out: 100% (2 of 2)" in words(client.get("/evals/"))
    failed_result = Evaluation.objects.first().results.first()
    failed = failed_result.run
    (why,) = map(escape, failed_result.reasons)
    assert "40" in why and f"Failed Run {failed.pk} {why}" in words(client.get(address))
    assert why in words(client.get(failed.get_absolute_url()))
    cases.save(engine.owner, run, "totals", "Later")
    assert "Eval edited since" in (after := words(client.get("/evals/totals/"))) and "Later Not run Not run" in after


def test_a_stopped_trial_shows_errors_and_no_failures_and_offers_another(engine, run, operator):
    with_eval(engine, run)
    client = client_of(operator)
    address = client.post("/trials/new/?loop=lookup", TERMS).url
    client.post(f"{address}decide/", {"do": "stop"})
    worker.work_until_idle()
    page = client.get(address)
    assert page.context["verdict"].finding == "not_enough_data" and "/trials/new/?loop=lookup" in page.text
    said = words(client.get(f"/evaluations/{Trial.objects.get().candidate_id}/"))
    assert re.search(r"\b2 runs [a-z ]*error", said) and "Failed" not in said


def test_the_rule_on_the_form_is_the_rule_of_the_trial(engine, run):
    with_eval(engine, run)
    client = client_of(engine.owner)
    for wrong, why in [({"measures": []}, "Choose at least one"), ({"candidate": 1}, "two different versions")]:
        assert why in words(client.post("/trials/new/?loop=lookup", TERMS | wrong))
    assert not Evaluation.objects.exists()
    address = client.post("/trials/new/?loop=lookup", TERMS | {"saving": "", "measures": []}).url
    page = client.get(address)
    assert (page.context["rule"].saving, page.context["rule"].no_more_pauses) == (None, False)
    assert str(page.context["rule"]) in words(page)


@pytest.mark.postgresql
def test_adopting_against_the_verdict_is_said_and_a_stale_page_adopts_nothing(engine, run):
    trial, client = finished_trial(engine, run, WRONG), client_of(engine.owner)
    assert "do not adopt" in words(client.get(trial.get_absolute_url()))
    engine.apply(BY_CODE)
    client.post(f"/trials/{trial.pk}/decide/", {"do": "adopt", "seen": 1})
    assert in_use() == 3 and '<span class="warn">Version 3 ' in client.get(trial.get_absolute_url()).text
    adopted = client.post(f"/trials/{trial.pk}/decide/", {"do": "adopt", "seen": 3}, follow=True)
    assert in_use() == 2 and ", against the verdict" in words(adopted)
    assert re.search(r'value="roll-back"[^<]* 3</button>', adopted.text)


def test_each_role_can_do_only_its_part(engine, run, operator, viewer):
    trial = finished_trial(engine, run)
    decide, looking, operating = f"/trials/{trial.pk}/decide/", client_of(viewer), client_of(operator)
    owners = [(decide, {"do": do, "seen": 1}) for do in ("adopt", "decline", "roll-back")]
    owners.append((f"/runs/{run.pk}/save-as-case/", {"eval_name": "x", "case_name": "x", "checks": "checks: output"}))
    operators = [("/evals/totals/", {"version": 1, "repeats": 1}), ("/trials/new/?loop=lookup", TERMS)]
    operators += [(decide, {"do": "stop"}), (f"/evaluations/{trial.baseline_id}/stop/", {})]
    operators += [("/loops/lookup/dismiss-scores/", {})]
    assert {looking.post(*each).status_code for each in owners + operators} == {403}
    assert {operating.post(*each).status_code for each in owners} == {403}
    pages = ["/evals/totals/", f"/trials/{trial.pk}/", f"/runs/{run.pk}/"]
    seen, offered = ("".join(client.get(at).text for at in pages) for client in (looking, client_of(engine.owner)))
    assert "Verdict: adopt" in seen
    for control in ['name="repeats"', 'value="decline"', "/save-as-case/"]:
        assert control in offered and control not in seen
    assert "(1) Evals" in looking.get("/evals/").text
    declined = client_of(engine.owner).post(decide, {"do": "decline"}, follow=True).context["trial"]
    assert (declined.decision, declined.decided_by) == ("declined", "owner")
    assert {operating.post(*each).status_code for each in operators} == {302} and in_use() == 1


@pytest.mark.parametrize(
    ("checks", "why"),
    [
        ("checks: [", "This is not YAML"),
        ("checks:", "Write one list"),
        ("checks: []", "could fail"),
        ("checks: [{contians: x}]", "contains"),
        ("checks: [{contains: x}]\nloop: other", "Write one list"),
    ],
)
def test_bad_checks_are_refused_and_what_was_typed_is_kept(engine, run, checks, why):
    typed = {"eval_name": "totals", "case_name": "Mine", "checks": checks}
    refused = client_of(engine.owner).post(f"/runs/{run.pk}/save-as-case/", typed)
    assert why in words(refused).replace("The kinds are contains", "") and checks in refused.text
    assert not store.defined("eval").exists()


def test_an_imported_run_can_be_saved_and_a_live_one_cannot(engine, run):
    Run.objects.update(purpose=Purpose.IMPORT)
    client, typed = client_of(engine.owner), {"eval_name": "totals", "case_name": "a", "checks": "checks: output"}
    assert "Save as eval case" in words(client.get("/trials/new/?loop=lookup"))
    assert client.post(f"/runs/{run.pk}/save-as-case/", typed).url == "/evals/totals/"
    live = runs.start(engine.owner, "lookup", {"order": "A2"})
    assert "has not ended" in words(client.get(f"/runs/{live.pk}/save-as-case/"))


def test_a_failed_live_check_shows_on_the_run_and_the_loop_until_it_is_dismissed(engine, run, operator):
    engine.apply(WRONG)
    bad, client = engine.run("lookup", {"order": "A1"}), client_of(operator)
    assert re.search("Failed Gives the total[^.]*not contain", words(client.get(bad.get_absolute_url())))
    loop = client.get("/loops/lookup/")
    assert "Passed 50% (1 of 2)" in words(loop)
    assert re.findall(r'href="/runs/(\d+)/#checks"', loop.text) == [str(bad.pk)]
    assert "/loops/lookup/dismiss-scores/" in client.get("/evals/").text
    client.post("/loops/lookup/dismiss-scores/")
    assert "score" not in {notice.topic for notice in notices.current()}


@pytest.mark.postgresql
def test_hostile_text_stays_text_and_junk_in_an_address_breaks_nothing(engine, run):
    client, odd = client_of(engine.owner), engine.run("lookup", {"order": HOSTILE})
    cases.save(engine.owner, odd, "totals", HOSTILE, checks=[{"name": HOSTILE, "contains": HOSTILE}])
    trial = finished_trial(engine, run)
    pages = ["/evals/totals/", f"/evaluations/{trial.baseline_id}/", f"/trials/{trial.pk}/"]
    pages += [f"/runs/{odd.pk}/save-as-case/", trial.baseline.results.first().run.get_absolute_url()]
    for address in pages:
        text = client.get(address).text
        assert escape(HOSTILE) in text and "<script>alert" not in text, address
    for junk in ["", "%00", "-1", "9" * 5000, "²", HOSTILE]:
        assert client.get(f"/trials/new/?loop=lookup&candidate={junk}&baseline={junk}&eval={junk}").status_code == 200
        assert client.get(f"/evals/totals/?page={junk}").status_code == 200
        assert client.get(f"/trials/new/?loop={junk}").status_code in (302, 404)
        client.post("/evals/totals/", {"version": junk, "repeats": junk})
        client.post(f"/trials/{trial.pk}/decide/", {"do": "adopt", "seen": junk})
    assert in_use() == 1 and Evaluation.objects.count() == 2


def test_results_outlive_their_eval_and_their_loop(engine, run):
    trial, client = finished_trial(engine, run), client_of(engine.owner)
    running.start(engine.owner, "totals")
    Definition.objects.filter(name__in=["totals", "lookup"]).update(current=None)
    assert "been removed" in words(client.get(trial.get_absolute_url()))
    assert "100% (1 of 1)" in words(client.get(f"/evaluations/{trial.baseline_id}/"))
    assert client.get("/evals/").context["evals"] == []


def test_in_the_demo_the_drafted_graph_wins_its_trial_on_tokens_and_waits(transactional_db):
    with Timeline() as demo, IN_PROCESS_PROVIDERS.including(scripted=partial(answer, demo.parts)):
        demo.apply(MODEL)
        evals.plan_evals(demo)
        list(demo.play())
    trial = Trial.objects.get()
    assert trials.verdict(trial).finding == "adopt" and not trial.decision
    for old, new in zip(trial.baseline.results.all(), trial.candidate.results.all(), strict=True):
        assert old.outcome == new.outcome == "passed" and old.run.output == new.run.output
        if old.case == "A plain question":
            assert (old.run.model_calls, new.run.model_calls) == (4, 2) and new.fresh_tokens < old.fresh_tokens * 0.75
