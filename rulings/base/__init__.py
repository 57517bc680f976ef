"""Errors, text, time, tables, templates and database helpers. Nothing here knows of the product."""
