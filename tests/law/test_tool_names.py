"""A ruling on a tool binds it under every name that a client gives it, and binds no other tool."""

import pytest

from loops.engine import store
from loops.engine.ruling_previews import preview
from rulings.law.drafts import Draft
from rulings.law.tool_names import names_tool
from tests.standins.models import calls, says

SERVERS = """
kind: mcp
name: my-shop
url: http://127.0.0.1:9/mcp
tools: [cancel, {name: create.credit, alias: credit}, {name: search, alias: shop_search}]
"""


def previewed(**rule):
    return preview(Draft.model_validate({"text": "So ruled.", "rule": {"kind": "forbid_tool", **rule}}))


def sent(gateway, *wanted):
    """Have a model ask for these calls, and return the names of those that reach the agent."""
    gateway.model.script = [calls(*((each, {}) if isinstance(each, str) else each for each in wanted))]
    return [name for _, name, _ in gateway.agent().say(f"Go on with {wanted}.").calls]


def test_a_name_means_its_tool_as_each_client_spells_it_and_no_other(engine):
    engine.apply(SERVERS)
    store.cached()
    same = {
        "refund": ["Refund", "mcp__shop__refund", "mcp_shop__refund", "mcp_a__refund_1f2e3d4c", "loopcourt_refund"],
        "get-order": ["mcp__shop__get-order", "mcp__shop__get_order"],
        "pay": ["mcp__my__shop__pay", "mcp__Shop__EU___pay", "mcp__shop___pay"],
        "bulk__pay": ["mcp__shop__bulk__pay"],
        "re*": ["mcp__shop__refund"],
        "cancel": ["my-shop_cancel", "my_shop__cancel"],
        "credit": ["mcp__my-shop__create_credit", "my-shop_create.credit"],
        "mcp__shop__refund": ["mcp_shop__refund"],
        "mcp__my-shop__create_credit": ["credit", "mcp__loopcourt__credit"],
        "mcp__my-shop__*": ["cancel", "mcp__my_shop__anything"],
    }
    other = {
        "refund": ["partial_refund", "bulk__refund", "mcp__refund__list", "mcp__shop__bulk_refund", "mcp_refund"],
        "get-order": ["get_order"],
        "shop*": ["mcp__shop__refund"],
        "search": ["shop_search"],
        "credit": ["mcp__bank__create_credit"],
        "mcp__shop__refund": ["refund", "mcp__bank__refund"],
        "mcp__*": ["cancel"],
    }
    assert [(name, tool) for name, tools in same.items() for tool in tools if not names_tool(name, tool)] == []
    assert [(name, tool) for name, tools in other.items() for tool in tools if names_tool(name, tool)] == []


@pytest.mark.parametrize(
    ("when", "allowed"),
    [
        ("tool == 'refund'", ["partial_refund"]),
        ("'mcp__shop__refund' == tool", ["refund", "partial_refund"]),
        ("tool not in ['ls', 'refund']", ["refund", "mcp__shop__refund"]),
        ("tool.startswith('mcp__')", ["refund", "partial_refund"]),
    ],
)
def test_a_condition_knows_a_tool_by_any_of_its_names(gateway, when, allowed):
    gateway.engine.rule(rule={"kind": "forbid_tool", "tool": "*", "when": when})
    assert sent(gateway, "refund", "mcp__shop__refund", "partial_refund") == allowed


def test_a_ruling_follows_an_alias_that_is_defined_later(gateway):
    gateway.engine.rule(rule={"kind": "forbid_tool", "tool": "credit"})
    assert sent(gateway, "mcp__my-shop__create_credit")
    gateway.engine.apply(SERVERS)
    assert not sent(gateway, "mcp__my-shop__create_credit")


@pytest.mark.postgresql
def test_a_rate_limit_has_one_count_for_all_of_a_tools_names(gateway):
    gateway.engine.rule(rule={"kind": "rate_limit", "tool": "echo", "calls": 3})
    gateway.engine.run_steps({"id": "one", "tool": {"name": "echo"}})
    names = ["loud_echo", "mcp__shop__echo", "mcp_shop__echo", "echo"]
    assert sent(gateway, *names) == names[:3]


@pytest.mark.postgresql
def test_a_preview_knows_the_tools_that_agents_have_called_and_their_arguments(gateway):
    sent(gateway, ("Bash", {"command": "rm -r /"}), ("mcp__a__pay", {"amount": 5}), ("find_order", {"order": 7}))
    gateway.model.script = [calls(("made_up", {})), says("Oh.")]
    gateway.engine.run_agent("echo")

    for rule in (
        {"tool": "Bash", "when": "'rm' in args.command"},
        {"tool": "pay", "when": "tool == 'pay' and args.amount > 1"},
        {"tool": "find_order", "when": "args.order == 7"},  # The console's tool of that name takes a text.
    ):
        assert len(previewed(**rule).hits) == 1
    assert previewed(tool="pay", when="tool == 'pay' and args.amount > 1").warnings == []
    assert "Did you mean 'Bash'" in previewed(tool="Bsah").warnings[0]
    assert "Bash has no argument 'cmd'" in previewed(tool="Bash", when="'rm' in args.cmd").warnings[0]
    assert "made_up" not in previewed(tool="made_upp").warnings[0].removeprefix("'made_upp'")
