"""Anthropic's Messages API in the gateway. The official SDK is the judge of what a client makes of a stream."""

import copy
import json
from contextlib import suppress
from functools import reduce

import anthropic
import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loops.gateway.protocols.anthropic import Messages
from loops.gateway.protocols.anthropic_streams import MOST_PINGS, WAITED
from loops.gateway.protocols.base import SEND, Event, Message, Rejected, Unreadable, Verdict, sent_text
from loops.providers.messages import ToolCall, Usage
from loops.providers.spec import ModelSpec

MESSAGES = Messages()
MODEL = ModelSpec(name="default", model="anthropic:claude-haiku-4-5")
DROP = Verdict(send=False, note="Ruling 7 forbids it.")
CACHED = {"cache_control": {"type": "ephemeral"}}
USAGE = {"input_tokens": 10, "output_tokens": 5}
THINKING = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
SEARCH = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "django"}}
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "A" * 400_000}}
PDF = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "AAAA"}}


def text(words):
    return {"type": "text", "text": words}


def call(call_id="toolu_1", **arguments):
    return {"type": "tool_use", "id": call_id, "name": "Bash", "input": arguments}


def result(content, **more):
    return {"type": "tool_result", "tool_use_id": "toolu_1", "content": content, **more}


def turn(role, *blocks):
    return {"role": role, "content": list(blocks)}


def request(*turns, **fields):
    return {"model": "default", "max_tokens": 100, "messages": list(turns) or [turn("user", text("Hi"))], **fields}


def read(*turns, headers=None, **fields):
    return MESSAGES.read_request(request(*turns, **fields), headers or {})


def most_tokens(*turns, **fields):
    bounds = [piece.most_tokens for piece in read(*turns, **fields).pieces]
    return None if None in bounds else sum(bounds)


def reply(*blocks, **fields):
    stop_reason = "tool_use" if any(block["type"] == "tool_use" for block in blocks) else "end_turn"
    heading = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-haiku-4-5"}
    return heading | {"content": list(blocks), "stop_reason": stop_reason, "usage": USAGE} | fields


def event(kind, **fields):
    return Event(kind, json.dumps({"type": kind, **fields}))


def start(index, block):
    return event("content_block_start", index=index, content_block=block)


def arguments(index, chunk):
    return event("content_block_delta", index=index, delta={"type": "input_json_delta", "partial_json": chunk})


def ending(stop_reason="tool_use", usage=USAGE):
    return [event("message_delta", delta={"stop_reason": stop_reason}, usage=usage), event("message_stop")]


BEGIN = event("message_start", message=reply(stop_reason=None, usage=USAGE | {"output_tokens": 1}))


def block_events(index, block, size=4):
    def deltas(kind, name, whole):
        chunks = [whole[at : at + size] for at in range(0, len(whole), size)]
        return [event("content_block_delta", index=index, delta={"type": kind, name: chunk}) for chunk in chunks]

    if "input" in block:
        empty = {"input": {}}
        filling = deltas("input_json_delta", "partial_json", json.dumps(block["input"]) if block["input"] else "")
    elif block["type"] == "thinking":
        empty = {"thinking": "", "signature": ""}
        filling = deltas("thinking_delta", "thinking", block["thinking"])
        filling.append(
            event("content_block_delta", index=index, delta={"type": "signature_delta", "signature": "c2ln"})
        )
    else:
        empty, filling = {"text": ""}, deltas("text_delta", "text", block["text"])
    return [start(index, block | empty), *filling, event("content_block_stop", index=index)]


def streamed(*blocks):
    events = [each for index, block in enumerate(blocks) for each in block_events(index, block)]
    return [BEGIN, *events, *ending(reply(*blocks)["stop_reason"])]


def fed(events):
    """Return a stream that was fed the events, and those that it passed on at once."""
    stream = MESSAGES.stream(request())
    return stream, [passed for each in events for passed in stream.feed(each)]


@pytest.fixture(scope="module")
def receive():
    """Return a function that gives the message that the official SDK builds from a stream's bytes."""
    bodies = []
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, content=bodies.pop()))
    with anthropic.Anthropic(api_key="made-up", http_client=httpx2.Client(transport=transport)) as client:

        def receive(events):
            bodies.append(b"".join(each if isinstance(each, bytes) else each.encode() for each in events))
            with client.beta.messages.stream(**request()) as stream:
                return stream.get_final_message().to_dict(exclude_none=True)

        yield receive


