"""Lists the names that users' programs rely on, one to a line, and adds the new ones to surface.txt.

`make docs` runs it. It never takes a line away, so a test fails when a name that was recorded goes missing.
"""

import inspect
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import click
from django.urls import URLResolver, get_resolver

from console.cli.root import loopcourt
from console.processes import startup
from console.processes.environment import VARIABLES

Schema = dict[str, Any]

RECORD = Path(__file__).with_name("surface.txt")
HEADING = (
    "# What users' programs rely on. `make docs` adds lines. To remove one, give the upgrade step in CHANGELOG.md."
)
PARAMETER = re.compile(r"<[^>]*>|\{[^}]*\}")


def fields(schema: Schema, root: Schema, path: str = "", inside: tuple[str, ...] = ()) -> Iterator[str]:
    """List a JSON Schema's fields and choices by their place in the data, whatever its parts are named."""
    if (reference := schema.get("$ref")) and reference not in inside:
        part = root
        for key in reference.split("/")[1:]:
            part = part[key]
        yield from fields(part, root, path, (*inside, reference))
    for option in [*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())]:
        yield from fields(option, root, path, inside)
    yield from (f"{path}={choice}" for choice in schema.get("enum", ()))
    if isinstance(items := schema.get("items"), dict):
        yield from fields(items, root, f"{path}[]", inside)
    if isinstance(values := schema.get("additionalProperties"), dict):
        yield from fields(values, root, f"{path}.*", inside)
    if kind := schema.get("properties", {}).get("kind", {}).get("const"):
        path = f"{path}({kind})"
    for name, field in schema.get("properties", {}).items():
        yield (place := f"{path}.{name}".removeprefix("."))
        yield from fields(field, root, place, inside)


def routes(patterns: list[Any], prefix: str = "/") -> Iterator[str]:
    for each in patterns:
        path = f"{prefix}{each.pattern}"
        if isinstance(each, URLResolver):
            yield from routes(each.url_patterns, path)
        else:
            yield f"route {PARAMETER.sub('*', path)}"


def operations() -> Iterator[str]:
    from console.api.root import schema

    for path, methods in schema()["paths"].items():
        for method, operation in methods.items():
            name = f"api {operation['operationId']}"
            yield f"{name} {method.upper()} {PARAMETER.sub('*', path)}"
            given = operation.get("parameters", ())
            yield from (f"{name} {each['in']} {each['name']}" for each in given if each["in"] == "query")
            answers = [answer for status, answer in operation["responses"].items() if status != "default"]
            for role, message in [("body", operation.get("requestBody", {})), *(("answer", each) for each in answers)]:
                shape = message.get("content", {}).get("application/json", {}).get("schema", {})
                yield from (f"{name} {role} {field}" for field in fields(shape, schema()))


def commands(command: Any, path: str) -> Iterator[str]:
    yield path
    for position, argument in enumerate(each for each in command.params if isinstance(each, click.Argument)):
        yield f"{path} argument {position + 1}"
        yield from (f"{path} argument {position + 1}={choice}" for choice in getattr(argument.type, "choices", ()))
    for option in command.params:
        if isinstance(option, click.Option) and (option.expose_value or command is loopcourt):
            yield from (f"{path} {flag}" for flag in option.opts)
            yield from (f"{path} {option.opts[0]}={choice}" for choice in getattr(option.type, "choices", ()))
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from commands(command.get_command(context, name), f"{path} {name}")


def files() -> Iterator[str]:
    from console.cli import file_schemas

    for name, schema in [("definitions", file_schemas.definitions()), ("rulings", file_schemas.rulings())]:
        yield from (f"{name} {field}" for field in fields(schema, schema))


def tools() -> Iterator[str]:
    """List the tools of the MCP server, and the built-in ones whose arguments the reference gives."""
    from console.mcp_server.tools import MCP_TOOLS
    from loops.tools.catalog import Catalog

    documented = re.findall(r"^\| `(\w+)`", (RECORD.parent / "reference/tools.md").read_text(), re.MULTILINE)
    found = {f"tool {name}": schema for name, schema in Catalog().parameters().items() if name in documented}
    found |= {f"mcp {name}": offer.tool.parameters for name, offer in MCP_TOOLS.items()}
    for name, schema in found.items():
        yield name
        yield from (f"{name} {field}" for field in fields(schema, schema))


def python_names() -> Iterator[str]:
    """List the names on the reference page that exist, with those of their methods and parameters that it mentions."""
    for section in (RECORD.parent / "reference/python.md").read_text().split("\n## ")[1:]:
        module = import_module(section.split("`")[1])
        for name, row in re.findall(r"^\| `(\w+)` \|(.*)", section, re.MULTILINE):
            if (found := getattr(module, name, None)) is None:
                continue
            mentioned = set(re.findall(r"\w+", " ".join(re.findall("`([^`]*)`", row))))
            methods = {f"{name}.{each}": method for each in mentioned if callable(method := getattr(found, each, None))}
            for path, member in ({name: found} | methods).items():
                yield (line := f"python {module.__name__}.{path}")
                if inspect.isfunction(function := member.__init__ if inspect.isclass(member) else member):
                    yield from (f"{line} {each}" for each in mentioned & set(inspect.signature(function).parameters))


def surface() -> set[str]:
    variables = (f"variable {variable.name}" for group in VARIABLES.values() for variable in group)
    return {
        *routes(get_resolver().url_patterns),
        *operations(),
        *commands(loopcourt, "command loopcourt"),
        *files(),
        *tools(),
        *python_names(),
        *variables,
    }


def recorded() -> set[str]:
    return set(RECORD.read_text().splitlines()) - {HEADING}


if __name__ == "__main__":
    startup.set_up_django_without_a_home()
    RECORD.write_text("\n".join([HEADING, *sorted(recorded() | surface())]) + "\n")
