"""What an MCP tool answered, as a value that a step or a model can read. Binary data is left out, and marked."""

import base64
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from mcp import types

from loops.tools.base import ToolError

TEXT_TYPE = re.compile(r"text/.*|application/(.*\+)?(json|xml|yaml)(;.*)?")
# A data: address, or how PNG, JPEG, GIF and WebP files, and then WAV, Ogg and MP3 files, begin in base64.
ENCODED_MEDIA = re.compile(
    r"(?:(?P<image>data:image/[\w.+-]+;base64,|iVBORw0KGg|/9j/[24][w-zA-Z]|R0lGOD[dl]h|UklGR.{6}XRUJQ)"
    r"|(?P<audio>data:audio/[\w.+-]+;base64,|UklGR.{6}XQVZF|T2dnUw|SUQz[AB]))[A-Za-z0-9+/\r\n]{20,}+={0,2}\n?"
)


def value_of(result: types.CallToolResult) -> Any:
    """The structured content, or else the text. Raises ToolError if the tool says that it failed."""
    text = "\n".join(_text(block, alone=len(result.content) == 1) for block in result.content)
    structured = _without_binary(result.structured_content, _binary_parts(result.content))
    if result.is_error:
        details = json.dumps(structured, ensure_ascii=False) if structured else ""
        raise ToolError(ENCODED_MEDIA.sub("[media left out]", text) or details or "The tool failed without saying why.")
    if isinstance(structured, dict) and list(structured) == ["result"]:  # How servers wrap what is not an object.
        return structured["result"]
    if structured is None or (structured == {} and text not in ("", "{}")):  # Some servers always send the field.
        return text
    return structured


def _text(block: types.ContentBlock, *, alone: bool) -> str:
    match block:
        case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            # Media inside a longer text stays, since that may be a file which the model is to edit.
            return str(_without_binary(text, {}))
        case types.EmbeddedResource(resource=types.BlobResourceContents() as resource):
            return _decoded(resource.blob, resource.mime_type) or f"[resource left out: {resource.uri}]"
        case types.ResourceLink() if alone and not block.description:  # A step can use it as the address that it is.
            return block.uri
        case types.ResourceLink():
            return f"{block.uri} ({': '.join(filter(None, [block.title or block.name, block.description]))})"
    return f"[{block.type} left out]"


def _decoded(blob: str, mime_type: object) -> str:
    """The text in a blob, or nothing if it does not hold text."""
    if TEXT_TYPE.fullmatch(str(mime_type)[:200]):
        with suppress(ValueError):
            return base64.b64decode(blob).decode()
    return ""


def _binary_parts(content: list[types.ContentBlock]) -> dict[str, str]:
    """By its base64 text, the mark for each. Structured content often repeats them, under any key."""
    media = (block for block in content if isinstance(block, types.ImageContent | types.AudioContent))
    resources = (block.resource for block in content if isinstance(block, types.EmbeddedResource))
    blobs = {each.blob: "[resource left out]" for each in resources if isinstance(each, types.BlobResourceContents)}
    return blobs | {block.data: f"[{block.type} left out]" for block in media}


def _without_binary(value: Any, known: Mapping[str, str]) -> Any:
    match value:
        case str() if value and value in known:
            return known[value]
        case str() if found := ENCODED_MEDIA.fullmatch(value):
            return f"[{found.lastgroup} left out]"
        case list():
            return [_without_binary(item, known) for item in value]
        case dict():
            return {key: _without_binary(item, known) for key, item in value.items()} | _binary_field(value)
    return value


def _binary_field(fields: dict[str, Any]) -> dict[str, str]:
    """What to show for the data of a mapping that has the shape of a content block, if it has."""
    mime_type = fields.get("mimeType") or fields.get("mime_type")
    match fields:
        case {"blob": str(blob)} if "uri" in fields or mime_type:
            return {"blob": _decoded(blob, mime_type) or "[resource left out]"}
        case {"data": str()} if (kind := str(mime_type).partition("/")[0]) in ("image", "audio"):
            return {"data": f"[{kind} left out]"}
    return {}
