"""Work many runs while things break, then audit records kept outside the console. See docs/reference/faults.md."""
