"""The loops that look after code repositories, and the work ledger."""
