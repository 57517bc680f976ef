"""The real engine, driven from a test in this process."""

import json
from textwrap import dedent

from django.db.models import F

from loops.budgets.ledger import quarter_of
from loops.budgets.models import Meter, Spend
from loops.engine import pauses, runs, worker
from loops.engine.applying import apply_text
from rulings.law.drafts import Draft
from rulings.law.recording import record

SHOP = '''
import json
from pathlib import Path

from loops.tools import tool


def happened(*what):
    with (Path(__file__).parent.parent / "effects").open("a") as ledger:
        ledger.write(json.dumps(what) + "\\n")


@tool(effect="read")
def find_order(order: str) -> dict:
    """Look an order up."""
    return {"order": order, "total": 40}


@tool(effect="once", approval=True)
def refund(order: str, amount: float, currency: str = "USD") -> str:
    """Refund an order."""
    happened("refund", order, amount)
    return f"Refunded {amount} {currency}."


@tool
def append_log(line: str) -> str:
    """Write a line down."""
    happened("log", line)
    return line


@tool(effect="read")
def echo(value: object = None) -> object:
    """Give the value back."""
    return value
'''

REFUNDS = """
kind: loop
name: refunds
steps:
  - id: handle
    agent:
      prompt: "Handle this ticket: {{ input.ticket }}"
      tools: [find_order, refund, ask_user]
"""


def spend(lineage, at, amount):
    """Charge an amount to the budgets, as if some other run had spent it."""
    Meter.objects.update(usd=F("usd") + amount.usd, tokens=F("tokens") + amount.tokens)
    row, _ = Spend.objects.get_or_create(quarter=quarter_of(at), lineage=lineage)
    Spend.objects.filter(pk=row.pk).update(usd=F("usd") + amount.usd, tokens=F("tokens") + amount.tokens)


class Engine:
    """A console with the shop's tools, and a stand-in model called `default` at $1 in and $2 out per million."""

    def __init__(self, owner, home, model):
        self.owner, self.home, self.model = owner, home, model
        self.tools("")
        self.apply(f"""
            kind: model
            name: default
            model: openai:stand-in
            base_url: {model.url}
            max_output_tokens: 100
            price: {{input: 1, cached: 0.25, output: 2}}
        """)

    def tools(self, source):
        """Add tools to the shop's. They can call `happened(...)`, which `effects` reads back."""
        (self.home / "tools" / "shop.py").write_text(SHOP + dedent(source))

    @property
    def effects(self):
        ledger = self.home / "effects"
        return [tuple(json.loads(line)) for line in ledger.read_text().splitlines()] if ledger.exists() else []

    def apply(self, text):
        return apply_text(self.owner, dedent(text), "test.yaml")

    def rule(self, text="So ruled.", **fields):
        """Record a ruling: `rule(rule={"kind": "forbid_tool", "tool": "refund"}, loops=["refunds"])`."""
        return record(self.owner, [Draft.model_validate({"text": text, **fields})])[0]

    def run(self, loop, given=None):
        return runs.run_here(self.owner, loop, given)

    def run_steps(self, *steps, given=None, name="test", **fields):
        self.apply(json.dumps({"kind": "loop", "name": name, "steps": steps, **fields}))
        return self.run(name, given)

    def run_agent(self, *tools, **fields):
        return self.run_steps({"id": "work", "agent": {"prompt": "Go.", "tools": tools}}, **fields)

    def settle(self, run):
        """Work all that is due, and return the run as it then stands."""
        worker.work_until_idle()
        return runs.get(run.pk)

    def approve(self, run, args=None):
        pause = run.pauses.open().first()
        pauses.approve(self.owner, pause, pause.digest, args)
        return self.settle(run)

    def resume(self, run, **limits):
        return self.settle(runs.resume(self.owner, run, limits))

    def last_told(self):
        """Return what the model was sent since its previous reply, as one text."""
        messages = self.model.requests[-1]["messages"]
        replies = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
        return "\n".join(message["content"] for message in messages[replies[-1] + 1 if replies else 0 :])
