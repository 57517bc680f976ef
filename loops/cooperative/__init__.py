"""Agents that run elsewhere, and ask before each call."""
