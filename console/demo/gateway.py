"""The scene of a coding agent at the gateway. The gateway is the real one, and a script stands in for the provider."""

import json
from datetime import timedelta
from itertools import count
from typing import Any

from pydantic_core import to_json

from console.demo.script import Timeline
from loops.engine import pauses, store
from loops.engine.exceptions import Blocked
from loops.gateway import callers, sessions, turns
from loops.gateway.protocols.anthropic import Messages
from loops.gateway.requests import Incoming
from loops.providers.spec import ModelSpec
from rulings.workspace import preferences

DEFINITIONS = """
kind: model
name: claude
description: No such server exists. The demo's session with it was scripted, and its prices are invented.
model: anthropic:sample-model
base_url: https://models.example
api_key_env: SAMPLE_MODEL_KEY
max_output_tokens: 4000
price: {input: 3, cached: 0.3, output: 15}
---
kind: loop
name: coding
description: Sessions of a coding agent on a laptop, which gets its model through the gateway.
gateway:
  models: [claude]
  usd_a_day: 10
"""
RULINGS = {
    "forbid_tool": ("--force", "Nobody rewrites the shop's history. No push is forced."),
    "require_approval": ("git push", "A person sees each push before it leaves the laptop."),
}
HEADERS = {"user-agent": "claude-cli/2.1.0 (sample)", "anthropic-version": "2023-06-01", "loopcourt-run": "sample"}
INSTRUCTIONS = "You are a coding agent in the repository of a shop that posts teapots to the Moon. Be brief."
FAILED_TEST = "FAILED tests/test_postage.py::test_two_teapots_share_a_box\nE   assert 24 == 12\n1 failed, 41 passed"
PUSHED = "To shop.example:shop.git\n * [new branch]      HEAD -> fix-postage"
EDIT = {"file_path": "shop/postage.py", "old_string": "len(items) * RATE", "new_string": "len(boxes(items)) * RATE"}


class Agent:
    """A client of Anthropic's Messages API, which sends its whole history each time."""

    def __init__(self, demo: Timeline) -> None:
        self.demo, self.protocol, self.ids = demo, Messages(), count(1)
        self.history: list[dict[str, Any]] = []

    def connect(self) -> None:
        self.secret = str(store.named(ModelSpec, "claude").key_name)
        preferences.save_secret(self.demo.owner, self.secret, "not-a-real-key")
        self.key = sessions.make_token(self.demo.operator, "laptop", "coding")[1]

    def hear(self, content: Any) -> None:
        self.history.append({"role": "user", "content": content})

    def ask(self, text: str, tool: str = "", **args: str) -> None:
        """Send the history, and have the provider answer with these words and this call."""
        caller, protocol = callers.authenticate(self.key), self.protocol
        body = {"model": "claude", "max_tokens": 4000, "system": INSTRUCTIONS, "messages": self.history}
        request = protocol.read_request(body, HEADERS)
        turn = turns.begin(caller, Incoming(protocol, body, HEADERS, request, caller.model_named("claude", protocol)))
        assert isinstance(turn, turns.OpenTurn)
        call = [{"type": "tool_use", "id": f"toolu_{next(self.ids)}", "name": tool, "input": args}] if tool else []
        reply: dict[str, Any] = {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "text", "text": text}, *call],
        }
        reply["stop_reason"] = "tool_use" if call else "end_turn"
        reply["usage"] = {"input_tokens": len(json.dumps(body)) // 4, "output_tokens": len(json.dumps(reply)) // 4}
        self.turn, self.reply = turn, reply
        self._receive(turns.settle(caller, turn, protocol.read_reply(reply), lambda: to_json(reply)))

    def get_approval(self, **edits: str) -> None:
        pause = self.turn.turn.session.run.pauses.open().get()
        pauses.approve(self.demo.owner, pause, pause.digest, pause.args | edits)
        reply = self.protocol.read_reply(self.reply).reply
        self._receive(turns.judge_again(callers.authenticate(self.key), self.turn, reply))

    def _receive(self, outcome: turns.Outcome) -> None:
        if not isinstance(outcome, Blocked):
            self.history.append({"role": "assistant", "content": self.protocol.amend(self.reply, outcome)["content"]})

    def report(self, result: str) -> None:
        (call,) = (block for block in self.history[-1]["content"] if block["type"] == "tool_use")
        self.hear([{"type": "tool_result", "tool_use_id": call["id"], "content": result}])

    def leave(self) -> None:
        sessions.close(self.turn.turn.session, 0)
        preferences.remove_secret(self.demo.owner, self.secret)  # So that nothing ever calls that address.


def plan_session(demo: Timeline) -> None:
    """Plan a session in which a ruling refuses one command, and a person edits and approves another."""
    demo.at(demo.ago(days=2), demo.apply, DEFINITIONS)
    for kind, (words, text) in RULINGS.items():
        rule = {"kind": kind, "tool": "Bash", "when": f"'{words}' in args.command"}
        demo.rule(demo.ago(days=2), {"text": text, "rule": rule, "loops": ["coding"]})
    agent, start = Agent(demo), demo.ago(minutes=200)
    script = [
        agent.connect,
        lambda: agent.hear("Two teapots in one box are charged postage twice. Fix it, and push the fix."),
        lambda: agent.ask("I will run the tests first, to see it fail.", "Bash", command="pytest -q"),
        lambda: agent.report(FAILED_TEST),
        lambda: agent.ask("Postage is counted by item, and should be counted by box.", "Edit", **EDIT),
        lambda: agent.report("shop/postage.py has been updated."),
        lambda: agent.ask("Now the tests again.", "Bash", command="pytest -q && git commit -qam 'Charge by the box'"),
        lambda: agent.report("42 passed"),
        lambda: agent.ask(
            "They pass. The remote has moved on, so I will overwrite it.", "Bash", command="git push --force"
        ),
        lambda: agent.hear("Quite right. Rebase, and push it in the usual way."),
        lambda: agent.ask("I will rebase first.", "Bash", command="git pull --rebase && git push origin main"),
        lambda: agent.get_approval(command="git pull --rebase && git push origin HEAD:fix-postage"),
        lambda: agent.report(PUSHED),
        lambda: agent.ask("Postage is now charged once for each box. The fix is on the branch fix-postage."),
        agent.leave,
    ]
    for number, act in enumerate(script):
        demo.at(start + timedelta(seconds=6 * number), act)
