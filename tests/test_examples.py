"""The examples of each how-to page, run in order on a new console. `tests/following.py` says how a page is read."""

from pathlib import Path

import pytest

from tests.following import FENCED, Reader
from tests.needs import skip_without_sandbox
from tests.standins.models import says

pytestmark = pytest.mark.once

HOW_TO = Path(__file__).parent.parent / "docs" / "how-to"
PAGES = {str(path.relative_to(HOW_TO)): path.read_text(encoding="utf-8") for path in sorted(HOW_TO.rglob("*.md"))}

# Pages that show commands of which none can be run here, each with the reason.
NOT_RUN = {
    "ops/containers.md": "It needs a Docker engine.",
}
RUN = [page for page, text in PAGES.items() if "```console\n" in text and page not in NOT_RUN]

PREPARATIONS = {}


def before(*pages):
    """Register what these pages tell the reader to have already. The function is given the reader and `request`."""

    def register(prepare):
        PREPARATIONS.update(dict.fromkeys(pages, prepare))
        return prepare

    return register


def follow(page, reader, request):
    if page in PREPARATIONS:
        PREPARATIONS[page](reader, request)
    reader.follow(PAGES[page])


def add_model(reader, request, *script):
    """Give the console a model called `default`, which answers with these turns."""
    model = request.getfixturevalue("model")
    model.script = list(script)
    price = "price: {input: 1, output: 1}"
    reader.console.apply(f"kind: model\nname: default\nmodel: openai:x\nbase_url: {model.url}\n{price}")
    return model


# Runs, law and the workspace


@before("runs/steps.md")
def a_model_that_can_multiply(reader, request):
    add_model(reader, request, says("42"))


@before("runs/evals.md")
def a_tool_and_a_model_that_book(reader, request):
    tool = 'from loops.tools import tool\n@tool\ndef book(slot: str) -> str:\n    """Book a slot."""\n'
    (reader.console.home / "tools" / "book.py").write_text(tool)
    add_model(reader, request, says("Tue 10:00"), says("Tue 10:00"))


@before("runs/sandbox.md")
def a_sandbox(reader, request):
    skip_without_sandbox()


@before("runs/cooperative.md")
def a_console_that_serves(reader, request):
    reader.serve()


@before("law/proposals.md")
def three_denials(reader, request):
    reader.console.apply(
        "kind: loop\nname: announce\nsteps: [{id: a, tool: {name: notify, approval: true, args: {text: x}}}]"
    )
    for pause in "123":
        reader.type("loopcourt run announce")
        reader.type(f"loopcourt pauses deny {pause}")


@before("law/verifying.md")
def a_ruling(reader, request):
    (reader.console.folder / "ruling.yaml").write_text("text: Be kind.")
    reader.type("loopcourt rulings add ruling.yaml")


@before("workspace/command-line.md")
def the_hello_loop(reader, request):
    hello = FENCED.search(PAGES["runs/loops.md"])[2]
    reader.console.apply(hello)


@before("workspace/api.md")
def the_hello_loop_on_a_console_that_serves(reader, request):
    the_hello_loop(reader, request)
    reader.serve()


# Sales, code and operations


# The tests


@pytest.mark.parametrize("page", RUN)
def test_a_reader_sees_what_the_page_shows(page, console, request):
    (console.home / "tools" / "shop.py").unlink()
    follow(page, Reader(console), request)


def test_output_that_the_console_does_not_give_is_noticed(console):
    with pytest.raises(AssertionError, match="is not in"):
        Reader(console).follow("```console\n$ loopcourt users list\nnobody …\n```")
