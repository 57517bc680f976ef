"""Drafts a market from the owner's website and answers."""
