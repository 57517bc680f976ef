"""The pages, API operations and commands for rulings and proposals."""