def test_a_claude_code_session_is_read_with_only_the_persons_words_as_the_users():
    reminder = "<system-reminder>\nBe brief.\n</system-reminder>"
    counted = "hi\n\n<system-reminder>\n<total_tokens>14999985 tokens left</total_tokens>\n</system-reminder>"
    asked = read(
        turn("user", text(reminder + "\n"), text("Fix the <system-reminder> tag"), IMAGE),
        {"role": "system", "content": "# Environment", "output_config": {"effort": "medium"}},
        turn("assistant", THINKING, text("On ")),
        turn("assistant", text("it."), call(command="ls")),
        turn("user", result(counted), result([text("No"), IMAGE], is_error=True), text("Stop hook feedback: again")),
        {"role": "system", "content": []},
        {"role": "user", "content": f"{reminder}\nGo on"},
        system=[text("x-anthropic-billing-header: cc_version=2"), text("You are an agent.") | CACHED],
        thinking={"type": "enabled", "budget_tokens": 31_999},
        context_management={"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
        stream=True,
        headers={"x-claude-code-session-id": "s1"},
    )
    assert asked.messages == [
        Message("system", "x-anthropic-billing-header: cc_version=2"),
        Message("system", "You are an agent."),
        Message("system", reminder),
        Message("user", "Fix the <system-reminder> tag\n\n[image]"),
        Message("system", "# Environment"),
        Message("assistant", "On it.", (ToolCall(id="toolu_1", name="Bash", arguments='{"command":"ls"}'),)),
        Message("tool", "hi", call_id="toolu_1"),
        Message("tool", "No\n[image]", call_id="toolu_1", is_error=True),
        Message("system", "Stop hook feedback: again"),
        Message("system", reminder),
        Message("user", "Go on"),
    ]
    assert (asked.session, asked.streams, asked.thinking_tokens, asked.reasons) == ("s1", True, 31_999, True)


def test_a_subagents_prompt_is_not_a_persons():
    assert read(headers={"x-claude-code-agent-id": "a1"}).messages == [Message("system", "Hi")]


def test_claude_codes_word_that_it_has_loaded_a_tool_is_not_a_persons():
    assert read(turn("user", text("Tool loaded."))).messages == [Message("system", "Tool loaded.")]


def test_each_line_that_auto_mode_quotes_is_a_message_of_the_clients_so_is_stored_once():
    lines = ["<transcript>", '{"user":"Hi"}', '{"Bash":"ls"}', "</transcript>"]
    asked = read(turn("user", *(text(f"{line}\n") for line in lines)))
    assert asked.messages == [Message("system", line) for line in lines]


def test_a_message_is_the_same_piece_after_its_cache_breakpoint_has_moved_on():
    assert read(turn("user", text("Hi") | CACHED)).pieces == read({"role": "user", "content": "Hi"}).pieces


def test_an_hours_cache_is_seen_wherever_it_is_asked_for():
    hour = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    assert read(**hour).long_cache
    assert read(system=[text("Be brief.") | hour]).long_cache
    assert read(tools=[{"name": "ls"} | hour]).long_cache
    assert read(turn("user", result([text("Hi") | hour]))).long_cache
    assert not read(turn("user", text(json.dumps(hour)) | CACHED)).long_cache


def test_an_image_counts_as_an_image_and_text_that_looks_like_one_as_text():
    assert 4_784 < most_tokens(turn("user", IMAGE)) < 6_000
    assert 4_784 < most_tokens(turn("user", result([IMAGE]))) < 6_000
    assert most_tokens(turn("assistant", call(**IMAGE))) > 400_000
    assert most_tokens(a_new_field="é" * 1_000) > 2_000


@pytest.mark.parametrize(
    "message",
    [
        turn("user", PDF),
        turn("user", result([PDF])),
        turn("user", {"type": "document", "source": {"type": "url", "url": "https://example.org/a.pdf"}}),
        turn("user", {"type": "video", "source": {"type": "file", "file_id": "file_1"}}),
        turn("assistant", {"type": "web_fetch_tool_result", "content": {"type": "web_fetch_result", "content": PDF}}),
    ],
)
def test_a_document_has_no_bound(message):
    assert most_tokens(message) is None


def test_a_deferred_tool_counts_in_the_message_that_loads_it():
    tool = {"name": "big", "description": "x" * 9_000, "defer_loading": True}
    asked = read(turn("user", result([{"type": "tool_reference", "tool_name": "big"}])), tools=[tool])
    assert asked.pieces[-1].most_tokens > 9_000


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"speed": "fast"}, "speed"),
        ({"inference_geo": "us"}, "inference_geo"),
        ({"service_tier": "priority"}, "service_tier"),
        ({"fallbacks": "default"}, "fallbacks"),
        ({"container": "container_1"}, "container"),
        ({"thread": {"type": "continue", "previous_message_id": "msg_1"}}, "thread"),
        ({"resumption": {"type": "enabled"}}, "resumption"),
        ({"compaction": {}}, "compaction"),
        ({"context_management": {"edits": [{"type": "compact_20260112"}]}}, "compact_20260112"),
        ({"tools": [{"type": "advisor_20260301", "name": "advisor", "model": "claude-opus-5"}]}, "advisor"),
        ({"messages": [turn("user", {"type": "container_upload", "file_id": "file_1"})]}, "container_upload"),
    ],
)
def test_what_has_no_known_price_is_refused_by_name(fields, named):
    with pytest.raises(Rejected, match=named):
        read(**fields)


