"""The Analyst: weights move on verdicts, inside bounds, and walk back when wrong."""
