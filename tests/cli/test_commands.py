import io
import json
import re
import socket
from datetime import UTC, datetime

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from console.cli import main, output
from console.processes.environment import check_environment, find_home
from loops.engine import queue, runs
from loops.engine.models import Run
from rulings.base.errors import Refused
from rulings.people import links
from rulings.people.models import Activity, User
from tests.standins.models import calls, fails, says
from tests.support.harness import REFUNDS

TICKET = ("--input", '{"ticket": "Broken mug"}')
REFUND = ("refund", {"order": "A1", "amount": 40})


@pytest.fixture
def cli(db, capsys, settings, monkeypatch):
    """Calls a command with --json in this process, checks its status and gives what it printed."""
    settings.REDIS_URL = ""
    monkeypatch.setattr(queue, "sender", None)

    def call(*args, status=0):
        ended = main([*map(str, args), "--json"])
        out, call.err = capsys.readouterr()
        assert (ended, "Traceback" in call.err) == (status, False), call.err
        return json.loads(out)

    return call


@pytest.fixture
def refunds(engine):
    engine.apply(REFUNDS)
    engine.model.script = [calls(REFUND), says("Done.")]
    return engine


@pytest.mark.postgresql
def test_a_run_waits_is_approved_and_is_worked_to_its_end(refunds, cli):
    run = cli("run", "refunds", *TICKET, status=4)
    [pause] = cli("pauses", "list")
    assert run["pauses"] == [pause]

    assert "digest" in cli("pauses", "approve", pause["id"], "--digest", "0", status=1)["error"]
    edit = '{"order": "A1", "amount": 5}'
    assert cli("pauses", "approve", pause["id"], "--digest", pause["digest"], "--args", edit)["state"] == "queued"
    assert cli("work", "--until-idle") == [cli("runs", "show", run["id"])] == cli("runs", "list", "--state=succeeded")
    assert refunds.effects == [("refund", "A1", 5)]


@pytest.mark.postgresql
def test_deciding_many_says_which_were_done_even_when_one_is_left(refunds, cli):
    refunds.model.script = [calls(REFUND, ("refund", {"order": "B2", "amount": 5}))]
    first, second = cli("run", "refunds", *TICKET, status=4)["pauses"]
    told = cli("pauses", "approve-many", *(f"{each['id']}:{first['digest']}" for each in (first, second)), status=1)
    assert (told["done"], list(told["left"])) == ([first["id"]], [second["id"]])
    assert cli("pauses", "deny-many", f"{second['id']}:{second['digest']}") == {"done": [second["id"]], "left": {}}


@pytest.mark.postgresql
@pytest.mark.parametrize("args", ["null", "[]", "{", '{"amount": NaN}'])
def test_an_edit_that_is_not_an_object_approves_nothing(refunds, cli, args):
    [pause] = cli("run", "refunds", *TICKET, status=4)["pauses"]
    cli("pauses", "approve", pause["id"], "--digest", pause["digest"], "--args", args, status=1)
    assert cli("pauses", "list") == [pause]


def test_the_model_is_told_an_answer_that_begins_with_a_dash_and_why_a_call_was_denied(refunds, cli):
    refunds.model.script = [calls(("ask_user", {"question": "How cold?"}), REFUND), says("Done.")]
    pauses = {pause["kind"]: pause["id"] for pause in cli("run", "refunds", *TICKET, status=4)["pauses"]}
    cli("pauses", "answer", pauses["question"], "-5 or thereabouts")
    cli("pauses", "deny", pauses["approval"], "--why", "Too much.")
    cli("work", "--until-idle")
    assert "-5 or thereabouts" in refunds.last_told() and "Too much." in refunds.last_told()


def test_a_halted_run_exits_with_3_and_resumes_with_a_higher_limit(refunds, cli):
    refunds.apply(REFUNDS + "limits: {usd: 0.000001}")
    refunds.model.script = [says("Done.")]
    run = cli("run", "refunds", *TICKET, status=3)
    assert cli("runs", "show", run["id"])["reason"] == "cost_cap"
    cli("runs", "resume", run["id"], "--limit", "usd=lots", status=1)
    cli("runs", "resume", run["id"], "--limit", "usd=0.5", "--limit", "model_calls=3")
    assert cli("work", "--until-idle")[0]["output"] == "Done."


def test_a_failed_run_is_printed_with_its_cause_on_standard_error(refunds, cli):
    refunds.model.script = [fails(401)]
    run = cli("run", "refunds", *TICKET, status=1)
    assert run["state"] == "failed" and run["detail"] in cli.err


def test_stopping_everything_and_disabling_a_loop_keep_runs_from_starting(refunds, cli):
    run = cli("start", "refunds", *TICKET)
    assert cli("stop-all", "--why", "Audit")["runs"] == 1
    assert "Audit" in cli("start", "refunds", status=1)["error"]
    cli("resume-all", "--leave-stopped")
    assert cli("runs", "show", run["id"])["reason"] == "stopped"

    assert [cli("loops", "disable", "refunds")] == cli("loops", "list")
    cli("start", "refunds", status=1)
    cli("loops", "enable", "refunds")
    assert cli("runs", "stop", cli("start", "refunds")["id"])["state"] == "halted"


@pytest.mark.postgresql
def test_apply_stores_all_files_or_none(engine, cli, tmp_path):
    good, bad = tmp_path / "good.yaml", tmp_path / "bad.yaml"
    good.write_text(REFUNDS)
    bad.write_text("kind: budgit\nname: daily")
    assert "bad.yaml, line 1" in cli("apply", good, bad, status=1)["error"]
    assert [cli("apply", good)[0]["change"] for _ in range(2)] == ["created", "unchanged"]