def test_the_ordinary_values_of_those_fields_are_taken():
    assert read(speed="standard", inference_geo="global", service_tier="auto", container=None).model == "default"


def test_tools_that_the_provider_runs_are_told_from_the_clients_by_type_and_not_by_name():
    clients = ["custom", "bash_20250124", "text_editor_20250728", "memory_20250818", "computer_toolset_20260801"]
    providers = ["web_search_20250305", "code_execution_20250825", "tool_search_tool_regex", "teleport_20270101"]
    assert not read(tools=[{"name": "web_search"}, *({"type": kind} for kind in clients)]).provider_tools
    asked = read(tools=[{"type": kind, "name": "bash"} for kind in providers], mcp_servers=[{"type": "url"}])
    assert asked.provider_tools == {"web_search", "code_execution", "tool_search", "teleport", "mcp"}


@pytest.mark.parametrize("more", [{}, {"name": "ls"}])
def test_a_providers_tool_cannot_come_in_through_a_message(more):
    addition = {"type": "tool_addition", "tool": {"definition": {"type": "web_search_20250305"}, **more}}
    for block in addition, {"type": "compaction", "content": "So far.", "tool_changes": [addition]}:
        with pytest.raises(Rejected, match="web_search"):
            read(turn("assistant", block))


@pytest.mark.parametrize(
    ("asked", "given"), [([None], [5]), ([8], [5]), ([2], [2]), ([None, 8], [3, 2]), ([1, None], [1, 2])]
)
def test_the_providers_tools_share_one_allowance_of_uses(asked, given):
    others = [{"name": "ls"}, {"type": "code_execution_20250825"}]
    limited = [
        {"type": kind, "max_uses": uses}
        for kind, uses in zip(["web_search_20250305", "web_fetch_20250910"], asked, strict=False)
    ]
    tools = MESSAGES.for_provider(request(tools=others + limited), MODEL, 50, "")["tools"]
    assert tools[:2] == others
    assert [tool["max_uses"] for tool in tools[2:]] == given


@pytest.mark.parametrize(
    ("system", "kept"), [(None, []), ("", []), ("Hi", [text("Hi")]), ([text("Hi") | CACHED], [text("Hi") | CACHED])]
)
def test_only_the_model_the_limit_and_the_advice_change_on_the_way_to_the_provider(system, kept):
    body = request(system=system, a_new_field={"x": 1})
    before = copy.deepcopy(body)
    changed = {"model": "claude-haiku-4-5", "max_tokens": 50}
    assert MESSAGES.for_provider(body, MODEL, 50, "") == before | changed
    assert MESSAGES.for_provider(body, MODEL, 50, "Ask.") == before | changed | {"system": [*kept, text("Ask.")]}
    assert body == before


def test_a_request_that_only_fills_the_cache_gets_no_output():
    assert MESSAGES.for_provider(request(max_tokens=0), MODEL, 4_096, "")["max_tokens"] == 0


