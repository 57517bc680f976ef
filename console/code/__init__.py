"""The pages, API operations and commands for repositories and the work ledger."""
