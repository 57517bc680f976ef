"""The examples in the contributor's guide, each found as start-up finds it and used as a person would."""

import json
import re
import sys
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import pytest
from jsonschema import Draft202012Validator

from console import file_schemas
from loops.engine import worker
from loops.engine.apps import find_extensions
from loops.engine.steps.base import STEP_KINDS
from loops.hunting import sources
from loops.hunting.spec import VenueSpec
from loops.tools import catalog
from rulings.errors import Refused
from rulings.law.rules import RULE_KINDS
from tests.conftest import PASSWORD
from tests.console.operating import client_of, words
from tests.standins.web import running_site

GUIDE = (Path(__file__).parent.parent / "docs" / "contributing" / "README.md").read_text()
EXAMPLES = dict(re.findall(r"```python\n# (\S+)\.py\n(.*?)```", GUIDE, re.DOTALL))
REGISTRIES = [catalog._built_in, STEP_KINDS, sources.SOURCES, RULE_KINDS]

pytestmark = pytest.mark.once


@contextmanager
def as_if_in_the_tree(file, folder):
    """The package also looks in `folder`, where the example is. Nothing imports it by name."""
    package_name, _, name = file.replace("/", ".").rpartition(".")
    package = import_module(package_name)
    folder.mkdir()
    (folder / f"{name}.py").write_text(EXAMPLES[file])
    with ExitStack() as undo:
        for registry in REGISTRIES:
            undo.enter_context(patch.dict(registry))
        undo.enter_context(patch.object(package, "__path__", [*package.__path__, str(folder)]))
        undo.callback(sys.modules.pop, f"{package_name}.{name}", None)
        undo.callback(vars(package).pop, name, None)
        find_extensions()
        sources.__loader__.exec_module(sources)  # `reload` would put its path back.
        yield


@pytest.fixture
def add(tmp_path):
    before = [dict(registry) for registry in REGISTRIES]
    with ExitStack() as added:
        yield lambda file: added.enter_context(as_if_in_the_tree(file, tmp_path / "added"))
    assert before == REGISTRIES


def test_a_tool_is_checked_offered_for_rulings_approved_and_shown(engine, add):
    add("loops/hunting/tools")
    with pytest.raises(Refused, match="count_items needs venue"):
        engine.run_steps({"id": "count", "tool": {"name": "count_items"}})

    run = engine.run_steps({"id": "count", "tool": {"name": "count_items", "args": {"venue": "hn"}, "approval": True}})
    client = client_of(engine.owner)
    assert ("containing", ["count_items"]) in client.get("/rulings/new/").context["form"].arguments
    assert "test wants to call count_items" in words(client.get(run.pauses.get().get_absolute_url()))

    run = engine.approve(run)
    assert (run.state, run.output) == ("succeeded", 0)
    assert "count_items" in words(client.get(run.get_absolute_url()))


def test_a_step_kind_is_checked_drawn_journalled_and_shown(engine, add):
    add("loops/engine/steps/draw")
    with pytest.raises(Refused, match="Nothing here is called 'inptu'"):
        engine.run_steps({"id": "lucky", "draw": {"among": "inptu.names"}})

    schema = Draft202012Validator(file_schemas.definitions())
    loops = [
        {"kind": "loop", "name": "x", "steps": [{"id": "lucky", "draw": {"among": "input", "count": n}}]}
        for n in (1, 0)
    ]
    assert [schema.is_valid(loop) for loop in loops] == [True, False]

    names = [f"name-{number}" for number in range(1000)]
    run = engine.run_steps(
        {"id": "lucky", "draw": {"among": "input.names", "count": 2}},
        {"id": "tell", "tool": {"name": "echo", "args": {"value": "{{ steps.lucky.output }}"}, "approval": True}},
        {"id": "again", "transform": "{{ steps.lucky.output }}"},
        given={"names": names},
    )
    drawn = run.pauses.get().args["value"]
    assert len(drawn) == 2 and engine.approve(run).output == drawn

    client = client_of(engine.owner)
    assert "lucky, draw: 2 at random" in client.get("/loops/test/").text
    entry = run.entries.get(name="drawn")
    shown = re.search(rf'<li id="entry-{entry.pk}".*?</li>', client.get(run.get_absolute_url()).text, re.DOTALL)[0]
    assert "Drawn" in shown and drawn[0] in shown


def test_a_venue_source_is_recognised_previewed_swept_and_shown(engine, add, settings):
    add("loops/hunting/sources/discourse")
    assert "discourse" in VenueSpec.model_json_schema()["properties"]["source"]["enum"]
    latest = {"topic_list": {"topics": [{"id": 7, "title": "Acme raises $5M", "created_at": "2026-03-04T10:00:00Z"}]}}
    client = client_of(engine.owner)
    with running_site() as site:
        settings.LOOPCOURT_PRIVATE_HOSTS = [site.host]
        url = site.serve("/latest.json", json.dumps(latest), "application/json")
        assert "Acme raises $5M" in words(client.post("/venues/-/add/", {"url": url}))
        client.post("/venues/-/add/", {"url": url, "name": "forum"})
        worker.work_until_idle()

    page = client.get("/venues/forum/")
    assert "Discourse" in words(page) and f'href="http://{site.host}/t/7"' in page.text


def test_a_rule_kind_has_a_form_and_is_enforced(engine, add):
    add("loops/delivery/rule_kinds")
    ruling = {"text": "Be brief.", "rule": {"kind": "limit_length", "tool": "echo", "characters": 5}}
    schema = Draft202012Validator(file_schemas.rulings())
    assert schema.is_valid(ruling) and not schema.is_valid(ruling | {"rule": ruling["rule"] | {"characters": 0}})
    client, new = client_of(engine.owner), "/rulings/new/"
    blank = words(client.get(new))
    assert "Limit the length of what is sent" in blank and "The most in any one argument." in blank

    typed = {"text": "Be brief.", "kind": "limit_length", "limit_length-tool": "echo", "limit_length-characters": 0}
    assert "greater than or equal to 1" in words(client.post(new, typed))
    typed["limit_length-characters"] = 5
    seen = client.post(new, typed).context["seen"]
    recorded = client.post(new, typed | {"seen": seen, "number": 1, "record": "", "password": PASSWORD}, follow=True)
    assert "No argument of echo is longer than 5 characters." in words(recorded)

    def say(text):
        return engine.run_steps({"id": "say", "tool": {"name": "echo", "args": {"value": text}}})

    assert (say("Brief").output, say("Not brief").reason) == ("Brief", "ruling")
