"""Every form of result that the MCP specification allows, from a server on the official library."""

import base64
from typing import Annotated

import pytest
from mcp import types
from mcp.server import MCPServer
from mcp.server.mcpserver import Image
from pydantic import BaseModel, Field

from loops.providers import transport
from loops.providers.event_loop import portal
from loops.tools import OutcomeUnknown, ToolError
from loops.tools.mcp import connections
from loops.tools.mcp.spec import McpSpec
from tests.standins import mcp_server

pytestmark = pytest.mark.slow


def encoded(data):
    return base64.b64encode(data).decode()


PNG, NOISE = encoded(b"\x89PNG\r\n\x1a\n" + bytes(range(200))), encoded(bytes(range(100, 200)))
HELLO = {"type": "text", "text": "Hello."}
IMAGE = {"type": "image", "data": NOISE, "mimeType": "image/avif"}
AUDIO = {"type": "audio", "data": NOISE, "mimeType": "audio/flac"}
LINK = {"type": "resource_link", "uri": "file:///menu.pdf", "name": "menu"}


def embedded(**fields):
    return {"type": "resource", "resource": {"uri": "file:///menu", **fields}}


class Album(BaseModel):
    photos: list[types.ImageContent]


class Paged(MCPServer):
    """It lists one tool a page, and goes on to `after_the_last`."""

    after_the_last = staticmethod(lambda page: None)

    async def _handle_list_tools(self, context, params):
        tools, page = await self.list_tools(), int((params and params.cursor) or 0)
        cursor = str(page + 1) if page + 1 < len(tools) else self.after_the_last(page)
        return types.ListToolsResult(tools=tools[page : page + 1], next_cursor=cursor)


def build():
    server = Paged("forms", log_level="CRITICAL")

    @server.tool()
    def answer(result: dict) -> types.CallToolResult:
        return types.CallToolResult.model_validate({"content": []} | result)

    @server.tool()
    def photos() -> Album:
        return Album(photos=[types.ImageContent(data=NOISE, mime_type="image/png")])

    @server.tool(structured_output=False)
    def screenshot(size: int):
        return ["The page.", Image(data=bytes(size), format="png")]

    @server.tool()
    def greet(name: Annotated[str, Field(pattern=r"^[\p{L} ]+$")]) -> str:
        return f"Hello, {name}."

    return server


@pytest.fixture(scope="module", params=[{}, {"json_response": True}], ids=["events", "json"])
def server(request):
    with mcp_server.over_http("token", build(), **request.param) as url:
        yield McpSpec(name="forms", url=url, token_env="TOKEN", tools=["answer", "photos", "screenshot", "greet"])
        portal().call(connections.close_all)


@pytest.fixture
def call(server, use, monkeypatch):
    monkeypatch.setenv("TOKEN", "token")
    return lambda tool, /, **arguments: use(tool, servers=[server], **arguments)


FORMS = [
    ([], None, ""),
    ([HELLO, HELLO], None, "Hello.\nHello."),
    ([HELLO, IMAGE, AUDIO], None, "Hello.\n[image left out]\n[audio left out]"),
    ([HELLO, {"type": "text", "text": f"data:image/png;base64,{PNG}"}], None, "Hello.\n[image left out]"),
    ([embedded(text=f"<img src='data:image/png;base64,{PNG}'>")], None, f"<img src='data:image/png;base64,{PNG}'>"),
    ([LINK], None, "file:///menu.pdf"),
    ([HELLO, LINK | {"description": "Today's."}], None, "Hello.\nfile:///menu.pdf (menu: Today's.)"),
    ([embedded(text="Rye")], None, "Rye"),
    ([embedded(blob=encoded("Rüe".encode()), mimeType="text/csv")], None, "Rüe"),
    ([embedded(blob=NOISE, mimeType="application/pdf")], None, "[resource left out: file:///menu]"),
    ([embedded(blob=NOISE, mimeType="text/plain")], None, "[resource left out: file:///menu]"),
    ([], {"trays": 4}, {"trays": 4}),
    ([HELLO], {"trays": 4}, {"trays": 4}),
    ([HELLO], {}, "Hello."),
    ([], {"result": None}, None),
    ([HELLO], [1, 2], [1, 2]),
    ([HELLO], False, False),
    ([], {"pages": [IMAGE]}, {"pages": [IMAGE | {"data": "[image left out]"}]}),
    ([], {"song": AUDIO}, {"song": AUDIO | {"data": "[audio left out]"}}),
    ([], {"file": embedded(blob=NOISE)}, {"file": embedded(blob="[resource left out]")}),
    ([IMAGE], {"picture": NOISE, "width": 3}, {"picture": "[image left out]", "width": 3}),
    ([], {"a": PNG, "b": f"data:image/avif;base64,{NOISE}"}, {"a": "[image left out]", "b": "[image left out]"}),
    ([], {"type": "image", "data": "a cat", "cursor": NOISE}, {"type": "image", "data": "a cat", "cursor": NOISE}),
]


def test_each_form_of_result_gives_a_value_that_can_be_read(call):
    for content, structured, value in FORMS:
        assert call("answer", result={"content": content, "structuredContent": structured}) == value


def test_an_error_says_what_the_tool_said(call):
    for fields, told in [
        ({"content": [HELLO, IMAGE]}, "Hello.\n[image left out]"),
        ({"structuredContent": {"code": "sold_out", "shot": PNG}}, '{"code": "sold_out", "shot": "[image left out]"}'),
        ({"content": [{"type": "text", "text": f'{{"shot": "{PNG}"}}'}]}, '{"shot": "[media left out]"}'),
        ({}, "The tool failed without saying why."),
    ]:
        with pytest.raises(ToolError) as raised:
            call("answer", result={"isError": True, **fields})
        assert str(raised.value) == told


def test_images_that_the_library_itself_puts_in_structured_content_are_left_out(call):
    assert [photo["data"] for photo in call("photos")["photos"]] == ["[image left out]"]


def test_a_large_screenshot_arrives_and_an_endless_reply_does_not(call, monkeypatch):
    assert call("screenshot", size=2_000_000) == "The page.\n[image left out]"
    portal().call(connections.close_all)
    for module in (transport, connections):
        monkeypatch.setattr(module, "LARGEST_REPLY", 100_000)
    with pytest.raises(OutcomeUnknown):
        call("screenshot", size=200_000)
    portal().call(connections.close_all)


def test_a_tool_with_a_unicode_pattern_can_be_used(call):
    assert call("greet", name="Zoë") == "Hello, Zoë."
    with pytest.raises(ToolError, match=r"name: 'R2D2' .*match"):
        call("greet", name="R2D2")


def test_a_list_of_tools_that_never_ends_is_not_followed_for_ever(call, monkeypatch):
    monkeypatch.setattr(Paged, "after_the_last", staticmethod(lambda page: "1"))
    assert call("greet", name="Ann") == "Hello, Ann."
    monkeypatch.setattr(Paged, "after_the_last", staticmethod(lambda page: str(page + 1)))
    monkeypatch.setattr(connections, "MOST_PAGES", 5)
    with pytest.raises(ToolError, match=r"\b5 pages"):
        call("greet", name="Ann")