@pytest.mark.parametrize("place", range(3))
def test_the_shared_options_may_stand_anywhere(refunds, viewer, capsys, cli, place):
    words = ["loops", "disable", "refunds"]
    assert main([*words[:place], "--json", "--as", "viewer", *words[place:]]) == 1
    assert "viewer role" in json.loads(capsys.readouterr().out)["error"]


def test_who_acts_must_be_named_once_there_are_two_owners(cli):
    cli("users", "add", "first", "--role", "owner")
    cli("users", "add", "second", "--role", "owner")
    assert "--as" in cli("stop-all", status=1)["error"]
    cli("stop-all", "--as", "second")
    assert [line.who for line in Activity.objects.order_by("pk")] == ["command line", "first", "second"]
    assert [user["name"] for user in cli("users", "list")] == ["first", "second"]


def test_an_owner_has_a_way_back_in(cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("a long pass phrase\n"))
    cli("users", "add", "boss", "--role", "owner", "--password-stdin")
    assert User.objects.get().check_password("a long pass phrase")
    purpose, token = cli("users", "link", "boss")["link"].split("/")[-3:-1]
    assert links.find(purpose, token).user.username == "boss"


@pytest.mark.postgresql
@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        (["launch"], 2, "No such command"),
        (["pauses", "approve", "1"], 2, "--digest"),
        (["runs", "list", "--limit", "-1"], 2, "--limit"),
        (["runs", "show", "9" * 30], 1, "no run"),
        (["runs", "list", "--loop", "\udcff"], 1, "no loop"),
        (["runs", "list", "--as", "ownr"], 1, "Did you mean 'owner'?"),
        (["run", "any", "--input", "[" * 100_000], 1, "nested"),
        (["apply", "/"], 1, "Cannot read"),
        (["worker"], 1, "REDIS_URL"),
        (["scheduler"], 1, "REDIS_URL"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_a_wrong_command_is_answered_in_json_with_its_cause(owner, cli, words, status, said):
    assert said in cli(*words, status=status)["error"]
    assert said in cli.err


def test_a_busy_port_is_refused(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in cli("serve", "--port", taken.getsockname()[1], status=1)["error"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("LOOPCOURT_LEASE_SECONDS", "soon"),
        ("LOOPCOURT_LEASE_SECONDS", "nan"),
        ("LOOPCOURT_LEASE_SECONDS", "0"),
        ("DATABASE_URL", "mysql://localhost/loops"),
        ("DATABASE_URL", "postgres://localhost:port/loops"),
        ("REDIS_URL", "localhost:6379"),
        ("LOOPCOURT_URL", "loops.example.org"),
    ],
)
def test_a_wrong_variable_is_named(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(Refused, match=name):
        check_environment()


def test_a_model_cannot_write_to_the_terminal(refunds, cli, capsys):
    refunds.model.script = [says("Done\x1b[2J\x9b\r\u202e.")]
    assert main(["run", "refunds", *TICKET]) == 0
    assert capsys.readouterr().out.endswith("Done[2J.\n")


def test_a_waiting_run_prints_the_command_that_approves_it(refunds, cli, capsys):
    assert main(["run", "refunds", *TICKET]) == 4
    [line] = [line for line in capsys.readouterr().out.splitlines() if "pauses approve" in line]
    assert cli(*line.split("loopcourt")[1].split())["state"] == "queued"


def test_a_run_that_waits_for_its_provider_says_how_it_goes_on(refunds, cli, capsys):
    refunds.model.script = [fails(429)]
    assert main(["run", "refunds", "--input", '{"ticket": "A1 broke"}']) == 4
    assert "loopcourt work --until-idle" in capsys.readouterr().out


@pytest.mark.postgresql
def test_listing_more_runs_takes_no_more_queries(refunds, cli):
    counts = []
    for runs_so_far in (3, 6):
        for _ in range(3):
            runs.start(refunds.owner, "refunds")
        with CaptureQueriesContext(connection) as queries:
            assert len(cli("runs", "list", "--loop", "refunds")) == runs_so_far
        counts.append(len(queries))
    assert counts[0] == counts[1]


def test_times_are_in_the_machines_zone_and_name_it(refunds, cli, capsys, monkeypatch):
    Run.objects.filter(pk=cli("start", "refunds", *TICKET)["id"]).update(
        created_at=datetime(2027, 7, 1, 22, tzinfo=UTC)
    )
    monkeypatch.setattr(output, "MACHINE_ZONE", "Europe/Amsterdam")
    main(["runs", "list"])
    assert "2027-07-02 00:00 CEST" in capsys.readouterr().out


def test_a_broken_tool_file_is_named_by_the_list_of_tools_and_on_the_loops_page(cli, owner, client, home):
    (home / "tools" / "a.py").write_text("from loops.tools import tool\n@tool\ndef greet(name): ...")
    assert cli("tools", "list") == [{"name": "greet", "arguments": ["name"], "from": "tools/a.py", "shadows": False}]
    (home / "tools" / "a.py").write_text("def (")
    assert cli("tools", "list", status=1) == []
    client.force_login(owner)
    assert all(re.search(r"tools/a.py [a-z ]+ line 1\b", said) for said in [cli.err, client.get("/loops/").text])


def test_a_new_home_has_a_folder_for_tools_whatever_the_database(monkeypatch, tmp_path):
    monkeypatch.setenv("LOOPCOURT_HOME", str(tmp_path / "new"))
    assert (find_home() / "tools").is_dir()
