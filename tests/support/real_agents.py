"""Real clients, unchanged, under `loopcourt exec`. Each has one way to run a shell command."""

import json
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from loops.gateway import clients
from tests.support.clis import CONFINE
from tests.support.gateway import PROVIDER_KEY
from tests.support.processes import PATIENCE

PROMPT = "Fix the failing test."
DEFINITIONS = """
kind: model
name: claude
model: anthropic:claude-opus-5-6
{terms}
---
kind: model
name: gpt
model: openai:gpt-stand-in
{terms}
---
kind: loop
name: coding
gateway: {{models: [claude, gpt]}}
"""
TERMS = """base_url: {url}
api_key_env: STAND_IN_KEY
max_output_tokens: 20000
price: {{input: 3, cached: 0.3, cache_write: 3.75, output: 15}}"""


@dataclass(eq=False)
class Client:
    command: list
    tool: str = "shell"
    argument: str = "command"

    def runs(self, command):
        """Return the tool call that has this client run a shell command."""
        return self.tool, {self.argument: command}


def _program(name):
    return Client([*CONFINE, sys.executable, str(Path(__file__).parents[1] / "gateway" / "programs" / name)])


# With no network, Codex would wait five seconds at its exit to send its analytics.
CODEX = "codex exec --skip-git-repo-check -s danger-full-access -c analytics.enabled=false"
CLIENTS = {
    "claude-code": Client(["claude", "--allowedTools=Bash,Agent", "-p"], "Bash"),
    "codex": Client(CODEX.split(), "exec_command", "cmd"),
    "openai-chat": _program("with_chat_completions.py"),
    "openai-responses": _program("with_responses.py"),
    "anthropic": _program("with_anthropic.py"),
    "openai-agents": _program("with_agents_sdk.py"),
}


class Desk:
    """A console with the gateway loop `coding`, and a folder in which its agents work."""

    def __init__(self, console, model, clis):
        self.console, self.model, self.folder = console, model, console.folder
        model.key = PROVIDER_KEY
        self.environment = clis.environment(self.folder / "user")
        console.env |= self.environment | {"STAND_IN_KEY": PROVIDER_KEY, "CONFINE_LOG": str(self.folder / "sent")}
        console.apply(DEFINITIONS.format(terms=TERMS.format(url=model.url)))

    def rule(self, text, kind, client, word):
        """Record a ruling on the client's commands that have this word in them."""
        rule = {"kind": kind, "tool": client.tool, "when": f"'{word}' in args.{client.argument}"}
        (self.folder / "ruling.yaml").write_text(json.dumps({"text": text, "rule": rule}))
        recording = self.console.spawn("rulings", "add", "ruling.yaml")
        self.console.finish(recording)
        assert client.tool == "shell" or "no known tool" not in recording.err.read_text()

    def start(self, client, *words):
        return self.console.spawn("exec", "coding", "--", *client.command, *(words or [PROMPT]), as_json=False)

    @contextmanager
    def start_with_a_token(self, client, url):
        """Run a CLI without `exec`, with the settings that Connect an agent gives."""
        key = self.console.call("tokens", "make", "laptop", "--loop", "coding")["token"]
        models = {"claude": "anthropic:claude-opus-5-6", "gpt": "openai:gpt-stand-in"}
        program, *arguments = client.command
        settings = clients.PROGRAMS[program](clients.Connection(f"{url}/gateway", key, models))
        command, env = [program, *settings.arguments, *arguments, PROMPT], self.environment | settings.variables
        with subprocess.Popen(command, env=env, cwd=self.folder, stdin=subprocess.DEVNULL) as process:
            try:
                yield process
            finally:
                process.kill()

    def finish(self, process):
        """Return the agent's exit status, and all that it printed. Its provider must have taken every request."""
        process.wait(PATIENCE)
        assert self.model.refusals == []
        return process.returncode, process.out.read_text() + process.err.read_text()

    @property
    def requests_sent(self):
        """How many requests for a reply the agents have sent to the gateway."""
        return (self.folder / "sent").read_bytes().count(b"POST /gateway/v1/")

    def entries(self, kind, columns="name, state"):
        tables = "engine_entry JOIN engine_body ON entry_id = engine_entry.id"
        return self.console.query(f"SELECT {columns} FROM {tables} WHERE kind = '{kind}' ORDER BY engine_entry.id")
