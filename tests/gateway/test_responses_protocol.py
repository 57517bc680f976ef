"""The Responses API in the gateway. The official SDK reads what is released."""

import copy
import json
from contextlib import suppress

import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loops.gateway.protocols.base import (
    MOST_PROVIDER_TOOL_USES,
    SEND,
    FixedCall,
    Message,
    Rejected,
    Unreadable,
    Verdict,
    sent_text,
)
from loops.gateway.protocols.responses import Responses
from loops.providers.messages import ToolCall, Usage
from loops.providers.spec import ModelSpec
from tests.standins.model_streams import responses_stream
from tests.support.openai_wire import (
    DROP,
    EDIT,
    TEXTS,
    VERDICTS,
    client_that_gets,
    feed,
    on_the_wire,
    spoilt,
    squeezed,
)

RESPONSES = Responses()
MODEL = ModelSpec(name="default", model="openai:gpt-6-luna")
USAGE = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
SEARCH = {"type": "web_search_call", "id": "ws_1", "status": "completed"}
CONTAINER = {"environment": {"type": "container_reference", "container_id": "x"}}


def user(*texts):
    return {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text} for text in texts]}


def said(text, n=1):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": f"msg_{n}", "role": "assistant", "status": "completed", "content": content}


def thought(text="Hm.", n=1):
    summary = [{"type": "summary_text", "text": text}]
    return {"type": "reasoning", "id": f"rs_{n}", "summary": summary, "encrypted_content": "sealed"}


def call(text="", n=1, **more):
    named = {"id": f"fc_{n}", "call_id": f"c{n}", "name": "secret"}
    return {"type": "function_call", **named, "arguments": json.dumps({"input": text}), **more}


def custom(text="", n=1):
    return {"type": "custom_tool_call", "id": f"ctc_{n}", "call_id": f"c{n}", "name": "secret", "input": text}


def result(output="ok", n=1):
    return {"type": "function_call_output", "call_id": f"c{n}", "output": output}


def request(*items, **fields):
    return {"model": "default", "input": list(items) or "Hi", **fields}


def read(*items, headers=None, **fields):
    return RESPONSES.read_request(request(*items, **fields), headers or {})


def response(*output, **fields):
    head = {"id": "resp_1", "object": "response", "created_at": 1, "model": "m", "status": "completed"}
    return head | {"output": list(output), "usage": USAGE, **fields}


def events_of(body):
    return [json.loads(frame.partition("data: ")[2]) for frame in responses_stream(body, {})]


def streamed(events):
    stream = RESPONSES.stream(request(stream=True))
    return stream, feed(stream, events)


def as_the_sdk_reads(wire):
    with client_that_gets(wire).responses.stream(model="m", input="") as stream:
        return stream.get_final_response()


def test_a_turn_is_one_message_however_many_items_it_has():
    hosted = [{"type": "shell_call", "call_id": "h", **CONTAINER}, {"type": "shell_call_output", "call_id": "h"}]
    turn = [thought(), said("One."), SEARCH, *hosted, said("Two."), call("x")]
    assert read(user("Hi"), *turn, result(), said("Done."), instructions="Be brief.").messages == [
        Message("system", "Be brief."),
        Message("user", "Hi"),
        Message("assistant", "One.\n\nTwo.", (ToolCall(id="c1", name="secret", arguments='{"input": "x"}'),)),
        Message("tool", "ok", call_id="c1"),
        Message("assistant", "Done."),
    ]


def test_what_codex_writes_in_the_users_voice_is_not_a_persons():
    context = user("# AGENTS.md instructions for /w\n\nBe kind.", "<environment_context>\n</environment_context>")
    messages = read(context, user("<task>Mine</task>"), user("<turn_aborted>", "And mine")).messages
    assert [message.role for message in messages] == ["system", "user", "user"]
    assert read(headers={"x-openai-subagent": "collab_spawn"}).messages == [Message("system", "Hi")]


