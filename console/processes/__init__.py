"""The long-running parts of a console. Only `environment` and `startup` can be imported before Django is set up."""

THREADS = 8  # Runs that one worker works at once.