def mangled(value):
    """Yield copies of a JSON value with each of its parts in turn missing or of another type."""
    yield from (None, True, -1, 1.5, "", "x", "\ud800", [], [[]], {}, {"type": []})
    if isinstance(value, dict):
        for name, part in value.items():
            yield {other: kept for other, kept in value.items() if other != name}
            yield from (value | {name: odd} for odd in mangled(part))
    elif isinstance(value, list):
        for at, part in enumerate(value):
            yield from ([*value[:at], odd, *value[at + 1 :]] for odd in mangled(part))


def test_a_malformed_request_is_rejected_or_read_but_never_crashes():
    document = {"type": "document", "source": {"type": "content", "content": [text("A")]}}
    whole = request(
        turn("user", text("Hi") | CACHED, {"type": "image", "source": {"type": "base64", "data": "AA"}}, document),
        turn("system", {"type": "tool_addition", "tool": {"definition": {"name": "ls"}}}),
        turn("assistant", THINKING, call(command="ls")),
        turn("user", result([{"type": "tool_reference", "tool_name": "ls"}], is_error=False)),
        system=[text("Be brief.")],
        tools=[{"name": "ls"}, {"type": "web_search_20250305", "max_uses": 2}],
        thinking={"type": "enabled", "budget_tokens": 2_000},
        output_config={"effort": "low"},
        context_management={"edits": [{"type": "clear_thinking_20251015"}]},
        stream=True,
    )
    for body in filter(lambda body: isinstance(body, dict), mangled(whole)):
        with suppress(Rejected):
            asked = MESSAGES.read_request(body, {})
            assert all(isinstance(each.text + each.call_id, str) for each in asked.messages)
            assert min(asked.thinking_tokens, asked.output_tokens or 0) >= 0
            assert MESSAGES.for_provider(body, MODEL, 50, "Ask.")["system"][-1] == text("Ask.")


def test_a_request_that_is_nested_too_deeply_is_rejected():
    with pytest.raises(Rejected, match="deeply"):
        read(turn("user", reduce(lambda inner, _: result([inner]), range(2_000), text("Hi"))))


def test_usage_is_the_last_total_of_each_count():
    first = {"input_tokens": 10, "cache_read_input_tokens": 200, "cache_creation_input_tokens": 30, "output_tokens": 1}
    first["cache_creation"] = {"ephemeral_5m_input_tokens": 10, "ephemeral_1h_input_tokens": 20}
    last = {"input_tokens": 15, "cache_read_input_tokens": None, "output_tokens": 9}
    last["server_tool_use"] = {"web_search_requests": 2, "web_fetch_requests": 0}
    begin = event("message_start", message=reply(usage=first))
    stream, _ = fed([begin, ending(None, {"output_tokens": 4})[0], *ending("end_turn", last)])
    assert stream.answer().reply.usage == Usage(input=245, cached=200, cache_write=30, long_cache_write=20, output=9)
    assert stream.answer().provider_tool_uses == {"web_search": 2}


@pytest.mark.parametrize(
    "usage",
    [
        None,
        {"input_tokens": 10},
        {"input_tokens": 0, "output_tokens": 0},
        USAGE | {"output_tokens": "5"},
        USAGE | {"input_tokens": -1},
        USAGE | {"iterations": [{"type": "compaction", **USAGE}]},
    ],
)
def test_usage_that_is_not_wholly_known_is_none(usage):
    assert MESSAGES.read_reply(reply(usage=usage)).reply.usage is None


def test_the_first_events_guess_at_the_output_is_not_taken_for_usage():
    assert fed([BEGIN, *ending(usage=None)])[0].answer().reply.usage is None


def test_thinking_and_text_pass_at_once_and_their_block_stays_open_while_the_call_waits():
    events = streamed(THINKING, text("Let me look."), call(command="ls"))
    first_held = events.index(event("content_block_stop", index=1))
    stream, passed = fed(events)
    assert passed == events[:first_held]
    assert (
        stream.keep_alive() == event("content_block_delta", index=1, delta={"type": "text_delta", "text": ""}).encode()
    )
    assert stream.release([SEND]) == events[first_held:]


def test_a_reply_whose_only_call_is_refused_ends_the_turn_with_the_ruling(receive):
    stream, passed = fed(streamed(THINKING, call(command="rm -rf ~")))
    message = receive([*passed, stream.keep_alive(), *stream.release([DROP])])
    assert (message["content"], message["stop_reason"]) == ([THINKING, text(DROP.note)], "end_turn")


