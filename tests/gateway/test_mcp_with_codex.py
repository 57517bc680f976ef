"""The real Codex calls a console's tool through both the relay and the MCP endpoint."""

import json

from tests.standins.models import calls, says
from tests.support.gateway import MODELS, PROVIDER_KEY
from tests.support.processes import PATIENCE, wait_until

LOOP = "kind: loop\nname: coding\ngateway: {models: [claude, gpt], tools: [refund], approval: [refund]}"
UNASKED = 'mcp_servers.loopcourt.default_tools_approval_mode="approve"'  # Or Codex would ask its user too.


def test_codex_has_its_call_approved_once_and_made_once(console, model, clis):
    model.key = console.env["STAND_IN_KEY"] = PROVIDER_KEY
    console.env |= clis.environment(console.folder / "home")
    console.tools("")
    console.apply(f"{MODELS.format(url=model.url)}---\n{LOOP}")
    model.script = [calls(("mcp__loopcourt::refund", {"order": "A1", "amount": 5})), says("Refunded.")]

    command = ["codex", "exec", "--skip-git-repo-check", "-c", UNASKED, "Refund A1."]
    agent = console.spawn("exec", "coding", "--", *command, as_json=False)
    [(pause, digest)] = wait_until(lambda: console.query("SELECT id, digest FROM engine_pause"))
    console.call("pauses", "approve", pause, "--digest", digest, "--args", '{"order": "A1", "amount": 3}')

    assert agent.wait(PATIENCE) == 0
    assert "mcp__loopcourt" in json.dumps(model.requests[0])
    assert "Refunded 3.0 USD." in json.dumps(model.requests[-1]) and console.effects == [("refund", "A1", 3)]
    made = console.query("SELECT name, state FROM engine_entry WHERE kind = 'tool'")
    assert (made, len(console.query("SELECT id FROM engine_pause"))) == ([("mcp__loopcourt__refund", "done")], 1)
