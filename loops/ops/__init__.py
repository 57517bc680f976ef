"""Looking after the console itself: its health, its findings, and how long it keeps data."""
