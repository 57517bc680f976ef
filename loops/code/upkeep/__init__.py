"""The tools of the four pack loops that look after a repository."""
