"""The pages, API operations and commands for loops, runs, approvals, halts, budgets and evals."""
