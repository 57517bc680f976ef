"""Tools on MCP servers. Only `client` and `connections` import the MCP library, which is slow to import."""
