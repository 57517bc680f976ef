"""The JSON API. Only `guard` is imported with the pages: django-ninja is loaded by the first call."""
