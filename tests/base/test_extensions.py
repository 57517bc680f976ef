"""A feature's apps.py says everything that it adds, and nothing else adds anything."""

import ast
import inspect
import re
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from pathlib import Path
from types import FunctionType, SimpleNamespace

import pytest
from django.apps import apps
from django.dispatch import Signal

from loops.backlog.jobs import JOBS, Job
from loops.engine.checks import CHECK_KINDS, Check
from loops.engine.loop_spec import STEP_KINDS, Step
from loops.sales.brain.contracts import CONTRACTS, Contract
from loops.sales.venues.sources import VENUE_SOURCES, VenueSource
from loops.tools import tool
from loops.tools.base import tool_of
from loops.tools.catalog import BUILT_IN_TOOLS
from rulings.base.extensions import Registry
from rulings.law.rules import RULE_KINDS, Rule
from rulings.notices import NOTICE_SOURCES, Notice

ROOT = Path(__file__).parents[2]


def source_files(*packages):
    return [file for each in packages for file in sorted((ROOT / each).rglob("*.py")) if "migrations" not in file.parts]


def module_name(file):
    return ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


@cache
def feature_modules():
    return [import_module(module_name(file)) for file in source_files("loops", "rulings")]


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


def is_notice_source(function):
    signature = inspect.signature(function)
    return not signature.parameters and signature.return_annotation == Iterator[Notice] and function.__name__[0] != "_"


def missing_line(thing, path):
    """Return the line that `ready()` lacks for this job, function or class, or None if it lacks none."""
    if isinstance(thing, Job):
        return None if thing in JOBS.values() else f"JOBS.add({path})"
    if found := tool_of(thing):
        return None if BUILT_IN_TOOLS.get(found.name) is found else f"BUILT_IN_TOOLS.add({path})"
    if inspect.isfunction(thing):
        return (
            f"NOTICE_SOURCES.add({path})" if is_notice_source(thing) and thing not in NOTICE_SOURCES.values() else None
        )
    if issubclass(thing, VenueSource) and "name" in vars(thing):
        return None if type(VENUE_SOURCES.get(thing.name)) is thing else f"VENUE_SOURCES.add({path}())"
    kinds = {Step: ("STEP_KINDS", STEP_KINDS), Check: ("CHECK_KINDS", CHECK_KINDS), Rule: ("RULE_KINDS", RULE_KINDS)}
    for base, (name, registry) in kinds.items():
        if issubclass(thing, base) and "kind" in vars(thing) and registry.get(thing.kind) is not thing:
            return f"{name}.add({path})"
    return None


def defined_in(module):
    """Yield the module's own functions and classes, and its jobs, each with its name."""
    for name, thing in vars(module).items():
        if type(thing) is Job or (issubclass(type(thing), type | FunctionType) and thing.__module__ == module.__name__):
            yield name, thing


def forgotten(module):
    app = apps.get_containing_app_config(module.__name__)
    file = f"{app.name.replace('.', '/')}/apps.py" if app else "the apps.py of its feature"
    lines = (missing_line(thing, f"{Path(module.__file__).stem}.{name}") for name, thing in defined_in(module))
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


@pytest.mark.slow
def test_every_module_of_commands_or_operations_is_imported_by_its_frame():
    """In a process of its own, since other tests import such modules."""
    load = "loopcourt.list_commands(None); import console.api_urls; print(*sys.modules)"
    command = [sys.executable, "-c", f"import sys; from console.cli.root import loopcourt; {load}"]
    loaded = subprocess.check_output(command, cwd=ROOT, text=True).split()
    for sign, frame in {
        r"^@\w+\.(command|group)\(": "console/commands.py",
        r" = routes\(": "console/api_urls.py",
    }.items():
        names = [
            module_name(file) for file in source_files("console") if re.search(sign, file.read_text(), re.MULTILINE)
        ]
        missing = [name for name in names if name not in loaded]
        assert names and not missing, f"Import {', '.join(missing)} in {frame}."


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


@pytest.mark.slow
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
    with pytest.raises(ValueError, match=r"already .*step kind .*'first'"):
        kinds.add(SimpleNamespace(kind="first"))
    assert list(kinds) == ["second", "first", "other"] and kinds["first"] is first


def test_what_is_included_for_a_while_is_gone_afterwards_even_after_an_error():
    before = list(BUILT_IN_TOOLS)
    with pytest.raises(KeyError), BUILT_IN_TOOLS.including(tool(name="passing")(lambda: None)):
        assert BUILT_IN_TOOLS["passing"].name == "passing"
        raise KeyError
    with pytest.raises(TypeError, match="not a tool"), BUILT_IN_TOOLS.including(lambda: None):
        pass
    assert list(BUILT_IN_TOOLS) == before