def test_the_same_command_result_from_codex_reads_the_same_each_time():
    def ran(chunk, seconds, status):
        output = f"Chunk ID: {chunk}\nWall time: {seconds} seconds\nProcess exited with code {status}\nOutput:\nhi\n"
        return read(result(output)).messages[0]

    assert ran("da23", 0.1, 0) == ran("77fe", 0.3, 0)
    assert ran("da23", 0.1, 0) == Message("tool", "Process exited with code 0\nOutput:\nhi\n", call_id="c1")
    assert ran("da23", 0.1, 2).is_error
    assert read(result("Wall time: 0.01 seconds\nOutput:\nrefunded")).messages[0].text == "Output:\nrefunded"


@pytest.mark.parametrize(
    "fields",
    [
        {"previous_response_id": "resp_1"},
        {"conversation": {"id": "conv_1"}},
        {"prompt": {"id": "pmpt_1"}},
        {"background": True},
        {"service_tier": "ultrafast"},
        {"context_management": [{"type": "compaction"}]},
        {"multi_agent": {"enabled": True}},
        {"reasoning": {"mode": "pro"}},
        {"reasoning": {"experimental": {"persistent": {"deadline": "24h"}}}},
    ],
    ids=str,
)
def test_what_cannot_be_bounded_is_refused_by_name(fields):
    with pytest.raises(Rejected, match=next(iter(fields))):
        read(**fields)


@pytest.mark.parametrize("item", [{"type": "item_reference", "id": "msg_1"}, {"id": "msg_1"}])
def test_a_reference_to_a_stored_item_is_refused(item):
    with pytest.raises(Rejected, match="stored"):
        read(item)


def test_what_the_provider_adds_to_an_item_is_in_its_bound():
    def bound(*items, **fields):
        return read(*items, **fields).pieces[-1].most_tokens

    assert bound(thought()) < 200
    assert bound(thought() | {"encrypted_content": None}) is None
    assert bound(result([{"type": "input_file", "file_url": "https://example.org/a.pdf"}])) is None
    assert bound(result([{"type": "input_image", "file_id": "f"}])) > 48_000
    assert bound(SEARCH) > 30_000
    assert bound(tools=[{"type": "apply_patch"}]) > 5_000


@pytest.mark.parametrize(
    ("tool", "name"),
    [
        *(({"type": kind}, None) for kind in ("function", "custom", "local_shell", "shell", "apply_patch", "computer")),
        ({"type": "computer_use_preview"}, None),
        ({"type": "shell", "environment": {"type": "local"}}, None),
        ({"type": "tool_search", "execution": "client"}, None),
        ({"type": "tool_search"}, "tool_search"),
        ({"type": "shell", "environment": {"type": "container_auto"}}, "shell"),
        ({"type": "web_search_preview_2025_03_11"}, "web_search"),
        ({"type": "mcp"}, "mcp"),
        ({"type": "not_yet_invented"}, "not_yet_invented"),
    ],
    ids=str,
)
def test_a_providers_tool_is_found_and_bounded_wherever_it_is_declared(tool, name):
    for body in (
        request(tools=[tool], max_tool_calls=99),
        request({"type": "additional_tools", "role": "developer", "tools": [{"type": "namespace", "tools": [tool]}]}),
        request({"type": "tool_search_output", "tools": [tool]}),
        request({"type": "configuration_update", "tools": {"add": [{"definition": tool}]}}),
        request({"type": "configuration_update", "tools": {"replace": [{"reference": {}}, {"definition": tool}]}}),
    ):
        assert RESPONSES.read_request(body, {}).provider_tools == ([name] if name else [])
        uses = RESPONSES.for_provider(body, MODEL, 50, "").get("max_tool_calls")
        assert uses == (MOST_PROVIDER_TOOL_USES if name else body.get("max_tool_calls"))


def test_the_provider_gets_the_request_whole_with_our_limit_and_the_advice():
    rules = {"role": "developer", "content": "Be brief."}
    body = request(rules, user("Hi"), thought(), call(), result(), novelty=[1], background=False, max_tokens=9999)
    before, sent = copy.deepcopy(body), RESPONSES.for_provider(body, MODEL, 50, "Advice.")
    assert body == before
    assert RESPONSES.read_request(sent, {}).messages[1] == Message("system", "Advice.")
    del sent["input"][1], before["max_tokens"]
    assert sent == before | {"model": "gpt-6-luna", "max_output_tokens": 50}
    assert RESPONSES.for_provider(request(instructions="A."), MODEL, 50, "B.")["instructions"] == "A.\n\nB."


