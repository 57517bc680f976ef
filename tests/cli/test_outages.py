"""A database that fails is named as the cause, soon, by whatever meets it."""

import sqlite3
from html import unescape

import pytest
from django.db import DatabaseError, IntegrityError, OperationalError, connection
from django.test import Client

from rulings import outages
from rulings.people import tokens
from tests.support.processes import DATABASE_URL

__test__ = not DATABASE_URL  # These failures are SQLite's.

FILLS_THE_DISK = '''
    import resource


    @tool(effect="read")
    def fill() -> str:
        """Let this process write nothing past the first bytes of any file, and give a result that must be stored."""
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, resource.RLIM_INFINITY))
        return "Done."
'''


@pytest.mark.parametrize("command", [["run", "filling"], ["work", "--until-idle"]], ids=" ".join)
def test_a_command_that_works_a_run_on_a_full_disk_fails_and_says_why(console, command):
    console.tools(FILLS_THE_DISK)
    console.apply("{kind: loop, name: filling, steps: [{id: fill, tool: {name: fill}}]}")
    console.call("start", "filling")
    error = console.call(*command, status=1)["error"]
    assert "it is full" in error and "keeps what" in error


def test_a_command_that_starts_on_a_damaged_database_says_so(console):
    for file in console.home.glob("loopcourt.sqlite3*"):
        file.write_text("This is not a database." * 100)
    assert console.call("runs", "list", status=1)["error"].startswith(outages.DAMAGED)


def failure(folder, kind):
    """The error that SQLite really raises, as Django passes it on."""
    path = folder / "failing.sqlite3"
    path.write_text("This is not a database." * 100 if kind == "damaged" else "")
    database = sqlite3.connect(f"file:{path}?mode={'ro' if kind == 'read-only' else 'rw'}", uri=True)
    with pytest.raises(DatabaseError) as raised, connection.wrap_database_errors:
        database.executescript("PRAGMA max_page_count = 1; CREATE TABLE more (than_fits)")
    database.close()
    return raised.value


@pytest.mark.parametrize(
    ("kind", "advice"), [("full", outages.FULL), ("damaged", outages.DAMAGED), ("read-only", outages.READ_ONLY)]
)
def test_a_page_and_the_api_answer_503_with_the_cause(owner, tmp_path, kind, advice):
    client, error = Client(raise_request_exception=False), failure(tmp_path, kind)
    client.force_login(owner)
    secret = tokens.make(owner, "script", ["read"])[1]

    def fail(execute, sql, *rest):
        if "engine_run" in sql:
            raise error
        return execute(sql, *rest)

    with connection.execute_wrapper(fail):
        page = client.get("/runs/", headers={"Accept": "text/html"})
        api = client.get("/api/v1/runs", headers={"Authorization": f"Bearer {secret}"})
    assert (page.status_code, api.status_code) == (503, 503)
    assert advice in unescape(page.text) and api.json()["cause"] == advice


def test_a_fault_in_what_was_asked_is_not_blamed_on_the_database():
    assert [bool(outages.advice(error)) for error in [IntegrityError(), OSError(), OperationalError()]] == [0, 0, 1]
