"""A feature's apps.py says everything that it adds, and nothing else adds anything."""

import ast
import sys
from functools import cache
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.dispatch import Signal

from loops.backlog.jobs import JOBS, Job
from loops.brain.contracts import CONTRACTS, Contract
from loops.engine.checks import CHECK_KINDS, Check
from loops.engine.steps.base import STEP_KINDS, Step
from loops.hunting.sources.base import VENUE_SOURCES, Source
from loops.tools import tool
from loops.tools.catalog import BUILT_IN_TOOLS
from loops.tools.decorator import tool_of
from rulings.extensions import Registry
from rulings.law.rules import RULE_KINDS, Rule
from rulings.notices import NOTICE_SOURCES

ROOT = Path(__file__).parent.parent


def source_files(*packages):
    return [file for each in packages for file in sorted((ROOT / each).rglob("*.py")) if "migrations" not in file.parts]


@cache
def feature_modules():
    names = (".".join(file.relative_to(ROOT).with_suffix("").parts) for file in source_files("loops", "rulings"))
    return [import_module(name.removesuffix(".__init__")) for name in names]


def _instances(of):
    # By `type`, since `isinstance` would wake Django's lazy objects.
    return {
        name: each for module in feature_modules() for name, each in vars(module).items() if issubclass(type(each), of)
    }


def registries():
    return _instances(Registry)


def signals():
    """Return the signals that the product defines, which leaves out Django's own."""
    django = [module for name, module in list(sys.modules.items()) if name.startswith("django.") and "signals" in name]
    return {
        name: each for name, each in _instances(Signal).items() if not any(hasattr(module, name) for module in django)
    }


def missing_line(name, thing, module):
    """Return the line that `ready()` lacks for a thing of an extensible sort, or None if it lacks none."""
    path = f"{module.__name__.rpartition('.')[2]}.{name}"
    if type(thing) is Job:
        return None if thing in JOBS.values() else f"JOBS.add({path})"
    if not (issubclass(type(thing), type) or type(thing) is type(missing_line)) or thing.__module__ != module.__name__:
        return None
    if found := tool_of(thing):
        return None if BUILT_IN_TOOLS.get(found.name) is found else f"BUILT_IN_TOOLS.add({path})"
    if not isinstance(thing, type):
        is_source = "probe" in vars(thing) or str(thing.__annotations__.get("return")).endswith("Notice]")
        is_source = is_source and not thing.__code__.co_argcount and not name.startswith("_") and name != "current"
        return f"NOTICE_SOURCES.add({path})" if is_source and thing not in NOTICE_SOURCES.values() else None
    if issubclass(thing, Source) and "name" in vars(thing):
        return None if type(VENUE_SOURCES.get(thing.name)) is thing else f"VENUE_SOURCES.add({path}())"
    kinds = {Step: ("STEP_KINDS", STEP_KINDS), Check: ("CHECK_KINDS", CHECK_KINDS), Rule: ("RULE_KINDS", RULE_KINDS)}
    for base, (registry_name, registry) in kinds.items():
        if issubclass(thing, base) and "kind" in vars(thing) and registry.get(thing.kind) is not thing:
            return f"{registry_name}.add({path})"
    return None


def forgotten(module):
    app = apps.get_containing_app_config(module.__name__)
    file = f"{app.name.replace('.', '/')}/apps.py" if app else "the apps.py of its feature"
    lines = (missing_line(name, thing, module) for name, thing in vars(module).items())
    return [f"Add `{line}` to ready() in {file}." for line in lines if line]


def test_every_tool_kind_source_and_job_is_listed_in_an_apps_file():
    advice = [line for module in feature_modules() for line in forgotten(module)]
    assert not advice, "\n".join(advice)


@pytest.mark.parametrize(
    "registry", ["BUILT_IN_TOOLS", "STEP_KINDS", "CHECK_KINDS", "RULE_KINDS", "VENUE_SOURCES", "NOTICE_SOURCES", "JOBS"]
)
def test_whatever_is_left_out_is_named_with_the_line_to_add(registry):
    with registries()[registry].including():
        listed = len(registries()[registry])
        registries()[registry].clear()
        advice = [line for module in feature_modules() for line in forgotten(module)]
    assert len(advice) >= listed
    assert all(line.startswith(f"Add `{registry}.add(") and "apps.py" in line for line in advice)


def test_every_kind_of_knowledge_has_its_contract_listed():
    assert set(Contract.__subclasses__()) == set(CONTRACTS.values())


def additions(source):
    """Return the lines that add to a registry, connect a signal, or would do either when a class is defined."""
    receivers = {*registries(), *_instances(Signal), "post_save", "pre_save", "post_delete", "pre_delete"}
    found = []
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Attribute(ast.Name(name) | ast.Attribute(attr=name), "add" | "connect" | "update") if (
                name in receivers
            ):
                found.append(node.lineno)
            case ast.Subscript(ast.Name(name) | ast.Attribute(attr=name), ctx=ast.Store()) if name in receivers - {
                "KINDS"
            }:
                found.append(node.lineno)
            case ast.Call(ast.Name("receiver" | "add_fields" | "autodiscover_modules")):
                found.append(node.lineno)
            case ast.FunctionDef("__init_subclass__" | "__pydantic_init_subclass__"):
                found.append(node.lineno)
    return found


def test_only_an_apps_file_adds_to_a_registry_or_connects_a_signal():
    files = source_files("console", "loops", "rulings")
    # The demo is no app. It adds its scripted model to its own process, when it is started.
    others = [file for file in files if file.name != "apps.py" and "demo" not in file.relative_to(ROOT).parts]
    found = [f"{file.relative_to(ROOT)}:{line}" for file in others for line in additions(file.read_text())]
    assert not found, f"Move these to ready() in the feature's apps.py: {', '.join(found)}"

    for source in [
        "STEP_KINDS.add(A)",
        "web.HOST_GUARDS['a'] = b",
        "run_ended.connect(f)",
        "@receiver(a)\ndef f(): ...",
    ]:
        assert additions(source) == [1]


def test_a_registry_keeps_its_order_and_refuses_a_name_twice():
    second, first = SimpleNamespace(kind="second"), SimpleNamespace(kind="first")
    kinds = Registry("step kind", named_by="kind")
    kinds.add(second, first, other=first)
    with pytest.raises(ValueError, match="already a step kind named 'first'"):
        kinds.add(SimpleNamespace(kind="first"))
    assert list(kinds) == ["second", "first", "other"] and kinds["first"] is first


def test_what_is_included_for_a_while_is_gone_afterwards_even_after_an_error():
    before = list(BUILT_IN_TOOLS)
    with pytest.raises(KeyError), BUILT_IN_TOOLS.including(tool(name="passing")(lambda: None)):
        assert BUILT_IN_TOOLS["passing"].name == "passing"
        raise KeyError
    with pytest.raises(TypeError, match="is not a tool"), BUILT_IN_TOOLS.including(lambda: None):
        pass
    assert list(BUILT_IN_TOOLS) == before
