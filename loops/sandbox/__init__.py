"""Shell commands, for any loop, kept inside a sandbox."""
