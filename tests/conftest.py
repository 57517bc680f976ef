import gc
import os
from pathlib import Path

import pytest
from django.contrib.contenttypes.management import create_contenttypes
from django.db import connection
from django.db.backends.base.operations import BaseDatabaseOperations
from django.db.models.signals import post_migrate
from hypothesis import settings as hypothesis

from loops.engine.models import Definition
from loops.sales.onboarding import outlines
from loops.sales.venues import enriching
from loops.tools import catalog, files
from rulings.law import book, guards
from rulings.people.models import Role, User
from tests.standins.github import github  # noqa: F401
from tests.standins.mail_provider import mail_provider  # noqa: F401
from tests.standins.models import ModelServer
from tests.standins.slack import slack  # noqa: F401
from tests.standins.smtp import smtp  # noqa: F401
from tests.support.browser import browser_errors, chromium, page, posted_notices, shared_browser, tab  # noqa: F401
from tests.support.harness import Engine
from tests.support.processes import (
    console,  # noqa: F401
    forks,  # noqa: F401
    migrated_console,  # noqa: F401
)

hypothesis.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
hypothesis.load_profile("seeded")

PASSWORD = "correct horse battery"
PUBLIC_DATA = Path(os.environ.get("LOOPCOURT_TEST_DATA") or Path(__file__).resolve().parents[2] / "shared" / "data")


def pytest_collection_modifyitems(config, items):
    """Deselect on SQLite the tests that mean nothing there. Skipping them would say that a program is missing."""
    if connection.vendor == "sqlite":
        left_out = [item for item in items if any(mark.kwargs.get("only") for mark in item.iter_markers("postgresql"))]
        items[:] = [item for item in items if item not in left_out]
        config.hook.pytest_deselected(items=left_out)


def pytest_configure():
    gc.set_threshold(20_000)  # As the `loopcourt` command does.


def pytest_collection_finish():
    gc.freeze()  # What has been imported stays, so no collection need look through it.


@pytest.fixture(scope="session", autouse=True)
def flush_past_the_guards():
    """Django empties every table after a test that commits, which case law would refuse. This is also quicker."""

    def delete_everything(operations, statements):
        with guards.lifted(), connection.cursor() as cursor:
            for table in connection.introspection.django_table_names(only_existing=True):
                cursor.execute(f"DELETE FROM {table}")

    post_migrate.disconnect(create_contenttypes)  # Nothing reads either, and they would be made again each time.
    post_migrate.disconnect(dispatch_uid="django.contrib.auth.management.create_permissions")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(BaseDatabaseOperations, "execute_sql_flush", delete_everything)
        yield


@pytest.fixture
def public_data():
    """Saved feeds and transcripts that belong to their publishers, so they are kept outside the repository."""
    if not PUBLIC_DATA.is_dir():
        pytest.skip("The public test data is absent. Set LOOPCOURT_TEST_DATA to its folder.")
    return PUBLIC_DATA


@pytest.fixture(autouse=True)
def home(settings, tmp_path):
    settings.LOOPCOURT_HOME = tmp_path / "home"
    (settings.LOOPCOURT_HOME / "tools").mkdir(parents=True)
    return settings.LOOPCOURT_HOME


@pytest.fixture(autouse=True)
def no_real_sites(monkeypatch):
    """Saved feeds link to real companies, whose sites the enrichment after a sweep would fetch."""
    monkeypatch.setattr(enriching, "home_page", lambda domain: "")
    for service in ("NEWS", "HACKER_NEWS", "REDDIT"):  # Nor may a draft market's searches have a host.
        monkeypatch.setattr(outlines, service, "")


@pytest.fixture(autouse=True)
def tools_described_here(monkeypatch):
    """A child process for each test's tool files would double the suite. `tests/tools/test_descriptions.py` has it."""
    monkeypatch.setattr(catalog, "described_files", files.tool_files)


@pytest.fixture(autouse=True)
def steady_counts(request, monkeypatch):
    """The law is read again each second, so a count of queries would otherwise depend on the clock."""
    if hasattr(request.module, "CaptureQueriesContext") or "client" in request.fixturenames:
        monkeypatch.setattr(book, "READ_AGAIN_AFTER", 0)


def person(role):
    user = User(username=role.value, role=role)
    user.set_password(PASSWORD)
    user.save()
    return user


@pytest.fixture
def owner(db):
    return person(Role.OWNER)


@pytest.fixture
def operator(db):
    return person(Role.OPERATOR)


@pytest.fixture
def teammate(db):
    return person(Role.TEAMMATE)


@pytest.fixture
def viewer(db):
    return person(Role.VIEWER)


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture
def engine(transactional_db, owner, home, model):
    """Runs use threads, which see only what is committed, so the test gets no wrapping transaction."""
    Definition.objects.update(current=None)  # The default budget, which only the first such test would still have.
    return Engine(owner, home, model)
