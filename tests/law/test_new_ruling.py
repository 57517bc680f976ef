from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from console.law.forms import SimpleCondition, parse_condition
from rulings.base import expressions
from rulings.law.drafts import Draft
from rulings.law.models import Ruling
from rulings.proposals import answers, filing
from rulings.proposals.models import Proposal
from tests.conftest import PASSWORD
from tests.support.operating import capped_run, client_of, echo_step, paused_run, words

NEW = "/rulings/new/"
ADVICE = {"text": "Be brief.", "kind": "advisory"}
FORBID = {"text": "No.", "kind": "forbid_tool", "forbid_tool-tool": "refund", "forbid_tool-comparison": ">"}


@pytest.fixture
def client(engine):
    return client_of(engine.owner)


def as_filled_in(client, address):
    """What a browser would send of the form as it opens."""
    context = client.get(address).context
    forms = [context["form"], *context["form"].rules.values()]
    values = {field.html_name: field.value() for form in forms for field in form if field.value() is not None}
    return values | {"proposal_digest": context["proposal_digest"]}


def signed(client, typed, address=NEW):
    shown = client.post(address, typed).context
    return typed | {"seen": shown["seen"], "number": shown["preview"].ruling.number, "record": "", "password": PASSWORD}


def test_every_role_but_owner_is_refused(client, operator, teammate, viewer):
    ready = signed(client, ADVICE)
    for other in map(client_of, [operator, teammate, viewer]):
        assert other.get(NEW).status_code == other.post(NEW, ready).status_code == 403
    assert not Ruling.objects.exists()


@pytest.mark.postgresql
def test_a_double_submit_records_once_and_keeps_the_words_exactly(engine, client):
    engine.rule()
    ready = signed(client, ADVICE | {"text": "\r\n  Be brief.\r\n\tAlways. ", "supersedes": 1})
    assert client.post(NEW, ready).url == client.post(NEW, ready).url == "/rulings/2/"
    assert Ruling.objects.last().text == "\n  Be brief.\n\tAlways. " and Ruling.objects.count() == 2


@pytest.mark.postgresql
def test_only_what_was_previewed_is_recorded(engine, client):
    ready = signed(client, ADVICE)
    assert client.post(NEW, ready | {"text": "Be long."}).context["changed"]
    assert not Ruling.objects.exists()
    engine.rule("Somebody else's.")
    assert "Ruling 1" in client.post(NEW, ready).context["signature"].non_field_errors()[0]
    assert Ruling.objects.count() == 1


def test_wrong_passwords_keep_the_draft_and_lock_the_account(client):
    ready = signed(client, ADVICE)
    assert client.post(NEW, ready | {"password": ""}).context["signature"].has_error("password", "required")
    tries = [client.post(NEW, ready | {"password": "guess"}) for _ in range(5)] + [client.post(NEW, ready)]
    assert "not your password" in words(tries[0]) and "Too many" in words(tries[-1])
    assert all("Be brief.</textarea>" in each.text and PASSWORD not in each.text for each in tries)
    assert Client().post("/sign-in/", {"username": "owner", "password": PASSWORD}).status_code == 429
    assert not Ruling.objects.exists()


def test_the_demo_asks_for_no_password(client, settings):
    settings.LOOPCOURT_DEMO = True
    assert client.post(NEW, signed(client, ADVICE) | {"password": ""}).url == "/rulings/1/"


def test_a_slip_is_explained_and_what_was_typed_for_any_kind_is_kept(client):
    condition = {"forbid_tool-argument": "amount", "forbid_tool-operand": "100"}
    for slip, explanation in [
        ({"forbid_tool-operand": "$100"}, "is not a number"),
        ({"forbid_tool-argument": "order"}, "order is text"),
        ({"forbid_tool-argument": "amuont"}, "has no argument"),
        ({"forbid_tool-tool": "refnud"}, "matches no known tool"),
        ({"forbid_tool-operand": ""}, "needs an argument and a value"),
        ({"forbid_tool-when": "true"}, "Empty one of them"),
        (dict.fromkeys(condition, "") | {"forbid_tool-when": "amount > 1"}, "write args.amount"),
        ({"effective": "2020-01-01"}, "cannot take effect before"),
        ({"supersedes": "9"}, "There is no ruling 9"),
        ({"kind": "repeal"}, "Say which ruling"),
        ({"kind": "nonsense"}, "valid choice"),
        ({"text": " "}, "The text is empty"),
    ]:
        response = client.post(NEW, FORBID | condition | {"forbid_host-host": "kept.test"} | slip)
        assert explanation in words(response) and 'value="kept.test"' in response.text


