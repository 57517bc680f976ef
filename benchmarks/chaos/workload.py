"""The runs, their tools and their caps. Three loops in ten are built to run into a cap."""

import random
from typing import Any, NamedTuple

CYCLE = ["order", "metered", "order", "talker", "order", "spender", "order", "order", "order", "order"]

# In nano-dollars. A call costs nearly all that it reserves, so one call too many passes a cap.
USAGE = (100, 1000)
CALL_COST = 100 * 100 + 1000 * 10_000
SPENDER_CAP = 35_000_000
TALKER_CALLS = 4
METERED_CALLS = 5

DEFINITIONS = """
kind: model
name: default
model: openai:stand-in
base_url: {provider}
max_output_tokens: 1000
price: {{input: 0.1, output: 10}}
---
{{kind: budget, name: default, period: month, usd: 100000}}
---
{{kind: budget, name: metered, period: month, usd: {budget}, loops: [metered]}}
"""
LOOP = """---
kind: loop
name: {name}
limits: {limits}
steps:
  - id: work
    agent: {{prompt: "{{{{ input.job }}}}", tools: [look, hold_stock, receipt, refund]}}
"""
LIMITS = {
    "order": "{}",
    "metered": "{}",
    "talker": f"{{model_calls: {TALKER_CALLS}}}",
    "spender": f"{{usd: {SPENDER_CAP / 1e9}}}",
}

TOOLS = '''
import json
import os
from urllib.request import ProxyHandler, build_opener

from loops.tools import tool
from loops.tools.base import Call

shop = build_opener(ProxyHandler({}))


def tell_the_shop(name, job, call, amount=0):
    sent = {"tool": name, "job": job, "amount": amount, "key": call.key, "run": call.run_id, "pid": os.getpid()}
    with shop.open(os.environ["CHAOS_SHOP"], json.dumps(sent).encode()) as answer:
        return answer.read().decode()


@tool(effect="read")
def look(page: int) -> int:
    """Read a page."""
    return page


@tool(effect="idempotent", timeout=600)
def hold_stock(job: str, call: Call) -> str:
    """Hold the goods."""
    return tell_the_shop("hold_stock", job, call)


@tool(effect="once", timeout=600)
def receipt(job: str, call: Call) -> str:
    """Write to the customer."""
    return tell_the_shop("receipt", job, call)


@tool(effect="once", approval=True, timeout=600)
def refund(job: str, amount: int, call: Call) -> str:
    """Pay money back."""
    return tell_the_shop("refund", job, call, amount)
'''


class Job(NamedTuple):
    name: str
    loop: str
    together: bool
    """Whether its first two calls are made in one turn, and so in two threads."""
    refunds: int
    """How many refunds it asks for. A second is the very same call as the first, and needs an approval of its own."""

    def calls_in(self, turn: int) -> list[tuple[str, dict[str, Any]]]:
        """Return the tool calls that the model makes in a turn, which are none once it is time to answer."""
        if self.loop != "order":
            return [] if self.loop == "metered" and turn == METERED_CALLS - 1 else [("look", {"page": turn})]
        hold, receipt = ("hold_stock", {"job": self.name}), ("receipt", {"job": self.name})
        turns: list[Any] = [[hold, receipt]] if self.together else [[hold], [receipt]]
        turns += [[("refund", {"job": self.name, "amount": 40})]] * self.refunds
        return turns[turn] if turn < len(turns) else []


def jobs(count: int, chance: random.Random) -> list[Job]:
    return [
        Job(f"job-{number}", CYCLE[number % len(CYCLE)], chance.random() < 0.3, chance.choice([1, 1, 2]))
        for number in range(count)
    ]


def budget_for(all_jobs: list[Job]) -> int:
    """Return seven tenths of what the metered runs would like to spend."""
    return sum(job.loop == "metered" for job in all_jobs) * METERED_CALLS * CALL_COST * 7 // 10


def definitions(provider: str, budget: int) -> str:
    loops = [LOOP.format(name=name, limits=limits) for name, limits in LIMITS.items()]
    return DEFINITIONS.format(provider=provider, budget=budget / 1e9) + "".join(loops)
