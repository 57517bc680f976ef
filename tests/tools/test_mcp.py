import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import ValidationError

from loops.providers.event_loop import portal
from loops.tools import Call, OutcomeUnknown, ToolError
from loops.tools.catalog import Catalog, UnknownTool
from loops.tools.mcp import connections
from loops.tools.mcp.connections import close_all
from loops.tools.mcp.spec import McpSpec
from rulings.workspace import secrets
from tests.standins import mcp_server

pytestmark = pytest.mark.slow

TOKEN = "token-for-the-shop"
TOOLS = [{"name": "add", "alias": "sum", "effect": "read"}, "refuse", "whoami", "hang", "ad"]
STDIO = McpSpec(name="shop", command=sys.executable, args=[mcp_server.__file__], tools=[*TOOLS, "crash"])


@pytest.fixture(scope="module", autouse=True)
def url():
    with mcp_server.over_http(TOKEN) as url:
        yield url
        portal().call(close_all)


@pytest.fixture(params=["stdio", "http"])
def server(request, url, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    return STDIO if request.param == "stdio" else McpSpec(name="web", url=url, token_env="SHOP_TOKEN", tools=TOOLS)


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def gone(pid):
    try:
        os.kill(pid, 0)
        with open(f"/proc/{pid}/stat") as stat:  # noqa: PTH123
            return ") Z " in stat.read()  # In a container, nothing may be there to reap an orphan.
    except ProcessLookupError:
        return True
    except FileNotFoundError:
        return False


def test_allowed_tools_are_described_validated_and_called(server, use):
    add = Catalog([server]).get("sum")
    assert (add.description, add.effect, Catalog([server]).get("refuse").effect) == ("Add two numbers.", "read", "once")
    assert add.validate({"left": 1}) == {"left": 1, "right": 10}
    assert use("sum", servers=[server], left=1) == 11
    with pytest.raises(ToolError, match="mean 'right'"):
        add.validate({"left": 1, "rihgt": 2})
    with pytest.raises(ToolError, match="No such order"):
        use("refuse", servers=[server])
    with pytest.raises(UnknownTool):
        use("add", servers=[server])
    with pytest.raises(ToolError, match=r"no tool 'ad'.*'add'"):
        use("ad", servers=[server])


def test_a_server_that_prints_too_long_a_line_is_ended(use, monkeypatch):
    monkeypatch.setattr(connections, "LARGEST_REPLY", 20_000)
    monkeypatch.setenv("PADDING", "x" * 20_000)
    wordy = STDIO.model_copy(update={"name": "wordy", "env": ["PADDING"]})
    with pytest.raises(OutcomeUnknown, match="20,000 bytes"):
        use("whoami", servers=[wordy])


def test_an_abandoned_call_has_an_unknown_outcome_and_the_server_goes_on(server, use, tmp_path):
    hang, call, marker = Catalog([server]).get("hang"), Call(1, "watch", "k"), tmp_path / "started"
    with ThreadPoolExecutor() as pool:
        running = pool.submit(hang.run, {"marker": str(marker)}, call)
        until(marker.exists)
        call.abandoned.set()
    assert isinstance(running.exception(), OutcomeUnknown)
    assert use("sum", servers=[server], left=2) == 12


def test_a_death_while_idle_is_mended_and_a_death_in_a_call_is_an_unknown_outcome(use):
    pid = use("whoami", servers=[STDIO])["pid"]
    assert use("whoami", servers=[STDIO])["pid"] == pid
    os.kill(pid, signal.SIGKILL)
    assert use("whoami", servers=[STDIO])["pid"] != pid
    with pytest.raises(OutcomeUnknown):
        use("crash", servers=[STDIO])


def test_a_server_gets_only_the_named_secrets_and_is_replaced_when_they_change(db, use, monkeypatch):
    monkeypatch.setenv("OTHER_KEY", "not for the shop")
    server = STDIO.model_copy(update={"env": ["SHOP_KEY"]})
    with pytest.raises(ToolError, match="needs SHOP_KEY"):
        use("whoami", servers=[server])
    secrets.store("SHOP_KEY", "first-shop-key")
    first = use("whoami", servers=[server])
    assert first["env"]["SHOP_KEY"] == "first-shop-key"
    assert not first["env"].keys() & {"OTHER_KEY", "LOOPCOURT_HOME"}
    secrets.store("SHOP_KEY", "second-shop-key")
    assert use("whoami", servers=[server])["env"]["SHOP_KEY"] == "second-shop-key"
    until(lambda: gone(first["pid"]))


def test_a_server_that_cannot_be_reached_says_why(url, use, tmp_path):
    causes = {
        "No such file": {"command": str(tmp_path / "missing")},
        "no licence": {"command": sys.executable, "args": ["-c", "raise SystemExit('no licence')"]},
        "": {"url": url},
    }
    for cause, where in causes.items():
        with pytest.raises(ToolError, match=f"'bad' .*reached.*{cause}"):
            use("add", servers=[McpSpec(name="bad", tools=["add"], **where)])


def test_a_busy_server_does_not_outlive_a_killed_worker(tmp_path):
    marker = tmp_path / "pid"
    worker = f"""if True:
        import sys, django
        django.setup()
        from loops.tools import Call
        from loops.tools.catalog import Catalog, McpSpec
        catalog = Catalog([McpSpec.model_validate_json(sys.argv[1])])
        assert "hang" in catalog.names() and "mcp" not in sys.modules
        catalog.get("hang").run({{"marker": {str(marker)!r}, "deaf": True}}, Call(1, "watch", "k"))
    """
    with subprocess.Popen([sys.executable, "-c", worker, STDIO.model_dump_json()]) as process:
        try:
            until(lambda: process.poll() is not None or (marker.exists() and marker.read_text()))
        finally:
            process.kill()
    until(lambda: gone(int(marker.read_text())))


@pytest.mark.parametrize(
    ("fields", "told"),
    [
        ({}, "either 'command'"),
        ({"command": "x", "tools": []}, "at least 1"),
        ({"command": "x", "tools": ["a", "a"]}, "listed twice"),
        ({"command": "x", "tools": ["a.b"]}, "Give it an alias"),
        ({"command": "x", "env": ["KEY=value"]}, "not its value"),
        ({"command": "x", "token_env": "T"}, "only goes with 'url'"),
        ({"url": "shop"}, "must start with http"),
    ],
)
def test_a_wrong_definition_is_refused(fields, told):
    with pytest.raises(ValidationError, match=told):
        McpSpec(**{"name": "shop", "tools": ["add"]} | fields)