def test_a_malformed_request_is_refused_or_else_can_be_sent():
    body = request(
        {"type": "configuration_update", "tools": {"add": [{"definition": {"type": "shell", **CONTAINER}}]}},
        *(user("Hi"), thought(), call(namespace="n"), SEARCH, said("No.") | {"id": "msg_withheld_1"}, result()),
        {"type": "shell_call_output", "id": "o", "output": [{"stdout": "a", "outcome": {"exit_code": 1}}]},
        {"type": "mcp_approval_response", "approval_request_id": "r", "approve": True, "reason": "a"},
        **{"tools": [{"type": "namespace", "tools": []}], "instructions": "a", "max_tool_calls": 1},
    )
    refused = 0
    for odd in spoilt(body):
        try:
            RESPONSES.read_request(odd, {})
        except Rejected:
            refused += 1
        else:
            assert "Advice." in json.dumps(RESPONSES.for_provider(odd, MODEL, 1, "Advice."))
    assert refused > 100


@pytest.mark.parametrize(
    ("item", "name", "arguments"),
    [
        (call("x"), "secret", {"input": "x"}),
        (call("x", namespace="functions"), "secret", {"input": "x"}),
        (call("x", namespace="crm"), "secret", {"input": "x"}),
        (call("x", namespace="mcp__shop"), "mcp__shop__secret", {"input": "x"}),
        (call("x", namespace="mcp__shop__"), "mcp__shop__secret", {"input": "x"}),
        (custom("x"), "secret", {"input": "x"}),
        ({"type": "local_shell_call", "action": {"command": ["ls"]}}, "local_shell", {"command": ["ls"]}),
        ({"type": "shell_call", "action": {"commands": ["ls"]}, "environment": None}, "shell", {"commands": ["ls"]}),
        ({"type": "apply_patch_call", "operation": {"path": "a"}}, "apply_patch", {"path": "a"}),
        ({"type": "computer_call", "actions": [{}], "pending_safety_checks": []}, "computer", {"actions": [{}]}),
        ({"type": "tool_search_call", "execution": "client", "arguments": {"q": "a"}}, "tool_search", {"q": "a"}),
        ({"type": "teleport_call", "to": "Mars"}, "teleport", {"to": "Mars"}),
        ({"type": "teleport", "to": "Mars"}, "teleport", {"to": "Mars"}),
    ],
)
def test_every_action_is_a_call_that_can_be_refused_or_edited(item, name, arguments):
    body = response({"id": "i1", "call_id": "c1"} | item)
    [found] = RESPONSES.read_reply(body).reply.calls
    assert (found.id, found.name, json.loads(found.arguments)) == ("c1", name, arguments)
    assert RESPONSES.amend(body, [SEND]) == body
    assert RESPONSES.read_reply(RESPONSES.amend(body, [DROP])).reply.calls == []

    [done] = body["output"]
    events = [{"type": f"response.output_item.{step}", "output_index": 0, "item": done} for step in ("added", "done")]
    created, *_, completed = events_of(response())
    stream, passed = streamed([created, *events, completed | {"response": body}])
    assert len(passed) == 1
    for amended in RESPONSES.amend(body, [EDIT]), json.loads(stream.release([EDIT])[-1].data)["response"]:
        [edited] = RESPONSES.read_reply(amended).reply.calls
        assert (edited.id, edited.name, json.loads(edited.arguments)) == ("c1", name, EDIT.arguments)


def test_a_request_to_approve_an_mcp_call_is_judged_as_one_that_takes_no_edit():
    body = response(
        {"type": "mcp_approval_request", "id": "r", "server_label": "shop", "name": "pay", "arguments": "{}"}
    )
    assert RESPONSES.read_reply(body).reply.calls == [FixedCall(id="r", name="mcp__shop__pay", arguments="{}")]


