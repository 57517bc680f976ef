"""What is particular to OpenAI's APIs and to Codex, through the whole gateway."""

import pytest

from loops.engine.models import Entry, Run
from tests.standins.models import Freeform, calls, raw
from tests.support.gateway import MODELS

HI = [{"role": "user", "content": "Hi"}]
ASKING = {"/chat/completions": {"model": "gpt", "messages": HI}, "/responses": {"model": "gpt", "input": HI}}


def test_a_script_cannot_get_round_a_ruling_or_an_approval_on_a_tool_that_it_calls(gateway):
    gateway.define(approval=["refund"])
    gateway.engine.rule(rule={"kind": "forbid_tool", "tool": "exec_command", "when": "args.cmd == 'rm'"})
    gateway.engine.rule(rule={"kind": "forbid_tool", "tool": "*", "when": "args.input == 'stop'"})
    withheld = ["tools.exec_command({cmd: 'rm'})", "tools['exec_command']({})", "tools.mcp__shop__refund({})"]
    harmless = "await tools.view_image({path: 'refund.png'})"
    gateway.model.script = [calls(*(("functions::exec", Freeform(script)) for script in [*withheld, harmless]))]

    sent, note = gateway.post("/responses", ASKING["/responses"]).json()["output"]

    assert sent["input"] == harmless
    assert note["content"][0]["text"].count("Ruling 1 cannot judge") == 2
    assert "approvals cannot judge" in note["content"][0]["text"]


@pytest.mark.parametrize(
    ("path", "stream"), [("/chat/completions", False), ("/responses", False), ("/responses", True)]
)
def test_an_error_that_comes_as_a_200_costs_nothing_and_is_retried_only_if_it_may_pass(gateway, path, stream):
    gateway.model.script = [raw({"error": {"message": "Nope.", "code": code}}) for code in (429, 400)]
    busy, wrong = (gateway.post(path, ASKING[path] | {"stream": stream}, run="one") for _ in range(2))
    assert "Nope." in busy.json()["error"]["message"]
    assert "retry-after" in busy.headers
    assert wrong.headers["x-should-retry"] == "false"
    assert (gateway.run.cost, gateway.run.reserved_usd) == (0, 0)


def test_a_call_that_came_without_an_id_is_given_one_and_gets_its_result(gateway):
    gateway.model.script = [calls(("ls", {}), ids=[""]), calls(("ls", {}))]
    gateway.agent("chat", stream=False).say("Hi").report("a.txt")
    assert gateway.run.entries.filter(kind=Entry.Kind.TOOL, state="done").get().body.result == "a.txt"


def test_a_model_that_searches_by_itself_is_refused_before_any_run_opens(gateway):
    gateway.engine.apply(MODELS.format(url=gateway.model.url).replace("openai:stand-in", "openai:stand-in:online"))
    assert "searches" in gateway.post("/responses", ASKING["/responses"]).json()["error"]["message"]
    assert not Run.objects.exists()
