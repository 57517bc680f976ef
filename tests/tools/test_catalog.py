import pytest

from loops.ops import health
from loops.tools import tool
from loops.tools.catalog import BUILT_IN_TOOLS, Catalog, UnknownTool
from loops.tools.mcp.spec import McpSpec
from rulings.base.errors import Refused


@pytest.fixture
def write(home):
    def write(file, name="answer", body="return 1", before=""):
        source = f"from loops.tools import tool\n{before}\n@tool\ndef {name}():\n    {body}\n"
        (home / "tools" / file).write_text(source)

    return write


def test_a_tool_file_can_be_added_edited_and_removed_without_a_restart(write, use, home):
    write("a.py")
    assert use("answer") == 1
    assert Catalog().get("answer") is Catalog().get("answer")
    write("a.py", body="return 2")
    assert use("answer") == 2
    (home / "tools" / "a.py").unlink()
    assert "answer" not in Catalog().names()


@pytest.mark.parametrize("fault", ["def (", "raise SystemExit(3)", "import not_installed", "tool(effect='write')"])
def test_a_broken_file_is_named_with_its_line_and_spares_the_others(write, use, fault):
    write("broken.py", name="lost", before=fault)
    write("fine.py")
    assert use("answer") == 1
    with pytest.raises(UnknownTool, match=r"'answer'.*tools/broken.py .*line 2\b"):
        use("anser")


def test_a_name_defined_twice_is_reported_and_neither_runs(write, use):
    write("a.py")
    write("b.py")
    with pytest.raises(UnknownTool, match=r"tools/a.py.*tools/b.py"):
        use("answer")


def test_a_tool_with_a_built_in_name_is_reported_and_neither_runs(write):
    write("a.py", name="notify", before="from loops.tools.builtin import recall")
    with pytest.raises(UnknownTool, match=r"'notify'.*Loopcourt.*tools/a.py"):
        Catalog().get("notify")
    assert Catalog().get("recall").name == "recall"
    (problem,) = Catalog().problems()
    assert all(name in problem for name in ("'notify'", "Loopcourt", "tools/a.py"))
    with pytest.raises(ValueError, match="already a built-in"):
        BUILT_IN_TOOLS.add(tool(name="notify")(lambda: None))


def test_a_servers_tools_are_named_without_contacting_it(site):
    catalog = Catalog([McpSpec(name="shop", url=site.serve("/mcp"), tools=["add", "recall"])])
    assert "add" in catalog.names()
    assert "server 'shop'" in catalog.problems()[0]
    assert site.requests == []


def test_apply_leads_with_the_cause_when_a_tool_cannot_be_used(engine, write):
    write("a.py", name="notify")
    write("b.py", name="greet", before="def (")
    for name, cause in [
        ("notify", "name: The tool 'notify' is defined by"),
        ("greet", "b.py failed to load at line 2"),
    ]:
        with pytest.raises(Refused, match=cause) as refusal:
            engine.apply(f"{{kind: loop, name: x, steps: [{{id: a, tool: {{name: {name}}}}}]}}")
        assert "add_goal" not in str(refusal.value)


@pytest.fixture
def later_built_in():
    """A built-in tool called `lookup`, as some later release might add."""
    with BUILT_IN_TOOLS.including(tool(name="lookup", effect="read")(lambda: "built in")):
        yield


def test_the_owners_tool_wins_over_a_later_built_in(engine, later_built_in):
    step = {"id": "a", "tool": {"name": "lookup"}}
    assert engine.run_steps(step).output == "built in"

    engine.tools("@tool\ndef lookup(order: str):\n    return order")
    with pytest.raises(Refused, match="lookup needs order"):
        engine.run_steps(step)
    assert engine.run_steps({"id": "a", "tool": {"name": "lookup", "args": {"order": "A1"}}}).output == "A1"
    assert Catalog().problems() == []
    assert "'lookup' from tools/shop.py" in tools_check().sentence
    assert tools_check().state == "ok"


def test_a_servers_tool_wins_over_a_later_built_in_too(later_built_in):
    servers = [McpSpec(name="shop", command="unused", tools=["lookup"])]
    survey = Catalog(servers).inventory()
    assert (survey.usable["lookup"].origin, list(survey.shadowed)) == ("the MCP server 'shop'", ["lookup"])
    assert Catalog(servers, built_in=["lookup"]).get("lookup").effect == "read"


def test_a_later_built_in_never_steps_in_for_a_tool_that_is_broken_or_doubled(db, write, use, later_built_in):
    write("a.py", name="lookup", before="import not_installed")
    with pytest.raises(UnknownTool, match=r"until tools/a.py"):
        use("lookup")
    write("b.py", name="lookup")
    write("c.py", name="lookup")
    with pytest.raises(UnknownTool, match=r"tools/b.py.*tools/c.py"):
        use("lookup")
    assert tools_check().state == "failing"
    assert "tools/a.py failed" in tools_check().sentence and "by tools/c.py" in tools_check().sentence


def tools_check():
    return next(check for check in health.examine() if check.name == "tools")


def test_a_model_is_not_sent_the_notes_on_a_class_that_a_tool_takes():
    assert "description" not in BUILT_IN_TOOLS["file_document"].parameters["$defs"]["Claim"]
