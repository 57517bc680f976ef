"""The pages, API operations and commands for people, tokens and settings."""
