"""The JSON API. Pages import only `guard` and `errors`, so django-ninja is not loaded until the first call."""
