import io
import json
from collections import Counter

import pytest

from console.cli import main
from loops.engine.models import Body, Definition, Entry, Run
from loops.traces import importing, insights
from loops.traces.importing import import_file
from loops.traces.insights import Insights
from rulings import notices
from rulings.base.errors import NotAllowed, Refused
from tests.traces.transcripts import asks, lines, result, take, transcript


def tool_entries():
    return [
        (each.name, each.body.arguments, each.body.result, each.state) for each in Entry.objects.filter(kind="tool")
    ]


def test_the_public_transcripts_give_their_published_figures(owner, public_data, capsys):
    file = public_data / "traces" / "tau-bench-airline-gpt-4o.jsonl"
    assert main(["traces", "import", str(file), "--loop", "airline", "--json"]) == 0
    assert main(["traces", "report", "airline", "--json"]) == 0
    imported, report = map(json.loads, capsys.readouterr().out.splitlines())
    assert imported == {"loop": "airline", "imported": 100, "already": 0, "damaged": []}
    paths = report.pop("paths")
    assert report == {
        "runs": 100,
        "model_calls": {"median": 12, "p90": 20, "p99": 30},
        "tool_calls": {"median": 5, "p90": 11, "p99": 23},
        "runs_with_repeats": 2,
        "runs_with_no_tool_call": 11,
    }
    assert len(paths) == 71
    assert paths[:3] == [
        {"tools": ["get_reservation_details", "transfer_to_human_agents"], "runs": 8},
        {"tools": ["get_reservation_details"], "runs": 7},
        {"tools": ["get_user_details", "get_reservation_details", "transfer_to_human_agents"], "runs": 3},
    ]
    traces = insights.read_traces(Run.objects.all())
    found = Insights(traces)
    assert sum(trace.model_calls for trace in traces) == 1229
    assert (sum(len(trace.calls) for trace in traces), max(len(trace.calls) for trace in traces)) == (572, 27)
    assert sum(tool.errors for tool in found.tools) == 33
    repeated = sorted((each.tool, each.times) for each in found.repeats)
    assert repeated == [("book_reservation", 3), ("update_reservation_flights", 3)]
    for each in found.repeats:  # With the same results too, which holds only if reused ids were paired rightly.
        bodies = Body.objects.filter(entry__run=each.run, entry__name=each.tool).values_list("arguments", "result")
        assert max(Counter(json.dumps(body, sort_keys=True) for body in bodies).values()) == 3
    assert not Entry.objects.filter(state="unknown").exists()


def test_anthropic_blocks_parallel_calls_and_usage_are_read(owner):
    uses = [{"type": "tool_use", "id": id, "name": "find", "input": {"n": id}} for id in "ab"]
    usage = {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 5}
    results = [
        {"type": "tool_result", "tool_use_id": "b", "content": "Gone.", "is_error": True},
        {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "Here."}]},
    ]
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "Look."}, {"type": "image", "source": {}}]},
        {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm."}, *uses], "usage": usage},
        {"role": "user", "content": [*results, {"type": "text", "text": "Hurry."}]},
        {"role": "assistant", "content": "Found one."},
    ]
    take(owner, json.dumps({"system": "Be brief.", "messages": messages}, indent=2))
    run = Run.objects.get()
    assert (run.input, run.output) == ({"prompt": "Look.\n[image]"}, "Found one.")
    assert (run.model_calls, run.tool_calls, run.input_tokens, run.cached_tokens, run.output_tokens) == (
        2,
        2,
        100,
        90,
        5,
    )
    assert tool_entries() == [("find", {"n": "a"}, "Here.", "done"), ("find", {"n": "b"}, "Gone.", "error")]
    assert run.entries.get(name="user").body.result == "Hurry."


