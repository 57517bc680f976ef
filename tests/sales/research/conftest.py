from tests.sales.research.desk import site  # noqa: F401
