"""Sweeping venues for signs that a company is about to buy."""
