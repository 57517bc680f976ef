"""The tutorial's own files and commands, in its order, against a real console."""

import argparse
import re
import shlex
from pathlib import Path
from string import Template
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from tests.processes import PATIENCE, wait_until
from tests.standins.models import calls, says

PAGE = Path(__file__).parent.parent / "docs" / "start" / "tutorial.md"
ADDRESS = "http://127.0.0.1:8000/"
AT_WORK = "SELECT id FROM engine_run WHERE state IN ('queued', 'running')"


class Reader:
    """Does what the page says, with as much of a shell as the page uses."""

    def __init__(self, console):
        self.console, self.variables, self.address, self.digest = console, {}, None, ""

    def save(self, text):
        appends, name = re.match(r"# (At the end of )?(\S+)\n", text).groups()
        with (self.console.folder / Template(name).substitute(self.variables)).open("a" if appends else "w") as file:
            file.write(text)

    def type(self, line):
        """Gives what the terminal shows."""
        if captured := re.fullmatch(r"(\w+)=\$\(loopcourt (.*)\)", line):
            out, err = self.loopcourt(shlex.split(captured[2]))
            self.variables[captured[1]] = out.strip()
            return err
        match shlex.split(Template(line).substitute(self.variables).replace("DIGEST", self.digest)):
            case ["export", setting] if setting.startswith("LOOPCOURT_HOME="):
                self.variables["LOOPCOURT_HOME"] = self.console.home
            case ["loopcourt", "serve"]:
                self.console.forked = False  # A fork lacks the settings that libraries add, which pages need.
                self.address = self.console.ready(self.console.spawn("serve", "--port", "0"))["url"]
                self.console.forked = True
            case ["loopcourt", *words]:
                return "".join(self.loopcourt(words))
            case ["curl", *words]:
                return self.curl(words)
            case _:
                pytest.fail(f"This test cannot type {line!r}.")
        return ""

    def loopcourt(self, words):
        console = self.console
        out, err = console.folder / "out", console.folder / "err"
        console.forks.start(words, console.env, console.folder, out, err).wait(PATIENCE)
        if offered := re.search(r"--digest (\w+)", out.read_text()):
            self.digest = offered[1]
        return out.read_text(), err.read_text()

    def curl(self, words):
        parser = argparse.ArgumentParser()
        parser.add_argument("url")
        parser.add_argument("-H", action="append")
        parser.add_argument("--json", type=str.encode)
        asked = parser.parse_args(words)
        assert asked.url.startswith(ADDRESS)
        headers = dict(header.split(": ") for header in asked.H) | {"Content-Type": "application/json"}
        request = Request(f"{self.address.rstrip('/')}/{asked.url.removeprefix(ADDRESS)}", asked.json, headers)
        with build_opener(ProxyHandler({})).open(request, timeout=PATIENCE) as response:
            return response.read().decode()


def assert_shown(promised, shown):
    """Each promised line is a whole line of the output, in order. Columns may be of any width."""
    lines = (" ".join(line.split()) for line in shown.splitlines())
    for promise in promised:
        pattern = ".*".join(re.escape(part.strip()) for part in " ".join(promise.split()).split("…"))
        assert any(re.fullmatch(pattern, line) for line in lines), f"{promise!r} is not in:\n{shown}"


@pytest.mark.once
def test_a_newcomer_sees_what_the_tutorial_says(console, model):
    look = ("late_orders", {"days": 1})
    model.script = [
        *(calls(look), calls(("refund", {"order": "A1", "amount": 40}))),
        *(calls(look), calls(("refund", {"order": "B2", "amount": 250})), says("I may not refund that much.")),
    ]
    reader = Reader(console)
    for language, text in re.findall(r"^```(\w*)\n(.*?)^```", PAGE.read_text(), re.DOTALL | re.MULTILINE):
        if language in ("python", "yaml"):
            if "agent:" in text:  # Up to here the console has had no model.
                price = "price: {input: 1, output: 1}"
                console.apply(f"kind: model\nname: default\nmodel: openai:x\nbase_url: {model.url}\n{price}")
            reader.save(text)
            continue
        for exchange in text.splitlines() if language == "sh" else re.split(r"(?m)^\$ ", text)[1:]:
            command, *promised = exchange.splitlines()
            assert_shown(promised, reader.type(command))
            wait_until(lambda: not console.query(AT_WORK))  # A person types more slowly than the worker works.
    assert model.script == []
    assert "No refund above 100 dollars." in model.requests[-1]["messages"][-1]["content"]
