"""What runs is what was approved, once."""

import json

import pytest

pytestmark = pytest.mark.postgresql


def test_of_two_people_deciding_at_once_one_is_obeyed_and_the_other_is_told(shop):
    shop.call("users", "add", "second", "--role", "operator")
    shop.apply("""
        kind: loop
        name: refunds
        steps:
          - id: all
            for_each:
              items: [A, B, C]
              steps: [{id: pay, tool: {name: refund, args: {order: "{{ item }}", amount: 40}}}]
    """)
    run = shop.call("run", "refunds", status=4)
    shop.start_workers()
    obeyed = []
    for pause in run["pauses"]:
        order, racers = pause["args"]["order"], {}
        for who, amount in [("owner", 10), ("second", 20)]:
            args = json.dumps({"order": order, "amount": amount})
            decision = ["pauses", "approve", pause["id"], "--digest", pause["digest"], "--args", args, "--as", who]
            racers[amount] = shop.spawn(*decision)
        winner, loser = sorted(racers, key=lambda amount: racers[amount].wait())
        shop.finish(racers[winner])
        assert "already approved" in shop.finish(racers[loser], status=1)["error"]
        obeyed.append(("refund", order, winner))
    shop.wait_for_run(run, "succeeded")
    assert sorted(shop.effects) == sorted(obeyed)


def run_until_approval(shop):
    shop.apply("{kind: loop, name: refunds, steps: [{id: pay, tool: {name: refund, args: {order: A, amount: 40}}}]}")
    run = shop.call("run", "refunds", status=4)
    return run, run["pauses"][0]


def work_and_show(shop, run):
    shop.call("work", "--until-idle")
    return shop.call("runs", "show", run["id"])


def test_the_digest_of_one_call_approves_no_other(shop):
    (_, seen), (run, other) = run_until_approval(shop), run_until_approval(shop)
    shop.call("pauses", "approve", other["id"], "--digest", seen["digest"], status=1)
    assert (work_and_show(shop, run)["state"], shop.effects) == ("waiting", [])
    shop.call("pauses", "approve", other["id"], "--digest", other["digest"])
    assert (work_and_show(shop, run)["state"], shop.effects) == ("succeeded", [("refund", "A", 40)])


def test_a_call_whose_defaults_changed_after_its_approval_is_asked_about_again(shop):
    run, pause = run_until_approval(shop)
    shop.call("pauses", "approve", pause["id"], "--digest", pause["digest"])
    tools = shop.home / "tools" / "shop.py"
    tools.write_text(tools.read_text().replace('"USD")', '"USD", to: str = "card")'))
    run = work_and_show(shop, run)
    assert (run["state"], shop.effects) == ("waiting", [])
    assert run["pauses"][-1]["args"] == pause["args"] | {"to": "card"}


def test_a_denied_call_is_never_made(shop):
    run, pause = run_until_approval(shop)
    shop.call("pauses", "deny", pause["id"])
    run = work_and_show(shop, run)
    assert (run["state"], shop.effects) == ("failed", [])
    assert "denied" in run["detail"]
