"""Loopcourt, through the service that `loopcourt run` calls, with two budgets and 20 rulings in force."""

import json

from django.db import connection

from benchmarks.engines import workload
from benchmarks.engines.workload import Contender
from loops.engine import runs
from loops.engine.applying import apply_text
from loops.providers.messages import Reply, Request, ToolCall, Usage
from loops.providers.spec import IN_PROCESS_PROVIDERS, ModelSpec
from loops.tools import tool
from loops.tools.catalog import BUILT_IN_TOOLS
from rulings.law.drafts import Draft
from rulings.law.recording import record
from rulings.people.models import User

DEFINITIONS = """
kind: model
name: default
model: instant:model
max_output_tokens: 256
price: {input: 0.40, output: 1.60}
---
kind: budget
name: default
period: day
usd: 10000
---
kind: budget
name: turns
period: month
tokens: 100000000000
loops: [turns]
---
kind: loop
name: turns
limits: {model_calls: 1000, usd: 100, tokens: 1000000000}
steps:
  - id: work
    agent: {prompt: "{{ input.turns }}", tools: [look_up]}
"""


def answer(spec: ModelSpec, request: Request) -> Reply:
    turn = len(request.messages) // 2
    usage = Usage(input=100 + 300 * turn, output=20)
    if turn == int(request.messages[0].text):
        return Reply(text="Done.", usage=usage)
    call = workload.model(turn)
    return Reply(calls=[ToolCall(id=call["id"], name=call["name"], arguments=json.dumps(call["args"]))], usage=usage)


def look_up(page: int) -> str:
    """Give a page."""
    return workload.look_up(page)


def ruling(number: int) -> Draft:
    """Return one of 20 rulings: four are advice, four forbid a host, and twelve are conditions on the one tool."""
    rules = [
        None,
        {"kind": "forbid_host", "host": f"host-{number}.example"},
        {"kind": "require_approval", "tool": "look_up", "when": f"args.page > {1000 + number}"},
        *[{"kind": "forbid_tool", "tool": "look_up", "when": f"args.page == {-1 - number}"}] * 2,
    ]
    return Draft.model_validate({"text": f"Sample ruling {number}.", "rule": rules[number % 5]})


def contender() -> Contender:
    IN_PROCESS_PROVIDERS.add(instant=answer)
    BUILT_IN_TOOLS.add(tool(effect="once")(look_up))
    owner = User.objects.create(username="owner", role="owner")
    apply_text(owner, DEFINITIONS, "benchmark")
    record(owner, [ruling(number) for number in range(20)])

    def run(turns: int) -> None:
        ended = runs.run_here(owner, "turns", {"turns": turns})
        assert (ended.state, ended.tool_calls) == ("succeeded", turns), ended.detail
        connection.close()

    return Contender("Loopcourt", run, "public")