def test_the_providers_own_calls_are_counted_and_usage_is_read():
    details = {"cached_tokens": 2, "cache_write_tokens": 4, "cache_write_tokens_details": {"ttl_12h_tokens": 3}}
    shell = {"type": "shell_call", "call_id": "h", **CONTAINER}
    answer = RESPONSES.read_reply(response(SEARCH, SEARCH, shell, usage=USAGE | {"input_tokens_details": details}))
    assert (answer.reply.calls, answer.provider_tool_uses) == ([], {"web_search": 2, "shell": 1})
    assert answer.reply.usage == Usage(input=10, cached=2, cache_write=4, long_cache_write=3, output=5)
    assert RESPONSES.read_reply(response(usage=None)).reply.usage is None


def test_a_reply_that_lost_a_call_goes_back_without_the_reasoning_that_was_tied_to_it():
    def sent_back(*verdicts):
        output = RESPONSES.amend(response(thought(), call(n=1), call(n=2)), verdicts)["output"]
        items = RESPONSES.for_provider(request(thought(n=9), said("Hi", 9), user("Go"), *output), MODEL, 50, "")[
            "input"
        ]
        assert items[:2] == [thought(n=9), said("Hi", 9)]
        return [(item["type"], "id" in item) for item in items[3:]]

    assert sent_back(DROP, DROP) == [("message", False)]
    assert sent_back(DROP, SEND) == [("function_call", False), ("message", False)]
    assert sent_back(EDIT, SEND)[:2] == [("reasoning", True), ("function_call", True)]


@st.composite
def replies_with_verdicts(draw):
    makers = draw(st.lists(st.sampled_from([said, thought, call, custom]), max_size=5))
    output = [make(draw(TEXTS), n) for n, make in enumerate(makers)]
    return response(*output), [draw(VERDICTS) for make in makers if make in (call, custom)]


def as_told(events):
    return events


def with_calls_only_in_the_last_event(events):
    held = [event["output_index"] for event in events if "call_id" in event.get("item", ())]
    return [event for event in events if event.get("output_index", -1) < min(held, default=99)]


def with_no_output_in_the_last_event(events):
    return [*events[:-1], events[-1] | {"response": response()}]


def with_deltas_that_differ(events):
    return [event | {"delta": "secret"} if "_call_" in event["type"] else event for event in events]


def with_calls_in_the_first_events(events):
    calls = [item for item in events[-1]["response"]["output"] if "call_id" in item]
    return [event | {"response": response(*calls)} if at < 2 else event for at, event in enumerate(events)]


ARRANGEMENTS = st.sampled_from(
    [
        as_told,
        with_calls_only_in_the_last_event,
        with_no_output_in_the_last_event,
        with_deltas_that_differ,
        with_calls_in_the_first_events,
    ]
)


@given(replies_with_verdicts(), ARRANGEMENTS)
def test_the_sdk_gets_exactly_the_calls_that_were_let_through_however_the_events_are_arranged(drawn, arranged):
    body, verdicts = drawn
    stream, passed = streamed(arranged(events_of(body)))
    answer, released = stream.answer(), stream.release(verdicts)
    assert answer == RESPONSES.read_reply(body)
    assert b"secret" not in on_the_wire(passed)

    events = [json.loads(event.data) for event in (*passed, *released)]
    output = RESPONSES.amend(body, verdicts)["output"]
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    done = [(event["output_index"], event["item"]) for event in events if event["type"].endswith("output_item.done")]
    assert done == list(enumerate(output))
    assert events[-1]["response"]["output"] == output
    for at, item in enumerate(output):
        deltas = "".join(event.get("delta", "") for event in events if event.get("output_index") == at)
        assert deltas == item.get(
            "arguments", item.get("input", (item.get("content") or item.get("summary") or [{}])[0].get("text"))
        )

    final = as_the_sdk_reads(on_the_wire(passed) + stream.keep_alive() + on_the_wire(released))
    _, *turn = read(user("Hi"), *(item.to_dict() for item in final.output)).messages
    [sent_back] = turn or [Message("assistant", "")]
    kept = [
        (each.id, verdict.arguments or json.loads(each.arguments))
        for each, verdict in zip(answer.reply.calls, verdicts, strict=True)
        if verdict.send
    ]
    assert [(each.id, json.loads(each.arguments)) for each in sent_back.calls] == kept
    assert squeezed(sent_back.text) == squeezed(sent_text(answer.reply.text, verdicts))


