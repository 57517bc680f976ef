"""The pages, API operations and commands for Today, search, health, mail and backups."""
