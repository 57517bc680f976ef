"""The OpenAPI document, arranged for a person to read."""

from typing import Any

from console.api.root import ERROR_SHAPE, schema
from console.api.throttling import LIMIT

Json = dict[str, Any]

LISTED_FIRST = ["Runs", "Pauses", "Definitions", "Evals"]


def page_context() -> Json:
    """Return the operations under their headings, the fields of an error, and the rate limit."""
    found: dict[str, list[Json]] = {}
    for path, methods in schema()["paths"].items():
        for method, operation in methods.items():
            about = {"method": method.upper(), "path": path, "scope": operation["x-scope"], "role": operation["x-role"]}
            words = {"summary": operation["summary"].capitalize(), "description": operation.get("description", "")}
            found.setdefault(operation["tags"][0], []).append(
                about | words | {"fields": _fields(operation), "answer": _answer(operation)}
            )
    tags = {tag: found[tag] for tag in [*LISTED_FIRST, *sorted(found.keys() - LISTED_FIRST)]}
    return {"tags": tags, "error": _flatten(ERROR_SHAPE), "limit": LIMIT}


def _answer(operation: Json) -> list[Json]:
    return _flatten(operation["responses"][200].get("content", {}).get("application/json", {}).get("schema", {}))


def _flatten(shape: Json, prefix: str = "") -> list[Json]:
    """List the fields of a schema. Fields within fields are named by their path, such as `pauses[].digest`."""
    shape = _follow_ref(shape)
    if shape.get("type") == "array":
        return _flatten(shape.get("items", {}), f"{prefix}[]")
    # A choice of schemas, as in "these fields or null", shows the fields of each.
    found = [field for choice in shape.get("anyOf", ()) for field in _flatten(choice, prefix)]
    for name, field in shape.get("properties", {}).items():
        way = f"{prefix}.{name}".lstrip(".")
        found += [{"name": way, "type": _type(field), "notes": field.get("description", "")}, *_flatten(field, way)]
    return list({field["name"]: field for field in found}.values())


def _fields(operation: Json) -> list[Json]:
    fields = [each for each in operation["parameters"] if each["in"] != "header"]
    content = operation.get("requestBody", {}).get("content", {})
    body = _follow_ref(content.get("application/json", {}).get("schema", {}))
    for name, shape in body.get("properties", {}).items():
        fields.append({"name": name, "in": "body", "required": name in body.get("required", ()), "schema": shape})
    return [each | {"type": _type(each["schema"])} for each in fields]


def _follow_ref(shape: Json) -> Any:
    return schema()["components"]["schemas"][shape["$ref"].rpartition("/")[2]] if "$ref" in shape else shape


def _type(shape: Json) -> str:
    shape = _follow_ref(shape)
    if choices := shape.get("anyOf") or shape.get("allOf"):
        return " or ".join(map(_type, choices))
    if "enum" in shape:
        return ", ".join(map(str, shape["enum"]))
    if shape.get("type") == "array":
        return f"list of {_type(shape.get('items', {}))}"
    return str(shape.get("format") or shape.get("type", "any"))
