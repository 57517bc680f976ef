"""The OpenAPI document describes what is sent, and the page, the API, the command and MCP list the same things."""

import json
from collections import defaultdict
from dataclasses import is_dataclass
from typing import get_args, get_type_hints

import pytest
from pydantic import BaseModel, ValidationError
from typing_extensions import is_typeddict

from console.api.root import api, schema
from console.cli import main
from console.mcp_server import tools
from console.runs.schemas import Tokens
from loops.engine.models import Entry, Purpose, Run
from rulings.law import exports
from tests.api.test_api import Caller, answer_of
from tests.law.tampering import tamper
from tests.support.operating import capped_run, client_of, failed_run, paused_run


def followed(part):
    return schema()["components"]["schemas"][part["$ref"].rpartition("/")[2]] if "$ref" in part else part


def names_its_fields(part):
    """Whether this is an object with named fields, or a choice, list or page of such objects."""
    part = followed(part)
    if "anyOf" in part:
        return all(map(names_its_fields, part["anyOf"]))
    if part.get("type") == "array":
        return names_its_fields(part["items"])
    fields = part.get("properties", {})
    return names_its_fields(fields["items"]) if "next" in fields else bool(fields)


def classes_in(annotation):
    """The classes that OpenAPI files under their name, among an annotation and the fields beneath it."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
        inner = [field.annotation for field in annotation.model_fields.values()]
    elif isinstance(annotation, type) and (is_dataclass(annotation) or is_typeddict(annotation)):
        yield annotation
        inner = get_type_hints(annotation).values()
    else:
        inner = get_args(annotation)
    for each in inner:
        yield from classes_in(each)


def test_every_operation_describes_its_answer():
    operations = [operation for methods in schema()["paths"].values() for operation in methods.values()]

    assert len(operations) > 100
    assert [each["operationId"] for each in operations if not names_its_fields(answer_of(each))] == []


def test_no_two_classes_share_a_name_in_the_openapi_document():
    parts, by_name = schema()["components"]["schemas"], defaultdict(set)
    for path in api.default_router.path_operations.values():
        for operation in path.operations:
            for annotation in get_type_hints(operation.view_func).values():
                for found in classes_in(annotation):
                    by_name[found.__name__].add(found)

    assert {"Run", "Pause", "Start", "Clause"} <= by_name.keys()
    assert {name: found for name, found in by_name.items() if len(found) > 1} == {}
    assert parts["Entry"]["properties"]["state"]["enum"] == Entry.State.values


def test_a_key_that_has_no_field_is_refused_and_not_dropped():
    with pytest.raises(ValidationError, match="reasoning"):
        Tokens(input=1, cached=0, output=1, reasoning=1)


@pytest.mark.postgresql
def test_damaged_case_law_is_exported_as_it_is_stored(engine):
    engine.rule("One.")
    tamper("UPDATE law_ruling SET rule = '{', loops = '7' WHERE number = 1", "DELETE FROM law_head")

    export = Caller(engine.owner).ok("get", "rulings/export")

    assert export == exports.as_json()
    assert (export["verified"], export["entries"][0]["rule"], export["entries"][0]["loops"]) == (False, "{", 7)


@pytest.mark.postgresql
def test_the_page_the_api_the_command_and_mcp_list_the_same_runs(engine, capsys):
    failed, capped, paused, imported = failed_run(engine), capped_run(engine), paused_run(engine), failed_run(engine)
    Run.objects.filter(pk=imported.pk).update(purpose=Purpose.IMPORT)
    browser, caller = client_of(engine.owner), Caller(engine.owner)

    for filters, real, others in [
        ({}, [paused, capped, failed], [imported]),
        ({"loop": "broken"}, [failed], [imported]),
        ({"state": "halted"}, [capped], []),
        ({"loop": "broken", "state": "halted"}, [], []),
    ]:
        pairs = [f"{name}={value}" for name, value in filters.items()]
        listed = caller.ok("get", f"runs?{'&'.join(pairs)}")["items"]
        assert main(["runs", "list", "--json", *(f"--{pair}" for pair in pairs)]) == 0
        assert json.loads(capsys.readouterr().out) == listed
        assert [int(run["id"]) for run in listed] == [run.pk for run in others + real]
        # The page and MCP leave out imports and rehearsals.
        assert list(browser.get("/runs/", filters).context["page"]) == real
        assert [int(run["id"]) for run in tools.list_runs(**filters)] == [run.pk for run in real]
