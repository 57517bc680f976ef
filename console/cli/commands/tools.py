import click

from console.cli.output import show, table, warn
from console.cli.root import loopcourt
from loops.engine.definitions import store
from loops.tools.catalog import BUILT_IN
from loops.tools.files import folder


@loopcourt.group("tools")
def tools_group() -> None:
    """See the tools that loops can call."""


@tools_group.command("list")
@click.option("--all", "everything", is_flag=True, help="The built-in ones too.")
def list_tools(everything: bool) -> int:
    """List your tools, the built-in ones that they take the place of, and what keeps any from being used.

    Exits with 1 if a file fails to load, or a name is defined twice. No MCP server is contacted, so the arguments of
    its tools are not shown.
    """
    catalog = store.catalog()
    survey = catalog.survey()
    arguments = {name: list(schema.get("properties", {})) for name, schema in catalog.parameters().items()}
    listed = {name: offer for name, offer in sorted(survey.usable.items()) if everything or offer.origin != BUILT_IN}
    rows = [(name, ", ".join(arguments.get(name, [])), offer.origin) for name, offer in listed.items()]
    empty = "" if survey.problems else f"You have no tools yet. Put a Python file in {folder()}"
    show(
        [
            {"name": name, "arguments": arguments.get(name), "from": offer.origin, "shadows": name in survey.shadowed}
            for name, offer in listed.items()
        ],
        "\n".join([table(["Tool", "Arguments", "From"], rows, empty), *survey.shadowed.values()]),
    )
    for problem in survey.problems:
        warn(problem)
    return 1 if survey.problems else 0
