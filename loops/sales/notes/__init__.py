"""Reads what people write about leads, and asks them whether that is what they meant."""
