"""Django's PostgreSQL backend, for threads that take a pooled connection and give it back many times a second."""
