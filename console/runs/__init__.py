"""Runs, and what shapes them: loops, pauses, budgets, schedules, evals and traces."""
