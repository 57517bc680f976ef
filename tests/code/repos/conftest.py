import pytest

from tests.code.repos.sample import Repository


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "calc")
