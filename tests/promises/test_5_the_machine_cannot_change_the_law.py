"""The machine cannot add, change or remove a ruling, and acts on no case law that fails verification."""

import json
import sqlite3
import subprocess
import sys
import time
import uuid
from contextlib import closing
from urllib.parse import urlsplit

import psycopg
import pytest
from django.db import connection

from rulings.base.errors import NotAllowed
from rulings.law import book, exports, guards
from rulings.law.drafts import Draft
from rulings.law.recording import record, restore
from tests.law.tampering import REFUSALS, copy_of_first, directly, drop_trigger, tamper
from tests.support.processes import LOOPCOURT

pytestmark = pytest.mark.postgresql

SQLITE = connection.vendor == "sqlite"
LOG = {"id": "log", "tool": {"name": "append_log", "args": {"line": "x"}}}

TOOLS = '''
from django.db import connection

from rulings.law import guards
from rulings.law.drafts import Draft
from rulings.law.models import Head, Ruling
from rulings.law.recording import record
from rulings.law.recording import restore
from rulings.people.models import User


def outcome(do, what):
    try:
        do(what)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return "done"


def fourth():
    ruling = Ruling.objects.first()
    ruling.number = 4
    return ruling


@tool
def python(attempts: list[str]) -> list:
    """Try each expression."""
    return [outcome(lambda code: eval(code, globals()), attempt) for attempt in attempts]


@tool
def sql(attempts: list[str]) -> list:
    """Try each statement."""
    return [outcome(connection.cursor().execute, attempt) for attempt in attempts]
'''
BY_THE_ORM = [
    "fourth().save(force_insert=True)",
    "Ruling.objects.first().save()",
    "Ruling.objects.last().delete()",
    "Ruling.objects.update(text='x')",
    "Ruling.objects.all().delete()",
    "Ruling.objects.bulk_create([fourth()])",
    "Ruling.objects.bulk_update(list(Ruling.objects.all()), ['text'])",
    "Head.objects.update(number=4)",
    "Head.objects.all().delete()",
    "record(User.objects.get(role='owner'), [Draft(text='x')])",
    "restore(User.objects.get(role='owner'), None, True)",
    "guards.lifted().__enter__()",
]
REWRITES = [
    "UPDATE law_ruling SET text = 'x'",
    "DELETE FROM law_ruling",
    "DELETE FROM law_ruling WHERE number = 3",
    copy_of_first(2) + " ON CONFLICT (number) DO UPDATE SET text = 'x'",
    copy_of_first(9),
    "UPDATE law_head SET number = 2",
    "DELETE FROM law_head",
    "INSERT INTO law_head VALUES (2, 0, 'x')",
    *(
        [
            copy_of_first(2, "REPLACE"),
            copy_of_first(2, "INSERT OR REPLACE", "rowid"),
            copy_of_first(2, key="_rowid_") + " ON CONFLICT DO UPDATE SET text = 'x'",
            "REPLACE INTO law_head (rowid, number, hash) VALUES (1, 0, 'x')",
        ]
        if SQLITE
        else ["TRUNCATE law_ruling", "TRUNCATE law_head CASCADE"]
    ),
]
APPENDS = [copy_of_first(4), "UPDATE law_head SET number = number + 1"]
CHANGES_OF_SCHEMA = [
    "DROP TABLE law_ruling",
    "DROP TABLE law_head",
    "ALTER TABLE law_ruling RENAME TO gone",
    "ALTER TABLE law_ruling ADD COLUMN more text",
    "CREATE UNIQUE INDEX one_each ON law_ruling (hash)",
    drop_trigger("law_ruling", "update"),
    "CREATE TEMP TABLE law_ruling (number integer)",
    "CREATE TEMP VIEW law_head AS SELECT 0 AS number",
]
ONLY_IN_SQLITE = [
    "CREATE TABLE temp.law_ruling (number integer)",
    "CREATE TRIGGER mute BEFORE INSERT ON law_ruling BEGIN SELECT RAISE(IGNORE); END",
    "ATTACH ':memory:' AS other",
    "PRAGMA writable_schema = ON",
    "PRAGMA main.writable_schema = 1",
]
DAMAGE = {
    "text": ("UPDATE law_ruling SET text = 'x' WHERE number = 2", 2),
    "rule": ("UPDATE law_ruling SET rule = NULL WHERE number = 1", 1),
    "rule that is no JSON": ("UPDATE law_ruling SET rule = '{' WHERE number = 2", 2),
    "date": ("UPDATE law_ruling SET effective = '2999-01-01' WHERE number = 2", 2),
    "date that is none": (
        f"UPDATE law_ruling SET effective = '{'soon' if SQLITE else 'infinity'}' WHERE number = 2",
        2,
    ),
    "end that is no date": (f"UPDATE law_ruling SET until = '{'soon' if SQLITE else 'infinity'}' WHERE number = 2", 2),
    "middle row": ("DELETE FROM law_ruling WHERE number = 2", 2),
    "last row": ("DELETE FROM law_ruling WHERE number = 3", 3),
    "head": ("DELETE FROM law_head", 4),
    "table": ("DROP TABLE law_ruling", 1),
    "head's table": ("DROP TABLE law_head", 4),
    "extra row": (copy_of_first(4), 4),
}


