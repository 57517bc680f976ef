"""The workspace: people, tokens, settings, models, tools and the activity log."""
