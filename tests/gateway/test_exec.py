"""`loopcourt exec`, as real processes and under real bubblewrap."""

import shutil
import sys

import pytest

from tests.standins.models import says
from tests.support.gateway import MODELS, PROVIDER_KEY
from tests.support.processes import PATIENCE

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="This needs bubblewrap.")

ASK = """
import json, os, urllib.request
body = {"model": "claude", "max_tokens": 100, "stream": True, "messages": [{"role": "user", "content": "Hello"}]}
headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"], "anthropic-version": "2023-06-01"}
request = urllib.request.Request(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", json.dumps(body).encode(), headers)
for line in urllib.request.urlopen(request):
    print(line.decode(), end="", flush=True)
"""
AGENT = [sys.executable, "-IS", "-c", ASK]


@pytest.fixture
def console(console, model):
    model.key = console.env["STAND_IN_KEY"] = PROVIDER_KEY
    console.apply(MODELS.format(url=model.url) + "---\nkind: loop\nname: coding\ngateway: {models: [claude, gpt]}\n")
    return console


def start(console, *command, loop="coding"):
    return console.spawn("exec", loop, "--", *command, as_json=False)


def finished(process):
    """Return the exit status, standard output and the lines of standard error."""
    process.wait(PATIENCE)
    assert "Traceback" not in process.err.read_text()
    return process.returncode, process.out.read_text(), process.err.read_text().splitlines()


def runs(console):
    return console.query("SELECT state, cost, reserved_tokens FROM engine_run ORDER BY id")


@pytest.mark.postgresql
def test_a_command_is_one_run_with_no_web_process(console, model):
    model.script = [says("Done", usage=(1_000_000, 1000))]

    status, out, err = finished(start(console, *AGENT))

    assert (status, runs(console)) == (0, [("succeeded", 1_002_000_000, 0)])
    assert out.startswith("event: message_start")
    assert (err[0], err[-1]) == (
        "Run 1 of coding: http://127.0.0.1:8000/runs/1/",
        "Run 1 succeeded: 1 model call, $1.00.",
    )
    assert any("without a password" in line for line in err) == bool(console.database)
