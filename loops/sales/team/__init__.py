"""The go-to-market team as a whole, and its Chief of Staff."""
