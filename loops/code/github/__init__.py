"""Issues, pull requests and checks, for a repository that is on GitHub."""
