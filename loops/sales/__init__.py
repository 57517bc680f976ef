"""The loops that hunt for leads, and what they know and learn."""
