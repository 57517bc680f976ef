import json
from decimal import Decimal
from importlib import import_module

import pytest

from console.runs import schemas
from loops.budgets.models import Spend
from loops.code.repos.coding_cli import read_output
from loops.code.repos.models import Attempt, Item
from loops.providers.messages import Usage
from loops.providers.spec import Price
from tests.code.repos.sample import FIX, an_item
from tests.standins.models import says

KEY = "sample-key-0123456789"
RESULT = {
    "type": "result",
    "result": "Mended.",
    "total_cost_usd": 0.25,
    "usage": {"input_tokens": 10, "cache_read_input_tokens": 80, "cache_creation_input_tokens": 10, "output_tokens": 5},
}


@pytest.fixture
def work(engine, repository):
    def work(worker, prompt="Mend it.", more="", **fields):
        engine.apply(repository.definition(f"worker: {json.dumps(worker)}\n{more}"))
        an_item()
        step = {"id": "cli", "tool": {"name": "coding_cli", "args": {"prompt": prompt}}}
        copy = {"id": "work", "working_copy": {"repo": "calc", "item": "task:add", "steps": [step]}}
        return engine.run_steps(copy, **fields)

    return work


@pytest.mark.postgresql
def test_what_a_command_with_its_own_key_reports_is_charged_to_the_run_and_the_budgets(work, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    given = f'[ "$ANTHROPIC_API_KEY $LOOPCOURT_USD_LEFT $ANTHROPIC_BASE_URL" = "{KEY} 1.5 " ]'
    command = f"{given} && {FIX} && echo '{json.dumps(RESULT)}'"

    run = work({"command": command, "key_env": "ANTHROPIC_API_KEY"}, limits={"usd": 1.5})

    assert run.output["said"] == {"exit_code": 0, "output": "Mended.", "cost_usd": "0.25"}
    assert run.output["files"] == ["calc.sh"]
    shown = schemas.Run.of(run)
    assert (shown.cost_usd, dict(shown.tokens)) == (
        "0.25",
        {"input": 100, "cached": 80, "output": 5},
    )
    assert (Spend.objects.get().usd, Spend.objects.get().tokens) == (250_000_000, 105)


def test_a_silent_cli_costs_unknown_and_gets_the_prompt_as_text_and_only_its_key(work, monkeypatch, client, owner):
    monkeypatch.setenv("ITS_KEY", KEY)
    monkeypatch.setenv("OTHER_KEY", "another-key-0123456789")
    prompt = '\'; touch a; $(touch b) `touch c` "é"'

    run = work({"command": "cat; echo; env | grep _KEY", "key_env": "ITS_KEY"}, prompt)

    assert run.output["said"]["output"] == f"{prompt}\nITS_KEY=[redacted]\n"
    assert (
        run.output["files"],
        Decimal(schemas.Run.of(run).cost_usd),
        schemas.Run.of(run).cost_incomplete,
    ) == ([], 0, True)
    client.force_login(owner)
    assert "No cost reported for 1 call" in client.get(run.get_absolute_url()).text
    assert "cost not known" in client.get("/runs/?state=all").text


def test_a_key_that_is_written_into_a_file_is_not_kept(work, monkeypatch):
    monkeypatch.setenv("ITS_KEY", KEY)

    run = work({"command": "echo $ITS_KEY > .env", "key_env": "ITS_KEY"})

    assert ("wrote its key" in run.detail, bytes(Attempt.objects.get().patch)) == (True, b"")


@pytest.mark.postgresql
def test_a_long_coding_session_halts_nothing_under_the_default_budget_and_limits(work, engine):
    upgrade = import_module("loops.engine.migrations.0004_cache_reads_and_next_call")
    engine.apply(upgrade.DEFAULT_BUDGET.format(tokens=500_000))  # An upgraded console's, which is the smaller.
    usage = {"cache_read_input_tokens": 9_000_000, "cache_creation_input_tokens": 300_000, "output_tokens": 40_000}

    run = work({"command": f"echo '{json.dumps(RESULT | {'total_cost_usd': 1.9, 'usage': usage})}'"})

    assert (schemas.Run.of(run).tokens.input, run.spent.tokens) == (9_300_000, 340_000)
    engine.model.script = [says("Hi.")]
    assert engine.run_agent(name="other").state == "succeeded"


def test_a_spent_budget_starts_no_cli(work, engine):
    engine.apply("{kind: budget, name: none, period: day, usd: 0}")

    run = work({"command": FIX})

    assert (run.reason, run.tool_calls) == ("budget", 0)


def test_a_ruling_that_caps_spending_starts_no_cli(work, engine):
    engine.rule(rule={"kind": "spend_cap", "usd": 0})

    run = work({"command": FIX})

    assert (run.entries.get(name="coding_cli").state, run.tool_calls) == ("refused", 0)


def test_a_missing_key_is_named_and_costs_nothing(work, monkeypatch):
    monkeypatch.delenv("CODEX_API_KEY", raising=False)

    run = work("codex")

    assert ("CODEX_API_KEY is not set" in run.detail, run.unknown_costs, Item.objects.get().attempts) == (True, 0, 0)


@pytest.mark.parametrize(
    ("command", "attempts"),
    [
        ("no-such-cli", 0),
        ("""echo '{"is_error": true, "result": "Invalid API key", "total_cost_usd": 0}'; exit 1""", 0),
        ("""echo '{"type": "turn.failed", "error": {"message": "Overloaded."}}'; exit 1""", 0),
        ("echo I could not mend it; exit 1", 1),
    ],
)
def test_a_command_that_never_came_to_its_task_uses_up_no_attempt(work, command, attempts):
    run = work({"command": command})

    assert (run.state, Item.objects.get().attempts) == ("succeeded" if attempts else "failed", attempts)


def test_a_codex_that_cannot_list_its_models_works_once_and_is_given_no_list(work, tmp_path, monkeypatch):
    monkeypatch.setenv("CODEX_API_KEY", KEY)
    (codex := tmp_path / "bin" / "codex").parent.mkdir()
    codex.write_text('#!/bin/sh\ntouch "asked-$1"; echo "$@"')
    codex.chmod(0o755)

    output = work("codex", more=f"sandbox: {{read: [{codex.parent}]}}").output

    assert (output["files"], "model_catalog_json" in output["said"]["output"]) == (["asked-exec"], False)


def test_at_its_time_cap_a_cli_is_ended_and_its_work_so_far_is_kept(work):
    run = work({"command": f"{FIX}; sleep 60", "seconds": 1}, more="sandbox: {network: true}")

    assert (run.output["said"]["exit_code"], run.output["files"], run.unknown_costs) == (124, ["calc.sh"], 1)


def test_tokens_without_a_cost_are_priced_only_if_there_is_a_price():
    usage = {"input_tokens": 1000, "cached_input_tokens": 400, "cache_write_input_tokens": 100, "output_tokens": 50}
    events = [
        {"type": "item.completed", "item": {"type": "agent_message", "text": "Mended."}},
        {"type": "turn.completed", "usage": usage},
    ]
    output = "\n".join(["a warning", *map(json.dumps, events)])
    price = Price(input=Decimal(1), cached=Decimal("0.5"), cache_write=Decimal(2), output=Decimal(10))

    assert [read_output(output, each).cost for each in (price, None)] == [1_400_000, None]
    assert (read_output(output, None).words, read_output(output, None).usage.total) == ("Mended.", 1050)


def test_claude_code_stopped_at_its_budget_says_so_and_its_tokens_count():
    used = {"inputTokens": 1000, "outputTokens": 50, "cacheReadInputTokens": 400, "cacheCreationInputTokens": 100}
    stopped = {"total_cost_usd": 0.01, "usage": {"input_tokens": 0}, "errors": ["Reached maximum budget ($0.001)"]}

    account = read_output(json.dumps(stopped | {"modelUsage": {"one": used, "another": used}}), None)

    assert account[:3] == (stopped["errors"][0], Usage(input=3000, cached=800, cache_write=200, output=100), 10_000_000)


def test_codexs_failure_is_not_hidden_by_what_it_said_before():
    events = [
        {"type": "item.completed", "item": {"type": "agent_message", "text": "I will look."}},
        {"type": "turn.failed", "error": {"message": "No credit."}},
    ]
    assert read_output("\n".join(map(json.dumps, events)), None).words == "No credit."


@pytest.mark.parametrize(
    "line", ['{"total_cost_usd": -1}', '{"total_cost_usd": NaN}', '{"usage": 3}', '{"a":' * 9999], ids=range(4)
)
def test_nonsense_is_no_report(line):
    assert read_output(line, None).cost is None