def test_a_result_belongs_to_the_latest_unanswered_call_with_its_id(owner):
    legacy = {"role": "assistant", "function_call": {"name": "old", "arguments": "{broken"}}
    answer = {"role": "function", "name": "old", "content": "Error: no."}
    messages = [asks("first", {}), asks("second", {"a": 1}), result("Two."), legacy, answer, result("?", id="other")]
    take(owner, json.dumps(messages))
    assert tool_entries() == [
        ("first", {}, None, "unknown"),
        ("second", {"a": 1}, "Two.", "done"),
        ("old", "{broken", "Error: no.", "error"),
    ]
    assert Entry.objects.get(name="result of no call").body.result == "?"


@pytest.mark.postgresql
def test_importing_again_adds_nothing_however_the_file_is_laid_out(owner):
    twins = [transcript("one"), transcript("two")]
    assert take(owner, lines(*twins)).added == 2
    copies = [
        json.dumps(twins, indent=4, sort_keys=True),
        "\n".join(json.dumps(each, indent=2) for each in twins),
        "\ufeff" + lines(*twins).replace("\n", "\r\n\r\n"),
    ]
    assert [((again := take(owner, copy)).added, again.already, again.damage) for copy in copies] == [(0, 2, [])] * 3


@pytest.mark.postgresql
def test_damaged_lines_are_named_and_the_rest_are_kept(owner, tmp_path, capsys):
    good = [json.dumps(transcript(id)).encode() for id in "ab"]
    deep = b'{"messages": [], "x": ' + b"[" * 60 + b"]" * 60 + b"}"
    bad = [good[0][:70], b'{"messages": [{"role": "robot"}]}', b"[" * 100_000, b"7", deep]
    (file := tmp_path / "some.jsonl").write_bytes(b"\n".join([good[0], *bad, good[1]]))
    assert [main(["traces", "import", str(file), "--loop", "x"]) for _ in range(2)] == [0, 0]
    named = capsys.readouterr().err.splitlines()[:5]
    causes = [
        "not valid JSON",
        "role 'robot'",
        "nested more than 50",
        "no list of messages",
        "nested more",
    ]
    for number, (line, cause) in enumerate(zip(named, causes, strict=True), 2):
        assert line.startswith(f"Line {number}: ") and cause in line
    assert Run.objects.count() == 2
    file.write_bytes(bad[0])
    assert main(["traces", "import", str(file), "--loop", "y"]) == 1
    assert not Definition.objects.filter(name="y").exists()


@pytest.mark.parametrize(("encoding", "line"), [("latin-1", 2), ("utf-16", 1)])
def test_a_file_that_is_not_utf_8_is_refused_whole(owner, tmp_path, capsys, encoding, line):
    (file := tmp_path / "some.jsonl").write_text(f'{json.dumps(transcript("a"))}\n"café"', encoding)
    assert main(["traces", "import", str(file), "--loop", "x"]) == 1
    assert f"Line {line} is not UTF-8" in capsys.readouterr().err
    assert not Run.objects.exists()


@pytest.mark.postgresql
def test_an_import_is_redacted_storable_and_troubles_nobody(owner, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "hunter2-hunter2")
    before = [notice.key for notice in notices.current()]
    said = "hunter2-hunter2 \x00\ud800"
    take(owner, lines(transcript(said, prompt=said, args={said: said}, gave=f"Error {said}", tool=said)))
    stored = str([list(model.objects.values()) for model in (Run, Entry, Body)])
    assert "hunter2" not in stored and "[redacted] \ufffd\ufffd" in stored
    run = Run.objects.get()
    assert (run.purpose, run.is_live, run.cost, run.loop.current) == ("import", False, 0, None)
    assert [notice.key for notice in notices.current()] == before


def test_a_wrong_name_role_or_size_is_refused(owner, viewer, monkeypatch):
    with pytest.raises(NotAllowed):
        take(viewer, lines(transcript()))
    with pytest.raises(Refused, match="cannot be a name"):
        take(owner, lines(transcript()), loop="a/b")
    monkeypatch.setattr(importing, "LARGEST", 10)
    with pytest.raises(Refused, match="larger than 10 bytes"):
        import_file(owner, "x", io.BytesIO(b" " * 11))
