"""Errors, text, time, tables and templates. Nothing here knows of the product."""
