"""No call starts that could pass a cap, however many workers race."""

import subprocess
import sys
import threading
import time
from decimal import Decimal

import pytest

from tests.standins.models import says
from tests.support.operating import client_of, words
from tests.support.processes import wait_until

pytestmark = pytest.mark.postgresql

QUEUE_TWENTY = """
import django
django.setup()
from loops.engine import runs
from rulings.people.models import User
for _ in range(20):
    runs.start(User.objects.get(), "hello")
"""


def test_twenty_runs_racing_for_one_budget_spend_what_it_holds_and_no_more(shop, model):
    # A call reserves about $0.00134 and costs $0.0012. Seven fit in the budget, and an eighth might not.
    shop.apply(f"""{shop.model_yaml}
        {{kind: budget, name: small, usd: 0.0096}}
        ---
        {{kind: loop, name: hello, steps: [{{id: say, generate: {{prompt: Hi}}}}]}}
    """)
    del shop.env["LOOPCOURT_LEASE_SECONDS"]  # On a busy machine a short lease runs out, and lost calls are charged.
    flying, most, counting = [], [], threading.Lock()

    def respond(body):
        with counting:
            flying.append(body)
            most.append(len(flying))
        time.sleep(0.5)
        flying.pop()
        return says("Hi.", usage=(1000, 100))

    model.respond = respond
    env = {**shop.env, "DJANGO_SETTINGS_MODULE": "console.settings"}
    subprocess.run([sys.executable, "-c", QUEUE_TWENTY], env=env, check=True)
    racers = [shop.spawn("work", "--until-idle") for _ in range(2)]
    shop.start_workers()
    wait_until(lambda: shop.query("SELECT count(*) FROM engine_run WHERE ended_at IS NOT NULL") == [(20,)])
    for racer in racers:
        shop.finish(racer)

    ends = [(run["state"], run["reason"]) for run in shop.call("runs", "list")]
    assert (ends.count(("succeeded", None)), ends.count(("halted", "budget")), len(model.requests)) == (7, 13, 7)
    assert max(most) > 1, "The runs never raced."
    (small,) = (budget for budget in shop.call("budgets", "list") if budget["name"] == "small")
    assert (Decimal(small["spent_usd"]), small["reserved_usd"]) == (Decimal("0.0084"), "0")


def test_a_run_never_starts_a_call_that_could_pass_its_own_limit(shop, model):
    shop.apply(f"""{shop.model_yaml}
        {{kind: loop, name: hello, limits: {{usd: 0.001}}, steps: [{{id: say, generate: {{prompt: Hi}}}}]}}
    """)
    model.respond = lambda body: says("Hi.")
    run = shop.call("run", "hello", status=None)
    assert (run["state"], run["reason"], model.requests) == ("halted", "cost_cap", [])


def test_a_providers_overrun_is_charged_in_full_and_shown(engine):
    engine.model.script = [says("Hi.", usage=(100, 50_000))]
    run = engine.run_agent(limits={"usd": 0.01})
    assert run.cost == 100 * 1000 + 50_000 * 2000
    assert "Overrun" in words(client_of(engine.owner).get(run.get_absolute_url()))
