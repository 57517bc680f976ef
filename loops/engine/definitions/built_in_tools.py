"""Which tool names in a loop mean the built-in tool, even if the owner has a tool of that name.

Those are the names that a ready-made loop came with. Its later versions keep them, so editing such a loop switches no
tool, and a tool that the owner adds to it is found as in any loop of theirs.
"""

from collections.abc import Iterator
from typing import Any

from loops.engine.models import Definition
from rulings.documents import Document


def named_in(fields: dict[str, Any]) -> list[str]:
    """Every tool that a step or a check names."""
    return sorted({name for name in _names(fields) if isinstance(name, str)})


def inherited_by(document: Document) -> list[str]:
    """From the loop that the document is a new version of, or that it is about, as an eval is."""
    is_loop = str(document.data.get("kind")).lower() == "loop"
    name = document.data.get("name" if is_loop else "loop")
    if not (isinstance(name, str) and (named := named_in(document.data))):
        return []
    loop = Definition.objects.filter(kind="loop", name=name).select_related("current").first()
    before = loop and (loop.current or loop.versions.filter(candidate=False).first())
    return [tool for tool in named if tool in before.built_in_tools] if before else []


def _names(value: Any) -> Iterator[Any]:
    if isinstance(value, list):
        for part in value:
            yield from _names(part)
    elif isinstance(value, dict):
        for key, part in value.items():
            match key, part:
                case ("tool", {"name": name}) | ("tool" | "called" | "not_called", str(name)):
                    yield name
                case "tools", list():
                    yield from part
            yield from _names(part)
