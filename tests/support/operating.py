"""Runs in the states that operators meet, made by the real engine."""

from django.test import Client
from django.utils.html import strip_tags

from tests.standins.models import calls, says
from tests.support.harness import REFUNDS

REFUND = ("refund", {"order": "A1", "amount": 40})
LATE_TOOL = '''
import time


@tool(timeout=1)
def wire(to: str) -> str:
    """Send money, once the bank has opened."""
    while not Path(__file__).with_name("bank-is-open").exists():
        time.sleep(0.01)
    happened("wire", to)
    return "Sent, reference W-7."
'''


def client_of(user):
    client = Client()
    client.force_login(user)
    return client


def words(response):
    """Return a page's text, without its markup and with single spaces."""
    return " ".join(strip_tags(response.text).split())


def paused_run(engine, *wanted, ticket="Broken mug"):
    engine.apply(REFUNDS)
    engine.model.script = [calls(("find_order", {"order": "A1"})), calls(*wanted or [REFUND]), says("Done.")]
    return engine.run("refunds", {"ticket": ticket})


def capped_run(engine, name="capped"):
    engine.model.script = [calls(("echo", {"value": 1})), says("So far, so good.")]
    return engine.run_agent("echo", name=name, limits={"model_calls": 1})


def echo_step(value, **more):
    return {"id": "say", "tool": {"name": "echo", "args": {"value": value}}, **more}


def failed_run(engine):
    return engine.run_steps(echo_step("{{ input.missing }}"), name="broken")
