"""The gateway: its pages, and the `exec` command."""
