"""Measurements. Run one with `python -m benchmarks.NAME`; docs/reference/performance.md has the figures."""
