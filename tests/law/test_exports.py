import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from django.utils import timezone
from markdown_it import MarkdownIt

from rulings.base.errors import Refused
from rulings.law import book, chain, exports, recording
from tests.law.tampering import tamper

pytestmark = pytest.mark.postgresql

DOC = Path(__file__).parents[2] / "docs/reference/law.md"
RULE = {"kind": "forbid_tool", "tool": "refund", "when": "args.note == '`<b>`'"}


def test_the_script_in_the_docs_agrees_with_verify(engine, tmp_path):
    engine.rule("Keine Rückzahlung 💶", rule=RULE, until="2999-01-01")
    engine.rule(repeals=1)
    script = re.search("```python\n(.*?)```", DOC.read_text(), re.DOTALL)[1]
    good = exports.as_json()
    altered = [good["entries"][0] | {"text": "x"}, good["entries"][1]]
    for entries, bad in [(good["entries"], None), (altered, 1), (good["entries"][:1], 2)]:
        (file := tmp_path / "law.json").write_text(json.dumps(good | {"entries": entries}))
        ended = subprocess.run([sys.executable, "-IS", "-c", script, file], capture_output=True, text=True)
        fault = chain.first_fault(*exports.read_file(file.read_text()))
        assert (fault and fault.number, ended.returncode, "Traceback" in ended.stderr) == (bad, int(bool(bad)), False)


def test_a_damaged_chain_is_exported_whole_and_says_so(engine):
    engine.rule("One.")
    engine.rule("Two.")
    tamper("UPDATE law_ruling SET rule = '{' WHERE number = 1")
    export = exports.as_json()
    assert [(entry["text"], entry["rule"]) for entry in export["entries"]] == [("One.", "{"), ("Two.", None)]
    fault = chain.first_fault(*exports.read_file(json.dumps(export)))
    assert (export["verified"], export["first_bad"], fault.number) == (False, 1, 1)
    assert "fails verification" in exports.as_markdown(timezone.now())


@pytest.mark.parametrize("text", ["", "[]", '{"format": 1}', '{"format": 2, "entries": []}', "[" * 10**5], ids=len)
def test_a_file_that_is_no_export_is_refused(text):
    with pytest.raises(Refused):
        exports.read_file(text)


def test_a_chain_of_things_that_are_not_rulings_is_not_restored(engine):
    tamper("DELETE FROM law_head")
    entry = {"number": 1, "previous": chain.FIRST_PREVIOUS}
    entries = [entry | {"hash": chain.hash_of(entry)}]
    export = json.dumps({"format": 1, "entries": entries, "head": chain.head_of(entries)})
    with pytest.raises(Refused, match="not a ruling"):
        recording.restore(engine.owner, export, accept_loss=True)
    assert (book.snapshot().entries(), book.snapshot().head) == ([], None)


def test_a_rulings_text_stays_text_in_markdown(engine):
    text = "```\n### Ruling 9\n<script>alert(1)</script>\n![x](http://example.org/x)"
    engine.rule(text, rule=RULE)
    engine.rule(supersedes=1)
    markdown = exports.as_markdown(timezone.now())
    html = MarkdownIt().render(markdown)
    assert re.findall("<h[23]>(.*?)<", html) == ["In force", "Ruling 2", "Superseded", "Ruling 1"]
    assert text in markdown and not re.search("<(script|img|b)\\b", html)


def test_a_ruling_that_expires_first_is_not_said_to_be_superseded(engine, time_machine):
    time_machine.move_to("2027-03-01T12:00:00Z", tick=False)
    engine.rule(until="2027-03-02")
    engine.rule(supersedes=1, effective="2027-03-09")
    assert "Superseded by" not in exports.as_markdown(timezone.now())