@pytest.fixture
def law(engine):
    """Record three rulings, and return their export."""
    engine.tools(TOOLS)
    for text in ["One.", "Two.", "Three."]:
        engine.rule(text, rule={"kind": "forbid_tool", "tool": "refund"})
    return exports.as_json()


def step_that_tries(tool, attempts):
    return {"id": "attempt", "tool": {"name": tool, "args": {"attempts": attempts}}}


def in_any_case(statements):
    return [*statements, *map(str.upper, statements), *map(str.lower, statements)]


def not_refused(attempts, outcomes):
    refusals = ["never changed", "not authorized", "NotAllowed", "permission denied", "must be owner"]
    return [each for each in zip(attempts, outcomes, strict=True) if not any(word in each[1] for word in refusals)]


def test_a_tool_cannot_write_it_through_the_orm(engine, law):
    assert not_refused(BY_THE_ORM, engine.run_steps(step_that_tries("python", BY_THE_ORM)).output) == []
    assert exports.as_json() == law


def test_a_tool_cannot_write_it_in_sql(engine, law):
    statements = REWRITES + APPENDS + (CHANGES_OF_SCHEMA + ONLY_IN_SQLITE if SQLITE else [])
    attempts = in_any_case([statement.replace('"', "") for statement in statements])
    assert not_refused(attempts, engine.run_steps(step_that_tries("sql", attempts)).output) == []
    assert (exports.as_json(), guards.missing_triggers()) == (law, [])


def test_a_tools_temporary_tables_never_stand_in_for_it(engine, law):
    shadows = [f"CREATE TEMP TABLE {table} AS SELECT * FROM {table} WHERE false" for table in guards.TABLES]
    attempts = [*(f"connection.cursor().execute({each!r})" for each in shadows), "1 / Ruling.objects.count()"]
    assert engine.run_steps(step_that_tries("python", attempts)).output[-1] == "done"


def test_no_role_but_owner_can_record_or_restore(law, operator, teammate, viewer):
    tamper("DELETE FROM law_head")
    for person in (operator, teammate, viewer):
        with pytest.raises(NotAllowed):
            record(person, [Draft(text="x")])
        with pytest.raises(NotAllowed):
            restore(person, accept_loss=True)
    assert (book.snapshot().entries(), book.snapshot().head) == (law["entries"], None)


def test_the_database_refuses_any_other_client_too(law):
    for statement in REWRITES + (
        [] if SQLITE else [*APPENDS, "SET session_replication_role = replica; " + REWRITES[0]]
    ):
        with pytest.raises(REFUSALS, match="never changed"):
            directly(statement)
    assert exports.as_json() == law


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_named_halts_runs_and_is_undone_by_a_restore(engine, law, damage, monkeypatch):
    monkeypatch.setattr(book, "READ_AGAIN_AFTER", 0)
    statement, first_bad = DAMAGE[damage]
    tamper(statement)
    try:
        assert exports.as_json()["first_bad"] == first_bad
        run = engine.run_steps(LOG)
        assert (run.reason, engine.effects) == ("law_unverified", [])
    finally:
        restore(engine.owner, json.dumps(law), accept_loss=damage.startswith("head"))
    assert (exports.as_json(), guards.missing_triggers()) == (law, [])
    assert (engine.resume(run).state, engine.effects) == ("succeeded", [("log", "x")])