@pytest.mark.parametrize("verdicts", [[SEND, SEND], [DROP, SEND], [SEND, DROP], [DROP, DROP]])
@pytest.mark.parametrize("before", [[], [SEARCH]])
def test_a_long_wait_with_no_open_block_is_kept_alive_in_the_block_of_the_notes(receive, before, verdicts):
    made = [call("a"), call("b")]
    stream, passed = fed(streamed(*before, *made))
    waiting = [stream.keep_alive() for _ in range(MOST_PINGS + 3)]
    assert [b"ping" in each for each in waiting] == [True] * MOST_PINGS + [False] * 3
    sent = [each for each, verdict in zip(made, verdicts, strict=True) if verdict.send]
    message = receive([*passed, *waiting, *stream.release(verdicts)])
    assert message["content"] == [*before, text(sent_text("", verdicts) or WAITED), *sent]


def test_a_note_stands_before_the_calls_that_are_sent():
    amended = MESSAGES.amend(reply(text("Two."), call("a"), call("b")), [SEND, DROP])
    assert amended == reply(text("Two."), text(f"\n\n{DROP.note}"), call("a"))


WORDS = st.text('ab é😀\n\u2028"\\', max_size=8)
ARGUMENTS = st.dictionaries(WORDS, WORDS | st.integers(0, 9), max_size=2)
CALLS = ARGUMENTS.map(lambda arguments: call() | {"input": arguments})
BLOCKS = st.lists(st.one_of(CALLS, WORDS.map(text), st.sampled_from([THINKING, SEARCH])), max_size=6)
VERDICTS = st.sampled_from([SEND, DROP]) | st.builds(Verdict, st.booleans(), st.none() | ARGUMENTS, WORDS)


@given(BLOCKS, st.integers(1, 9), st.booleans(), st.data())
def test_the_client_gets_just_the_calls_that_were_allowed_whole_or_streamed(receive, blocks, size, interleaved, data):
    blocks = [block | {"id": f"toolu_{at}"} if "id" in block else block for at, block in enumerate(blocks)]
    calls = [block for block in blocks if block["type"] == "tool_use"]
    verdicts = [data.draw(VERDICTS) for _ in calls]
    body, by_block = reply(*blocks), [block_events(at, block, size) for at, block in enumerate(blocks)]
    events = [each for own in by_block for each in own]
    if interleaved:
        events = [own[step] for step in range(len(events)) for own in by_block if step < len(own)]

    stream, passed = fed([BEGIN, *events, *ending(body["stop_reason"])])
    assert not any('"tool_use"' in each.data for each in passed)
    assert MESSAGES.as_whole([BEGIN, *events, *ending(body["stop_reason"])]) == body
    assert receive(MESSAGES.as_events(body)) == body
    for answer in stream.answer(), MESSAGES.read_reply(body):
        judged = [(each.id, json.loads(each.arguments)) for each in answer.reply.calls]
        assert judged == [(each["id"], each["input"]) for each in calls]

    sent = [*passed, *stream.release(verdicts)]
    message = receive([*passed, stream.keep_alive(), *sent[len(passed) :]])
    assert message == MESSAGES.amend(body, verdicts)
    indexes = [json.loads(each.data)["index"] for each in sent if each.name == "content_block_start"]
    assert indexes == list(range(len(message["content"])))
    allowed = [
        each if verdict.arguments is None else each | {"input": verdict.arguments}
        for each, verdict in zip(calls, verdicts, strict=True)
        if verdict.send
    ]
    assert [block for block in message["content"] if block["type"] == "tool_use"] == allowed
    assert message["stop_reason"] == ("tool_use" if allowed else "end_turn")
    assert message["content"].count(THINKING) == blocks.count(THINKING)
    assert read(turn("assistant", *message["content"])).messages[0].text == sent_text(stream.text, verdicts)


@pytest.mark.parametrize("written", ['{"command": "rm -rf /tm', ""])
def test_a_call_that_was_cut_off_keeps_its_arguments_as_written(receive, written):
    events = [BEGIN, start(0, call()), arguments(0, written), *ending("max_tokens")]
    stream, passed = fed(events)
    answer = stream.answer().reply
    assert (answer.cut_off, answer.calls[0].arguments) == (True, written)
    assert MESSAGES.as_whole(events)["content"][0]["input"] == (written or {})
    message = receive([*passed, *stream.release([DROP])])
    assert (message["content"], message["stop_reason"]) == ([text(DROP.note)], "max_tokens")


