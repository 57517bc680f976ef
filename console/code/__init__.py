"""Work on code: repositories, their items and candidates, and the work ledger."""
