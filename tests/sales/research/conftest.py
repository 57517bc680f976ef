from tests.sales.research.researching import site  # noqa: F401