@pytest.mark.parametrize(
    "rule",
    [
        {"kind": "forbid_tool", "tool": "refund", "when": 'args.order == "40"'},
        {"kind": "require_approval", "tool": "re*", "when": "args.amount > 1 and\nloop == 'a'"},
        {"kind": "forbid_host", "host": "example.test"},
        {"kind": "active_hours", "from": "09:00", "to": "17:00", "days": ["mon"]},
        {"kind": "spend_cap", "usd": "2.5", "period": "week"},
        {"kind": "rate_limit", "tool": "echo", "calls": 3, "then": "wait"},
    ],
    ids=lambda rule: rule["kind"],
)
def test_superseding_starts_from_exactly_the_old_ruling(engine, client, rule):
    old = engine.rule(rule=rule, loops=["since-removed"], until=timezone.localdate() + timedelta(days=9))
    address = f"{NEW}?supersedes=1"
    client.post(address, signed(client, as_filled_in(client, address), address))
    new = Ruling.objects.get(supersedes=1)
    assert (new.text, new.rule, new.loops, new.until) == (old.text, old.rule, old.loops, old.until)


def test_a_call_a_halt_and_a_repeal_fill_the_form_in(engine, client):
    def previewed(page, query):
        assert f"{NEW}?{query}" in client.get(page.get_absolute_url()).text
        return client.post(NEW, as_filled_in(client, f"{NEW}?{query}")).context["preview"].ruling

    pause, capped = paused_run(engine).pauses.get(), capped_run(engine)
    ruling = previewed(pause, f"pause={pause.pk}")
    assert (ruling.rule["when"], ruling.loops) == ("args.amount > 40", ["refunds"])
    limit = previewed(capped, f"run={capped.pk}").rule
    assert limit.items() >= {"kind": "rate_limit", "tool": "echo", "calls": 1, "period": "run"}.items()
    poor = engine.run_agent("echo", limits={"usd": "0.00001"})
    assert previewed(poor, f"run={poor.pk}").rule == {"kind": "spend_cap", "usd": "0.00001", "period": "run"}
    engine.apply("{kind: budget, name: tight, tokens: 5}")
    starved = engine.run_agent("echo")
    same_as_the_budget = {"kind": "spend_cap", "tokens": 5, "cache_reads": False, "period": "day"}
    assert previewed(starved, f"run={starved.pk}").rule == same_as_the_budget
    assert previewed(engine.rule(), "repeals=1").repeals == 1


@pytest.mark.postgresql
def test_a_proposal_is_accepted_with_its_ruling_or_neither_happens(engine, client):
    run = engine.run_steps(echo_step(1))
    proposal = filing.file(filing.ProposalDraft("Hush", "It is loud.", [run.subject], Draft(text="Be quiet.")), "test")
    address = f"{NEW}?proposal={proposal.pk}"
    ready = signed(client, as_filled_in(client, address), address)
    assert client.get(address).context["seen"] == ready["seen"]  # It opens with its preview.
    answers.defer(engine.owner, proposal, proposal.digest, timezone.localdate() + timedelta(days=2))
    stale = client.post(address, ready)
    assert "digest" in words(stale) and not Ruling.objects.exists()
    client.post(address, ready | {"proposal_digest": stale.context["proposal_digest"]})
    assert (Proposal.objects.get().recorded, Ruling.objects.get().text) == (1, "Be quiet.")


@given(st.text(min_size=1), st.text(min_size=1))
def test_whatever_is_typed_into_a_condition_is_compared_and_never_run(argument, value):
    arguments = {argument: {"type": "string"}}
    expression = SimpleCondition(argument, "==", value).as_expression(arguments)
    assert expressions.evaluate(expression, {"args": {argument: value}}) is True
    assert expressions.evaluate(expression, {"args": {argument: f"{value}!"}}) is False
    assert parse_condition(expression, arguments) in (None, SimpleCondition(argument, "==", value))
    contains = SimpleCondition(argument, "in", value).as_expression(arguments)
    assert expressions.evaluate(contains, {"args": {argument: f"- {value} -"}}) is True
