import json
import re
from datetime import UTC, datetime, timedelta

import pytest

from console.cli import main
from rulings.law.models import Citation
from rulings.people.models import Activity
from tests.cli.test_commands import cli  # noqa: F401
from tests.law.tampering import tamper

pytestmark = pytest.mark.postgresql

THREE = """
text: No logs.
rule: {kind: forbid_tool, tool: append_lgo}
---
text: No logs, spelled right.
rule: {kind: forbid_tool, tool: append_log}
supersedes: 1
---
text: Be brief.
effective: 2999-01-01
"""


@pytest.fixture
def rulings(engine, cli, tmp_path):  # noqa: F811
    def call(*args, file=None, status=0):
        if file is not None:
            (tmp_path / "file").write_text(file if isinstance(file, str) else json.dumps(file))
        answer = cli("rulings", *args, *([] if file is None else [tmp_path / "file"]), status=status)
        call.err = cli.err
        return answer

    return call


def test_rulings_are_previewed_added_and_listed(rulings):
    assert "append_log" in rulings("add", "--preview", file=THREE)[0]["warnings"][0]
    assert rulings("list") == []
    added = rulings("add", file=THREE)
    assert "would have" in rulings.err
    assert [(each["status"], each["in_force"]) for each in added] == [
        ("superseded", False),
        ("in_force", True),
        ("upcoming", False),
    ]
    assert [*added, rulings("add", file="text: One more.")] == rulings("list")


def test_one_bad_document_records_none_and_is_named_by_its_line(rulings):
    error = rulings("add", file=THREE + "---\ntext: x\nrepeals: 9", status=1)["error"]
    assert re.search("line 12: .*no ruling 9", error)
    assert rulings("list") == []


def test_the_law_is_listed_as_of_a_day(rulings):
    added, today = rulings("add", file=THREE), datetime.now(UTC).date()
    assert rulings("list", "--as-of", today - timedelta(1)) == []
    assert rulings("list", "--as-of", today) == added
    assert [each["in_force"] for each in rulings("list", "--as-of", "2999-01-01")] == [False, True, True]
    assert "2027-03-31" in rulings("list", "--as-of", "03/04/2027", status=1)["error"]


def test_an_export_printed_for_people_verifies_with_no_query(rulings, capsys, django_assert_num_queries):
    rulings("add", file='text: "Odd \\u202e \\x7f text"')
    assert main(["rulings", "export"]) == 0
    export = capsys.readouterr().out
    with django_assert_num_queries(0):
        assert rulings("verify", file=export)["verified"]
    assert rulings("verify", file=export.replace("Odd", "Even"), status=1)["first_bad"] == 1


def test_missing_guards_are_reported_without_failing_an_intact_chain(rulings):
    assert rulings("verify")["missing_guards"] == []
    tamper()
    assert "law_ruling_guard_update" in rulings("verify")["missing_guards"]


def test_restore_never_touches_good_law_and_loses_nothing_unasked(rulings, engine, home):
    rulings("add", file=THREE)
    engine.run_steps({"id": "log", "tool": {"name": "append_log", "args": {"line": "x"}}})
    assert "nothing to restore" in rulings("restore", "--accept-loss", status=1)["error"]
    tamper("UPDATE law_ruling SET text = 'Anything goes.' WHERE number = 2")
    assert rulings("verify", status=1)["first_bad"] == 2 and "Ruling 2" in rulings.err
    assert "fails verification" in rulings("add", file="text: x", status=1)["error"]
    assert "itself fails" in rulings("restore", file=rulings("export"), status=1)["error"]
    assert "lose rulings 2 to 3" in rulings("restore", status=1)["error"]
    assert (list(home.glob("damaged-*")), Citation.objects.count()) == ([], 1)

    assert rulings("restore", "--accept-loss")["lost"] == "rulings 2 to 3"
    [saved] = home.glob("damaged-*")
    assert "Anything goes." in saved.read_text() and saved.name in Activity.objects.first().did
    assert (rulings("verify")["rulings"], Citation.objects.count()) == (1, 0)


def test_a_dropped_table_is_named_and_brought_back(rulings):
    added, export = rulings("add", file=THREE), rulings("export")
    tamper("DROP TABLE law_ruling")
    assert rulings("verify", status=1)["first_bad"] == 1
    rulings("restore", file=export)
    assert (rulings("list"), rulings("verify")["missing_guards"]) == (added, [])
