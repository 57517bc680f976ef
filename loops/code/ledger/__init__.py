"""The work ledger: goals, the evidence that closes them, and what blocks what."""