def test_a_reply_without_calls_passes_as_it_came_and_only_its_ending_waits():
    events = events_of(response(thought(), said("Hello there.")))
    stream, passed = streamed(events)
    assert [(event.name, json.loads(event.data)) for event in passed] == [(each["type"], each) for each in events[:-1]]
    assert [json.loads(event.data) for event in stream.release([])] == events[-1:]
    assert stream.text == "Hello there."


def test_text_that_began_before_a_call_still_streams_after_it():
    events = events_of(response(said("Hello there."), call()))
    events.insert(4, events.pop(next(at for at, event in enumerate(events) if event.get("output_index") == 1)))
    stream, passed = streamed(events)
    assert [json.loads(event.data)["delta"] for event in passed if event.name.endswith("delta")] == ["Hello", " there."]
    assert [json.loads(event.data)["sequence_number"] for event in passed] == list(range(len(passed)))
    assert as_the_sdk_reads(on_the_wire([*passed, *stream.release([SEND])])).output[1].name == "secret"


def test_a_reply_at_its_limit_is_cut_off():
    body = response(call(), status="incomplete", incomplete_details={"reason": "max_output_tokens"})
    stream, _ = streamed(events_of(body))
    assert stream.answer().reply.cut_off
    assert stream.release([DROP])[-1].name == "response.incomplete"


def test_waiting_is_an_event_for_codex_but_never_the_first_one():
    stream = RESPONSES.stream({})
    before, passed = stream.keep_alive(), feed(stream, events_of(response(said("Hi"))))
    assert b"\ndata: " in stream.keep_alive()
    assert as_the_sdk_reads(before + on_the_wire([*passed, *stream.release([])])).output_text == "Hi"


@pytest.mark.parametrize(
    ("failure", "retry_after", "code"),
    [
        (None, None, "invalid_prompt"),
        (None, 1, "server_error"),
        ({"type": "error", "code": "rate_limit_exceeded", "message": "Oh."}, 1, "rate_limit_exceeded"),
        ({"type": "response.failed", "response": {"error": {"code": "context", "message": "Oh."}}}, 1, "context"),
    ],
)
def test_a_stream_is_broken_off_so_that_the_sdk_raises_and_codex_knows_whether_to_retry(failure, retry_after, code):
    stream, passed = streamed([*events_of(response(said("Hi")))[:-1], failure or "[DONE]"])
    assert (stream.error, stream.began, stream.ended) == ("Oh." if failure else "", True, False)
    ending = stream.break_off(Rejected("The budget is spent.", retry_after=retry_after))
    assert json.loads(ending[-1].data)["response"]["error"] == {"code": code, "message": "The budget is spent."}
    with pytest.raises(openai.APIError, match="budget"):
        as_the_sdk_reads(on_the_wire([*passed, *ending]))


def test_a_malformed_reply_is_unreadable_or_else_lets_no_refused_call_out():
    body = response(said("Hi"), call(), incomplete_details={"reason": ""})
    for odd in spoilt(body):
        with suppress(Unreadable):
            calls = RESPONSES.read_reply(odd).reply.calls
            assert "secret" not in json.dumps(RESPONSES.amend(odd, [DROP] * len(calls)))
            assert RESPONSES.amend(odd, [Verdict(send=True, arguments={})] * len(calls))
    done = [{"type": "response.output_item.done", "output_index": at, "item": body["output"][at]} for at in (0, 1)]
    for odd in spoilt([done[0] | {"sequence_number": 0}, done[1], {"type": "response.completed", "response": body}]):
        with suppress(Unreadable):
            stream, passed = streamed(odd)
            released = stream.release([DROP] * len(stream.answer().reply.calls)) if stream.ended else []
            assert b"secret" not in on_the_wire([*passed, *released])
