"""An allowed tool of an MCP server, as a `Tool`."""

from typing import Any

from mcp import MCPError, types

from loops.providers.portal import Abandoned, portal, wait
from loops.tools.base import Arguments, Call, OutcomeUnknown, Tool, ToolError
from loops.tools.mcp.connections import Connection, Endpoint, cause, connected
from loops.tools.mcp.results import value_of
from loops.tools.mcp.spec import AllowedTool, McpSpec
from loops.tools.schemas import check_schema, conform
from rulings.connections import release_connection
from rulings.errors import Refused, suggest
from rulings.workspace import secrets

# The library also uses these for a dropped connection, a gateway's 502 and a garbled reply: none says the tool failed.
NO_VERDICT = {
    types.CONNECTION_CLOSED,
    types.REQUEST_TIMEOUT,
    types.PARSE_ERROR,
    types.INVALID_REQUEST,
    types.INTERNAL_ERROR,
}


def server_tool(server: McpSpec, allowed: AllowedTool) -> Tool:
    endpoint = _endpoint(server)
    listed = portal().call(_describe, endpoint, allowed.name)
    try:
        check_schema(listed.input_schema)
    except ValueError as error:
        raise ToolError(f"The MCP server '{server.name}' describes '{allowed.name}' wrongly. {error}") from None

    def validate(arguments: Arguments) -> Arguments:
        try:
            # Unless told otherwise, refuse a misspelt argument: a server would ignore it and act on the default.
            closed = {"additionalProperties": False} if _lists_every_argument(listed.input_schema) else {}
            return conform(closed | listed.input_schema | {"type": "object"}, arguments)
        except ValueError as error:
            raise ToolError(str(error)) from None

    def run(arguments: Arguments, call: Call) -> Any:
        try:
            return value_of(wait(lambda: _call(endpoint, allowed.name, arguments), call.abandoned))
        except Abandoned:
            raise OutcomeUnknown(f"The MCP server '{server.name}' had not answered yet.") from None

    return Tool(
        name=allowed.known_as,
        description=listed.description or "",
        parameters=listed.input_schema,
        validate=validate,
        run=run,
        effect=allowed.effect,
        approval=allowed.approval,
        timeout=allowed.timeout,
        polling=allowed.polling,
        refused_when=allowed.refused_when,
        address=str(server.url or ""),
    )


def _lists_every_argument(schema: dict[str, Any]) -> bool:
    return "properties" in schema and not schema.keys() & {"$ref", "allOf", "anyOf", "oneOf", "if", "dependentSchemas"}


def _endpoint(server: McpSpec) -> Endpoint:
    values = {}
    for name in server.secret_names:
        try:
            value = secrets.read(name, even_a_credential=True)  # Outside a run, the catalog has refused those.
        except Refused as error:
            raise ToolError(str(error)) from None
        if value is None:
            raise ToolError(f"The MCP server '{server.name}' needs {name}. Set that variable, or save it in Settings.")
        values[name] = value
    release_connection()
    return Endpoint(server.name, (server.command, *server.args) if server.command else (), server.url, values)


async def _describe(endpoint: Endpoint, name: str) -> types.Tool:
    async with connected(endpoint) as connection:
        if name not in connection.tools:
            connection.retire()  # So that a server that has since gained the tool is asked afresh.
            raise ToolError(f"The MCP server '{endpoint.name}' has no tool '{name}'. {suggest(name, connection.tools)}")
        return connection.tools[name]


async def _call(endpoint: Endpoint, name: str, arguments: Arguments) -> types.CallToolResult:
    for _ in range(2):
        async with connected(endpoint) as connection:
            # Ask something harmless first. A server that died while idle is then replaced,
            # where sending the call itself would leave a person to say whether it happened.
            try:
                await connection.list_tools()
            except Exception as error:
                connection.retire()
                why = cause(error)
            else:
                return await _send(connection, name, arguments)
    raise ToolError(f"The MCP server '{endpoint.name}' cannot be reached: {why}")


async def _send(connection: Connection, name: str, arguments: Arguments) -> types.CallToolResult:
    server = f"The MCP server '{connection.endpoint.name}'"
    try:
        return await connection.client.call_tool(name, arguments)
    except Exception as error:
        if isinstance(error, MCPError) and error.code not in NO_VERDICT:
            raise ToolError(f"{server} refused the call: {cause(error)}") from None
        why = cause(error) + connection.last_words()
        raise OutcomeUnknown(f"{server} was sent the call and gave no result: {why}") from None
