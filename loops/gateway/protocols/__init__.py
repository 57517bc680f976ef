"""Where each provider's API keeps its messages, tool calls, usage and errors. Nothing here reads the database."""