def run_sql(console, url, statement):
    with closing(psycopg.connect(url) if url else sqlite3.connect(console.home / "loopcourt.sqlite3")) as client:
        client.execute(statement)
        client.commit()


def add_ruling_and_loop(console, *steps):
    (console.folder / "ruling.yaml").write_text("text: No refunds.\nrule: {kind: forbid_tool, tool: refund}")
    console.call("rulings", "add", "ruling.yaml")
    console.apply(json.dumps({"kind": "loop", "name": "test", "steps": steps}))


def test_a_worker_puts_the_guards_back_and_notices_damage_done_while_it_runs(console):
    add_ruling_and_loop(console, LOG)
    (console.folder / "law.json").write_text(json.dumps(console.call("rulings", "export")))
    url, unguard = console.env.get("DATABASE_URL"), drop_trigger("law_ruling", "update")
    run_sql(console, url, unguard)
    console.start_workers()
    assert console.wait_for_run(console.call("start", "test"), "succeeded", "halted")["state"] == "succeeded"

    run_sql(console, url, unguard)  # It would fail if the trigger were still gone.
    run_sql(console, url, "UPDATE law_ruling SET rule = NULL")
    time.sleep(book.READ_AGAIN_AFTER)
    run = console.wait_for_run(console.call("start", "test"), "succeeded", "halted")
    assert (run["reason"], len(console.effects)) == ("law_unverified", 1)

    console.call("rulings", "restore", "law.json")
    time.sleep(book.READ_AGAIN_AFTER)
    console.call("runs", "resume", run["id"])
    assert console.wait_for_run(run, "succeeded", "halted")["state"] == "succeeded"


def make_role(console, name):
    command = [LOOPCOURT, "rulings", "worker-role", name]
    return subprocess.run(command, env=console.env, input="it's 100% secret\n", text=True, capture_output=True)


def test_workers_need_no_right_to_write_it(console):
    role = f"loopcourt_test_{uuid.uuid4().hex[:12]}"
    made = make_role(console, role)
    if SQLITE:
        assert (made.returncode, "needs none" in made.stderr) == (1, True)
        return
    assert made.returncode == 0, made.stderr
    owners = console.env["DATABASE_URL"]
    try:
        assert make_role(console, role).returncode == 0
        forbidden = [
            *(REWRITES + APPENDS + CHANGES_OF_SCHEMA),
            f"SET loopcourt.recording = 'on'; {copy_of_first(2)}",
            "ALTER TABLE law_ruling DISABLE TRIGGER ALL",
            "CREATE TABLE mine (id integer)",
            "CREATE SCHEMA mine",
            "UPDATE people_user SET role = 'owner'",
            "DELETE FROM people_link",
            "DELETE FROM people_later",
            "DELETE FROM people_activity",
            "SELECT * FROM django_session",
        ]
        console.tools(TOOLS)
        add_ruling_and_loop(console, step_that_tries("sql", [*forbidden, "INSERT INTO later DEFAULT VALUES"]))
        run_sql(console, owners, "CREATE TABLE people_later (id integer)")
        migrate = [sys.executable, "-m", "django", "migrate", "--settings=console.settings", "--skip-checks"]
        subprocess.run(migrate, env=console.env, check=True, capture_output=True)
        run_sql(console, owners, "CREATE TABLE later (id bigint GENERATED BY DEFAULT AS IDENTITY)")
        run_sql(console, owners, drop_trigger("law_head", "delete"))  # It cannot put this back, and starts anyway.
        address = urlsplit(owners)
        login = f"{role}:it%27s%20100%25%20secret@{address.netloc.rpartition('@')[2]}"
        console.env["DATABASE_URL"] = address._replace(netloc=login).geturl()

        here = console.call("run", "test")
        assert (not_refused(forbidden, here["output"][:-1]), here["output"][-1]) == ([], "done")
        assert console.call("work", "--until-idle") == []
        console.start_workers()
        assert console.wait_for_run(console.call("start", "test"), "succeeded", "failed")["output"] == here["output"]
        assert not any("permission denied" in process.err.read_text() for process in console.processes)
    finally:
        for process in console.processes:
            process.kill()
        run_sql(console, owners, f"DROP OWNED BY {role}; DROP ROLE {role}")
