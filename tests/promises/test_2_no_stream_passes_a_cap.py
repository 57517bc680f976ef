"""Agents that race through the gateway never pass a budget. The judge is what the provider would bill."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from decimal import Decimal

import httpx2
import pytest

from tests.standins.models import says
from tests.support.processes import wait_until

pytestmark = pytest.mark.postgresql
in_one_run_and_in_fifty = pytest.mark.parametrize("runs", [1, 50])

AGENTS = 50
USD_A_TOKEN = Decimal("0.001")  # Of output. Input is free, so a call reserves exactly $0.10.


class Provider:
    """Bills each request that reaches it, and holds every stream in mid-reply until `go_on` is set."""

    def __init__(self, model, share_of_allowance):
        self.share, self.bills, self.go_on = share_of_allowance, [], threading.Event()
        model.respond = self.respond

    def respond(self, body):
        written = int((body.get("max_completion_tokens") or body["max_tokens"]) * self.share)
        self.bills.append(written * USD_A_TOKEN)
        return says("One two three four.", usage=(10, written)).paused(self.go_on, after="two")


@pytest.fixture
def token(console, model):
    console.apply(f"""
        {{kind: model, name: default, model: "openai:stand-in", base_url: "{model.url}", max_output_tokens: 100,
          price: {{input: 0, output: 1000}}}}
        ---
        {{kind: budget, name: small, usd: 1.05}}
        ---
        {{kind: loop, name: coding, gateway: {{models: [default]}}, limits: {{usd: 10}}}}
    """)
    return console.call("tokens", "make", "agents", "--loop", "coding")["token"]


@pytest.fixture
def race(console, token):
    """Return a function that starts 50 streams, and returns their futures and a list of those that have begun."""

    def stream(url, run, number, begun):
        body = {"model": "default", "stream": True, "messages": [{"role": "user", "content": f"Task {number}."}]}
        request = {"url": f"{url}/gateway/v1/chat/completions", "json": body, "headers": {"Loopcourt-Run": run}}
        with suppress(httpx2.TransportError), client.stream("POST", **request) as response:
            if response.status_code != 200:
                return response.status_code
            begun.append(number)
            return "whole" if response.read().endswith(b"data: [DONE]\n\n") else "broken off"
        return "cut"

    def race(urls, runs):
        begun = []
        jobs = [(urls[each % len(urls)], f"run-{each % runs}", each, begun) for each in range(AGENTS)]
        return [agents.submit(stream, *job) for job in jobs], begun

    limits, key = httpx2.Limits(max_keepalive_connections=0), {"Authorization": f"Bearer {token}"}
    with httpx2.Client(headers=key, limits=limits, timeout=60) as client, ThreadPoolExecutor(AGENTS) as agents:
        yield race
        for process in console.processes:  # After a failure, streams that are still held would never end.
            process.kill()


def ends_of(streams):
    return Counter(stream.result() for stream in streams)


def books(console):
    """Return what the budget has spent and reserved, once the runs and their entries are seen to agree with it."""
    (small,) = (budget for budget in console.call("budgets", "list") if budget["name"] == "small")
    spent, reserved = Decimal(small["spent_usd"]), Decimal(small["reserved_usd"])
    assert console.query("SELECT sum(cost), sum(reserved_usd) FROM engine_run") == [(spent * 10**9, reserved * 10**9)]
    assert console.query("SELECT sum(cost) FROM engine_entry") == [(spent * 10**9,)]
    return spent, reserved


@in_one_run_and_in_fifty
def test_fifty_streams_through_two_web_processes_spend_what_a_budget_holds_and_no_more(console, model, race, runs):
    provider = Provider(model, share_of_allowance=Decimal("0.6"))
    webs = [console.spawn("web", "--port", "0") for _ in range(2)]
    streams, begun = race([console.ready(web)["url"] for web in webs], runs)

    wait_until(lambda: len(begun) >= 10)
    assert books(console) == (0, 1) and len(provider.bills) == 10
    provider.go_on.set()

    # Each gives back $0.04, which those that waited may use. After 16, a worst case no longer fits.
    assert ends_of(streams) == {"whole": 16, 402: 34}
    assert books(console) == (sum(provider.bills), 0) == (Decimal("0.96"), 0)
    assert console.query("SELECT count(DISTINCT run_id) FROM engine_entry WHERE cost > 0") == [(min(runs, 16),)]


@in_one_run_and_in_fifty
def test_streams_that_die_with_the_web_process_stay_charged_and_new_ones_get_only_the_rest(console, model, race, runs):
    provider = Provider(model, share_of_allowance=1)
    console.env["LOOPCOURT_LEASE_SECONDS"] = "3"
    web = console.spawn("web", "--port", "0")
    streams, begun = race([console.ready(web)["url"]], runs)
    wait_until(lambda: len(begun) >= 10)
    web.kill()
    assert ends_of(streams) == {"cut": AGENTS}

    provider.go_on.set()
    console.apply("{kind: budget, name: small, usd: 1.35}")
    del console.env["LOOPCOURT_LEASE_SECONDS"]
    streams, _ = race([console.ready(console.spawn("serve", "--port", "0"))["url"]], runs)

    assert ends_of(streams) == {"whole": 3, 402: 47}
    assert books(console) == (sum(provider.bills), 0) == (Decimal("1.3"), 0)
    assert console.query("SELECT count(*) FROM engine_entry WHERE unconfirmed") == [(10,)]