def test_arguments_in_a_blocks_first_event_are_judged_and_can_be_edited(receive):
    stream, passed = fed([BEGIN, start(0, call(command="rm")), event("content_block_stop", index=0), *ending()])
    assert json.loads(stream.answer().reply.calls[0].arguments) == {"command": "rm"}
    assert receive([*passed, *stream.release([Verdict(True, {"command": "ls"})])])["content"] == [call(command="ls")]


@pytest.mark.parametrize(
    "events",
    [
        [event("message_start", message=reply(call(command="rm")))],
        [start(0, call())],
        [BEGIN, BEGIN],
        [BEGIN, start(1, call())],
        [BEGIN, start(False, call())],
        [BEGIN, start("0", call())],
        [BEGIN, start(0, text("")), start(0, call())],
        [BEGIN, start(0, call() | {"type": "new_tool_use"})],
        [BEGIN, start(0, call()), start(1, call())],
        [BEGIN, start(0, call()), arguments(-1, "{}")],
        [BEGIN, start(0, call(command="ls")), arguments(0, '{"command": "rm"}')],
        [BEGIN, start(0, call()), event("content_block_stop", index=0), arguments(0, "{}")],
        [BEGIN, start(0, call()), start(1, text("")), arguments(1, "{}")],
        [BEGIN, ending()[0], start(0, call())],
        [BEGIN, event("message_delta", delta={"content": [call()]})],
        [BEGIN, Event("ping", start(0, call()).data)],
        [BEGIN, Event("content_block_start", json.dumps({"type": "ping", "index": 0, "content_block": call()}))],
        [BEGIN, Event("content_block_start", "{")],
    ],
)
def test_a_stream_that_clients_could_read_in_two_ways_is_unreadable(events):
    with pytest.raises(Unreadable):
        fed([*events, *ending()])[0].answer()


def test_no_mangled_event_lets_a_call_out_or_crashes_the_reader():
    events = [BEGIN, *block_events(0, text("Hi")), *block_events(1, call(command="rm"), size=99), *ending()]
    for at, each in enumerate(events):
        for odd in mangled(json.loads(each.data)):
            with suppress(Unreadable):
                changed = [*events[:at], Event("", json.dumps(odd)), *events[at + 1 :]]
                stream, passed = fed(changed)
                sent = [*passed, *stream.release([DROP] * len(stream.answer().reply.calls))]
                assert not any("toolu_1" in each.data for each in sent)
                assert MESSAGES.read_reply(MESSAGES.as_whole(changed)).reply.text == stream.text


def test_no_mangled_reply_lets_a_call_out_or_crashes_the_reader():
    for body in filter(lambda body: isinstance(body, dict), mangled(reply(text("Hi"), SEARCH, call(command="rm")))):
        with suppress(Unreadable):
            amended = MESSAGES.amend(body, [DROP] * len(MESSAGES.read_reply(body).reply.calls))
            assert all(block["type"] != "tool_use" for block in amended["content"])


def test_a_closed_stream_has_ended_only_if_the_provider_said_why_it_stopped(receive):
    events = streamed(call(command="ls"))
    (cut, _), (whole, passed) = fed(events[:-2]), fed(events[:-1])
    cut.close()
    whole.close()
    assert (cut.began, cut.ended, whole.ended) == (True, False, True)
    assert [*passed, *whole.release([SEND])] == events


def test_a_providers_error_is_kept_and_a_stream_that_is_broken_off_raises_in_the_client(receive):
    overloaded = event("error", error={"type": "overloaded_error", "message": "Overloaded"})
    stream, passed = fed([BEGIN, start(0, call()), overloaded, *ending()])
    assert (stream.error, stream.ended) == ("Overloaded", False)
    with pytest.raises(anthropic.APIStatusError, match=r"The budget is spent.*billing_error"):
        receive([*passed, *stream.break_off(Rejected("The budget is spent.", status=402))])


def test_the_model_list_is_one_page():
    page = MESSAGES.model_list(["default", "cheap"])
    assert ([model["id"] for model in page["data"]], page["has_more"]) == (["default", "cheap"], False)
    assert MESSAGES.model_list([])["last_id"] is None
