import json

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from loops.engine import store
from loops.engine.models import Run
from rulings.people.models import Activity
from tests.standins.models import fails, says
from tests.support.browser import sign_in
from tests.support.harness import REFUNDS

HOSTILE = '</textarea>"><script>alert(1)</script>'
EDIT = "/definitions/loop/refunds/edit/"


@pytest.fixture
def console(engine, client, owner):
    engine.apply(REFUNDS)
    client.force_login(owner)
    return client


@pytest.mark.postgresql
def test_health_is_a_rate_with_its_sample(console, engine):
    engine.model.script = [says("Done."), fails(400), fails(400)]
    for _ in range(3):
        engine.run("refunds", {"ticket": "x"})
    console.post("/loops/refunds/run/", {"ticket": "Still queued, so not counted."})
    page = console.get("/loops/").text
    assert "33% (1 of 3)" in page
    assert "2 gave up" in page


def test_the_list_takes_no_more_queries_for_more_loops(console, engine):
    def queries_with(*names):
        for name in names:
            engine.run_steps({"id": "a", "tool": {"name": "echo"}}, name=name, schedule={"cron": "0 6 * * *"})
        with CaptureQueriesContext(connection) as queries:
            assert "06:00" in console.get("/loops/").text
        return len(queries)

    assert queries_with("a") == queries_with("b", "c", "new")
    assert "<h1>new</h1>" in console.get("/loops/new/").text


def test_without_a_schema_the_form_asks_for_what_the_steps_read(console, engine):
    engine.apply("""
        kind: loop
        name: each
        steps:
          - id: all
            when: input.go | default(true)
            for_each:
              items: input.orders
              steps: [{id: one, tool: {name: echo, args: {value: "{{ input.note }} {{ item }}"}}}]
    """)
    fields = console.get("/loops/each/run/").context["form"].fields
    assert {name: field.required for name, field in fields.items()} == {"go": False, "orders": True, "note": True}
    assert console.get("/loops/each/run/?note=Look+at").context["form"]["note"].value() == "Look at"
    landed = console.post("/loops/each/run/", {"orders": '["A1"]', "note": "Look at"})
    run = engine.settle(Run.objects.get())
    assert (landed.url, run.output) == (f"/runs/{run.pk}/", ["Look at A1"])
    console.post("/loops/each/run/?as=json", {"value": '{"orders": []}'})
    assert Run.objects.first().input == {"orders": []}


def test_an_operator_disables_a_loop_and_a_refused_start_keeps_its_input(console, operator):
    console.force_login(operator)
    console.post("/loops/refunds/disable/")
    refused = console.post("/loops/refunds/run/", {"ticket": "Typed with care"}).text
    assert "is disabled" in refused
    assert "Typed with care" in refused
    console.post("/loops/refunds/enable/")
    assert console.post("/loops/refunds/run/", {"ticket": "x"}).status_code == 302


def test_a_starter_is_installed_and_lands_on_its_first_run(console):
    address = "/loops/-/starters/watch-feed/"
    assert list(console.post(address, {"url": "junk", "phrases": "a"}).context["form"].errors) == ["url"]
    landed = console.post(address, {"url": "http://127.0.0.1/feed", "phrases": "open source\r\nAI"})
    run = Run.objects.get(loop__name="watch-feed")
    assert landed.url == f"/runs/{run.pk}/"
    assert run.input["phrases"] == ["open source", "AI"]


def test_a_webhooks_secret_is_shown_once(console, engine):
    engine.apply(REFUNDS + "webhook: true")
    shown = console.post("/loops/refunds/webhook-secret/")
    assert shown.context["secret"] in shown.text
    assert "no-store" in shown["Cache-Control"]
    later = console.get("/loops/refunds/").text
    assert "http://testserver/hooks/refunds/" in later
    assert shown.context["secret"] not in later


@pytest.mark.postgresql
def test_a_stale_save_is_refused_and_shows_what_it_would_undo(console, engine):
    engine.apply(REFUNDS + "description: Theirs")
    mine = REFUNDS + "description: Mine"
    refused = console.post(EDIT, {"text": mine, "seen": 1}).text
    assert "version 2 meanwhile" in refused
    assert "<del>-description: Theirs</del><ins>+description: Mine</ins>" in refused
    assert store.get("loop", "refunds").current.number == 2
    console.post(EDIT, {"text": mine, "seen": 2})
    compared = console.get("/definitions/loop/refunds/?from=1&to=3").text
    assert "<ins>+description: Mine</ins>" in compared
    assert "Theirs" not in compared


def test_writing_a_new_definition_never_replaces_an_old_one(console):
    assert "already a loop" in console.post("/definitions/new/", {"text": REFUNDS + "description: x"}).text
    assert store.get("loop", "refunds").current.number == 1


