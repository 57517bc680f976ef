from tests.code.repos.conftest import repository  # noqa: F401
