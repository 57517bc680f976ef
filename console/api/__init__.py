"""The JSON API. Pages import only `guard` and `schemas`, so django-ninja is not loaded until the first call."""