@pytest.mark.parametrize("kind", ["loop", "model", "budget", "mcp"])
def test_the_editors_outline_is_valid_as_it_stands(console, kind):
    outline = console.get(f"/definitions/new/?kind={kind}").context["form"].source
    before = store.defined(kind).count()
    assert console.post("/definitions/new/", {"text": outline}, follow=True).status_code == 200
    assert store.defined(kind).count() == before + 1


def test_a_removed_loop_keeps_its_history_and_can_come_back(console):
    assert (
        "used by refunds"
        in console.post("/definitions/model/default/remove/", HTTP_REFERER="/loops/", follow=True).text
    )
    console.post("/definitions/loop/refunds/remove/")
    assert "Removed</span>" in console.get("/loops/refunds/", follow=True).text
    assert console.post(EDIT, {"text": REFUNDS, "seen": 1}).url == "/loops/refunds/"


def test_each_role_can_post_only_what_it_covers(console, engine, viewer, teammate, operator):
    engine.apply("kind: budget\nname: daily\nusd: 1")
    operators = [f"/loops/refunds/{action}/" for action in ["run", "enable", "disable", "skips/dismiss"]]
    owners = [EDIT, "/definitions/new/", "/definitions/loop/refunds/remove/", "/loops/refunds/webhook-secret/"]
    owners += ["/loops/-/starters/watch-feed/", "/budgets/-/new/", "/budgets/daily/", "/settings/time-zone/"]
    owners += [f"/settings/models/{rest}/" for rest in ["-/new", "default", "default/test"]]
    owners += [f"/settings/channels/{rest}/" for rest in ["new", "a/test", "a/remove"]]
    owners += [f"/settings/secrets/{rest}/" for rest in ["new", "A/remove"]]
    for person, refused in [(viewer, operators + owners), (teammate, operators + owners), (operator, owners)]:
        console.force_login(person)
        logged = Activity.objects.count()
        assert [address for address in refused if console.post(address).status_code != 403] == []
        assert Activity.objects.count() == logged
        assert console.get("/settings/").status_code == 403
        for address in ["/loops/", "/loops/refunds/", "/budgets/", "/definitions/", "/definitions/loop/refunds/"]:
            assert console.get(address).status_code == 200


@pytest.mark.postgresql
def test_hostile_text_stays_text_and_junk_addresses_break_nothing(console, engine):
    schema = {"properties": {HOSTILE: {"type": "string", "default": HOSTILE, "description": HOSTILE}}}
    engine.run_steps({"id": "a", "when": f"'{HOSTILE}'", "tool": {"name": "echo"}}, input=schema, description=HOSTILE)
    engine.apply(json.dumps({"kind": "budget", "name": "b", "usd": 1, "description": HOSTILE}))
    pages = ["/loops/", "/loops/test/", "/loops/test/run/", "/budgets/", "/budgets/b/", "/definitions/"]
    pages += ["/definitions/loop/test/", "/definitions/loop/test/edit/", "/definitions/new/", "/settings/secrets/new/"]
    for junk in ["\0", "9" * 5000, "²", HOSTILE]:
        for address in pages:
            page = console.get(address, dict.fromkeys(["from", "to", "version", "kind", "unit", "as", "name"], junk))
            assert (page.status_code, "<script>alert" in page.text) == (200, False), address
    assert "<script>alert" not in console.post(EDIT, {"text": f"{HOSTILE}: \0", "seen": HOSTILE}).text
    for address in ["/loops/%00/", "/budgets/%00/", "/definitions/%00/a/", "/loops/-/starters/none/"]:
        assert console.get(address).status_code == 404


def test_the_editor_points_at_the_wrong_line_and_keeps_the_text(page, engine, owner):
    engine.apply(REFUNDS)
    sign_in(page, owner)
    page.goto(EDIT)
    wrong = "\n" + REFUNDS.replace("find_order", "find_ordre")
    page.get_by_label("YAML").fill(wrong)
    assert page.locator(".gutter span").count() == wrong.count("\n") + 1
    page.get_by_role("button", name="Check and save").click()
    page.get_by_role("link", name="Line 9").click()
    assert "mean 'find_order'" in page.get_by_role("alert").inner_text()
    assert page.locator(".gutter .bad").inner_text() == "9"
    assert page.get_by_label("YAML").input_value() == wrong
    selected = page.get_by_label("YAML").evaluate("box => box.value.slice(box.selectionStart, box.selectionEnd)")
    assert selected == wrong.split("\n")[8]


def test_a_saved_eval_opens_on_the_page_that_runs_it(console):
    for kind in ["loop", "eval"]:
        outline = console.get(f"/definitions/new/?kind={kind}").context["form"].source
        saved = console.post("/definitions/new/", {"text": outline})
        assert saved["Location"] == f"/{kind}s/my-{kind}/"
