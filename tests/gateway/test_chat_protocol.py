"""Chat Completions in the gateway, and what Responses shares with it. The official SDK reads what is released."""

import copy
import json
from contextlib import suppress

import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loops.gateway.protocols.base import SEND, Message, Rejected, Unreadable, Verdict, sent_text
from loops.gateway.protocols.chat_completions import ChatCompletions
from loops.providers.messages import ToolCall, Usage
from loops.providers.spec import ModelSpec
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

CHAT = ChatCompletions()
MODEL = ModelSpec(name="default", model="openai:gpt-6-luna")
HI = {"role": "user", "content": "Hi"}
USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
HEAD = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 400_000}}


def request(*messages, **fields):
    return {"model": "default", "messages": list(messages) or [HI], **fields}


def read(*messages, headers=None, **fields):
    return CHAT.read_request(request(*messages, **fields), headers or {})


def most_tokens(*messages, **fields):
    bounds = [piece.most_tokens for piece in read(*messages, **fields).pieces]
    return None if None in bounds else sum(bounds)


def call(id="c1", arguments="{}", name="refund"):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def completion(finish="tool_calls", **message):
    choice = {"index": 0, "message": {"role": "assistant", "content": None, **message}, "finish_reason": finish}
    return HEAD | {"object": "chat.completion", "choices": [choice], "usage": USAGE}


def chunk(finish=None, **delta):
    return HEAD | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def streamed(*events, **options):
    stream = CHAT.stream(request(stream=True, stream_options=options))
    return stream, feed(stream, events)


def as_the_sdk_reads(wire):
    with client_that_gets(wire).chat.completions.stream(model="m", messages=[]) as stream:
        return stream.get_final_completion()


def test_a_conversation_is_read_with_each_form_of_call():
    custom = {"id": "c2", "type": "custom", "custom": {"name": "sql", "input": "DROP"}}
    messages = read(
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Look"}, IMAGE, {"type": "file", "file": {}}]},
        {"role": "assistant", "content": "On it.", "tool_calls": [call(), custom]},
        {"role": "tool", "tool_call_id": "c1", "content": "ok"},
        {"role": "assistant", "function_call": {"name": "old", "arguments": "{}"}},
        {"role": "function", "name": "old", "content": "fine"},
    ).messages
    refund, sql = ToolCall(id="c1", name="refund", arguments="{}"), messages[2].calls[1]
    assert messages[:4] == [
        Message("system", "Be brief."),
        Message("user", "Look\n[image]\n[file]"),
        Message("assistant", "On it.", (refund, sql)),
        Message("tool", "ok", call_id="c1"),
    ]
    assert (sql.name, json.loads(sql.arguments)) == ("sql", {"input": "DROP"})
    assert messages[5].call_id == messages[4].calls[0].id


def test_the_bound_covers_unknown_fields_and_prices_an_image_by_its_kind():
    assert most_tokens(documents=["x" * 5000]) > 5000
    assert 48_000 < most_tokens({"role": "user", "content": [IMAGE]}) < 49_000
    assert most_tokens({"role": "user", "content": [{"type": "file", "file": {"file_id": "f"}}]}) is None
    assert most_tokens({"role": "assistant", "tool_calls": [call(arguments=IMAGE)]}) > 400_000


def test_limits_reasoning_caching_and_the_session_are_read():
    asked = read(max_tokens=900, max_completion_tokens=700, reasoning={"max_tokens": 500}, headers={"session-id": "s"})
    assert (asked.output_tokens, asked.thinking_tokens, asked.reasons, asked.session) == (700, 500, True, "s")
    assert not read(reasoning_effort="none").reasons
    part = {"type": "text", "text": "Hi", "prompt_cache_breakpoint": {"mode": "explicit", "ttl": "12h"}}
    assert read({"role": "user", "content": [part]}).long_cache
    assert not read().long_cache


@pytest.mark.parametrize(
    "fields",
    [
        {"n": 2},
        {"best_of": 3},
        {"service_tier": "priority"},
        {"service_tier": "not-yet-invented"},
        {"modalities": ["text", "audio"]},
        {"audio": {"voice": "alloy"}},
        {"prediction": {"type": "content", "content": "x"}},
        {"web_search_options": {}},
        {"search_parameters": {"mode": "on"}},
        {"models": ["dearer"]},
        {"fallbacks": ["dearer"]},
        {"plugins": [{"id": "web"}]},
        {"extra_body": {"max_tokens": 10**6}},
    ],
    ids=str,
)
def test_an_option_with_no_known_price_is_refused_by_name(fields):
    with pytest.raises(Rejected, match=next(iter(fields))):
        read(**fields)


def test_audio_and_the_providers_own_tools_are_refused():
    for message in (
        {"role": "user", "content": [{"type": "input_audio", "input_audio": {}}]},
        {"role": "assistant", "audio": {"id": "a"}},
        {"role": "system", "tools": [{"type": "browser_search"}]},
    ):
        with pytest.raises(Rejected, match=r"[Aa]udio|browser_search"):
            read(message)
    with pytest.raises(Rejected, match="browser_search"):
        read(tools=[{"type": "browser_search"}])


@pytest.mark.parametrize("name", ["gpt-4o-search-preview", "gpt-5-search-api", "openai/gpt-5:online", "sonar-pro"])
def test_a_model_that_searches_by_itself_is_refused(name):
    CHAT.check_model(MODEL)
    with pytest.raises(Rejected, match="searches"):
        CHAT.check_model(ModelSpec(name="default", model=f"openai:{name}"))


@pytest.mark.parametrize(
    ("definition", "limit_field"),
    [
        ({}, "max_completion_tokens"),
        ({"base_url": "http://127.0.0.1/v1"}, "max_tokens"),
        ({"base_url": "http://127.0.0.1/v1", "output_limit_field": "max_completion_tokens"}, "max_completion_tokens"),
    ],
)
def test_the_provider_gets_one_output_limit_and_every_harmless_field(definition, limit_field):
    harmless = {"n": 1, "service_tier": "flex", "prediction": None, "novelty": {"a": [1]}, "stream": True}
    body = request(**harmless, max_tokens=9999, max_completion_tokens=9999, n_predict=-1, stream_options={"other": 1})
    CHAT.read_request(body, {})
    assert CHAT.for_provider(body, MODEL.model_copy(update=definition), 50, "") == request(**harmless) | {
        "model": "gpt-6-luna",
        limit_field: 50,
        "stream_options": {"other": 1, "include_usage": True},
    }


def test_advice_joins_the_first_system_message_and_leaves_the_request_as_it_was():
    body = request({"role": "system", "content": "Be brief."}, HI)
    before = copy.deepcopy(body)
    assert CHAT.for_provider(body, MODEL, 1, "Advice.")["messages"][0]["content"] == "Be brief.\n\nAdvice."
    assert body == before
    assert CHAT.for_provider(request(), MODEL, 1, "Advice.")["messages"] == [
        {"role": "system", "content": "Advice."},
        HI,
    ]


def test_a_malformed_request_is_refused_or_else_can_be_sent():
    body = request(
        {
            "role": "system",
            "content": [{"type": "text", "text": "a"}, {"type": "image_url", "image_url": {"url": "u"}}],
        },
        {"role": "assistant", "refusal": "", "tool_calls": [call()], "function_call": {"name": "f"}},
        {"role": "tool", "tool_call_id": "c1", "content": "ok"},
        **{"tools": [{"type": "function"}], "stream": True, "stream_options": {}, "max_tokens": 5, "n": 1},
        **{"reasoning": {"effort": "low"}, "extra_body": {}},
    )
    refused = 0
    for odd in spoilt(body):
        try:
            CHAT.read_request(odd, {})
        except Rejected:
            refused += 1
        else:
            assert "Advice." in json.dumps(CHAT.for_provider(odd, MODEL, 1, "Advice."))
            CHAT.stream(odd)
    assert refused > 100


@pytest.mark.parametrize(
    ("reported", "usage"),
    [
        (None, None),
        ({"prompt_tokens": 10}, None),
        ({"prompt_tokens": 0, "completion_tokens": 0}, None),
        (USAGE | {"prompt_tokens_details": {"cached_tokens": 4}}, Usage(input=10, cached=4, output=5)),
        (USAGE | {"total_tokens": 45}, Usage(input=10, output=35)),  # Reasoning that is counted apart.
    ],
)
def test_usage_is_what_the_provider_bills_or_else_unknown(reported, usage):
    assert CHAT.read_reply(completion("stop") | {"usage": reported}).reply.usage == usage
    stream, _ = streamed(chunk("stop", content="Hi"), HEAD | {"choices": [], "usage": reported}, "[DONE]")
    assert stream.answer().reply.usage == usage


def test_verdicts_map_back_into_each_form_of_call():
    custom = {"id": "c2", "type": "custom", "custom": {"name": "sql", "input": "DROP"}}
    body = completion(content="Hm.", tool_calls=[call(), custom], function_call={"name": "old", "arguments": "{}"})
    assert [each.name for each in CHAT.read_reply(body).reply.calls] == ["refund", "sql", "old"]
    assert CHAT.amend(body, [SEND] * 3) == body

    message = CHAT.amend(body, [DROP, EDIT, EDIT])["choices"][0]["message"]
    assert message["tool_calls"] == [custom | {"custom": {"name": "sql", "input": "mild"}}]
    assert json.loads(message["function_call"]["arguments"]) == EDIT.arguments
    assert CHAT.amend(body, [DROP] * 3) == completion("stop", content=sent_text("Hm.", [DROP] * 3))


def test_calls_without_ids_get_ones_that_differ_from_reply_to_reply():
    body = completion(tool_calls=[call(None), call("same"), call("same")])
    ids = [each.id for each in CHAT.read_reply(body).reply.calls]
    assert len({*ids, CHAT.read_reply(body | {"id": "next"}).reply.calls[0].id}) == 4
    assert [each["id"] for each in CHAT.amend(body, [SEND] * 3)["choices"][0]["message"]["tool_calls"]] == ids


def test_a_second_choice_or_an_ambiguous_call_makes_a_reply_unreadable():
    [choice] = completion(tool_calls=[call()])["choices"]
    ambiguous = call() | {"custom": {"name": "other", "input": ""}}
    for choices in [choice, choice], [choice | {"index": 1}], completion(tool_calls=[ambiguous])["choices"]:
        with pytest.raises(Unreadable):
            CHAT.read_reply(HEAD | {"choices": choices})
        with pytest.raises(Unreadable):
            streamed(HEAD | {"choices": choices})


@st.composite
def streams_with_verdicts(draw):
    """Draw a reply, one of the ways in which servers stream it, and a verdict for each of its calls."""
    words = draw(st.lists(TEXTS, max_size=3))
    wanted = [(f"secret_{at}", json.dumps({"a": text})) for at, text in enumerate(draw(st.lists(TEXTS, max_size=3)))]
    indexing, has_ids = draw(st.sampled_from(["each", "zero", "none"])), draw(st.booleans())
    deltas = []
    for at, (name, arguments) in enumerate(wanted):
        size = draw(st.integers(1, 30))
        first, *rest = [arguments[start : start + size] for start in range(0, len(arguments), size)]
        repeated = {"name": name} if draw(st.booleans()) else {}
        fragments = [call(f"c{at}" if has_ids else None, first, name)]
        fragments += [{"function": {"arguments": part} | repeated} for part in rest]
        index = {"each": {"index": at}, "zero": {"index": 0}, "none": {}}[indexing]
        deltas += [{"tool_calls": [fragment | index]} for fragment in fragments]
    deltas += [{} for _ in words]
    places = draw(st.permutations(range(len(deltas))))[: len(words)]
    for place, word in zip(sorted(places), words, strict=True):
        deltas[place]["content"] = word
    deltas = deltas or [{}]
    deltas[0]["role"] = "assistant"
    *deltas, last = deltas if draw(st.booleans()) else [*deltas, {}]
    events = [*(chunk(**delta) for delta in deltas), chunk("tool_calls" if wanted else "stop", **last)]
    events += [HEAD | {"choices": [], "usage": USAGE}, *draw(st.sampled_from([["[DONE]"], []]))]
    return "".join(words), wanted, events, [draw(VERDICTS) for _ in wanted]


@given(streams_with_verdicts(), st.booleans())
def test_the_sdk_gets_the_text_at_once_and_then_exactly_the_calls_that_were_let_through(drawn, wants_usage):
    text, wanted, events, verdicts = drawn
    stream, passed = streamed(*events, include_usage=wants_usage)
    reply = stream.answer().reply
    assert stream.ended
    assert (reply.text, [(each.name, each.arguments) for each in reply.calls]) == (text, wanted)
    assert b"secret" not in on_the_wire(passed)
    assert "".join(json.loads(each.data)["choices"][0]["delta"].get("content", "") for each in passed) == text

    final = as_the_sdk_reads(on_the_wire(passed) + stream.keep_alive() + on_the_wire(stream.release(verdicts)))
    [choice] = final.choices
    [sent_back] = read(choice.message.to_dict()).messages
    kept = [
        each.model_copy(update={"arguments": json.dumps(verdict.arguments)}) if verdict.arguments else each
        for each, verdict in zip(reply.calls, verdicts, strict=True)
        if verdict.send
    ]
    assert list(sent_back.calls) == kept
    assert squeezed(sent_back.text) == squeezed(sent_text(text, verdicts))
    assert choice.finish_reason == ("tool_calls" if kept else "stop")
    assert (final.usage and final.usage.to_dict()) == (USAGE if wants_usage else None)


def test_interleaved_calls_keep_their_own_arguments_and_signatures():
    signed = {"extra_content": {"google": {"thought_signature": "s"}}}
    stream, passed = streamed(
        chunk(tool_calls=[call("c1", '{"a"') | signed | {"index": 0}, call("c2", '{"b"') | {"index": 1}]),
        chunk(tool_calls=[{"index": at, "function": {"arguments": f":{at}}}"}} for at in (0, 1)]),
        "[DONE]",
    )
    sent = as_the_sdk_reads(on_the_wire([*passed, *stream.release([SEND, SEND])])).choices[0]
    assert [each.function.arguments for each in sent.message.tool_calls] == ['{"a":0}', '{"b":1}']
    assert sent.message.tool_calls[0].extra_content == signed["extra_content"]
    assert (sent.message.role, sent.finish_reason) == ("assistant", "tool_calls")


def test_a_call_is_held_wherever_in_a_chunk_it_is():
    older = chunk(role="assistant", function_call={"name": "secret", "arguments": "{"})
    stream, passed = streamed(older, chunk("function_call", function_call={"arguments": "}"}))
    assert b"secret" not in on_the_wire(passed)
    sent = as_the_sdk_reads(on_the_wire([*passed, *stream.release([EDIT])])).choices[0].message.function_call
    assert (sent.name, json.loads(sent.arguments)) == ("secret", EDIT.arguments)

    stream, passed = streamed(completion(content="Hi", tool_calls=[call(name="secret")]))
    assert [each.name for each in stream.answer().reply.calls] == ["secret"]
    assert b"secret" not in on_the_wire([*passed, *stream.release([DROP])])


@pytest.mark.parametrize("data", ["{", "[]", "9" * 5000, "[" * 100_000], ids=["cut", "list", "long", "deep"])
def test_an_event_that_is_not_a_json_object_is_unreadable(data):
    with pytest.raises(Unreadable):
        streamed(data)


def test_a_stream_that_closes_early_has_not_ended_and_one_at_its_limit_is_cut_off():
    assert not streamed(chunk(content="Hi"))[0].ended
    assert not streamed("[DONE]")[0].ended
    assert streamed(chunk("length", tool_calls=[call(arguments="{")]))[0].answer().reply.cut_off


@pytest.mark.parametrize(
    "failure",
    [{"error": {"message": "error"}}, {"error": "error"}, {"object": "error", "message": "error"}, chunk("error")],
)
def test_a_providers_error_ends_the_stream_as_one_that_the_sdk_raises(failure):
    stream, passed = streamed(chunk(role="assistant", content="Hi"), failure, "[DONE]")
    assert (stream.error, stream.began, stream.ended) == ("error", True, False)
    assert not streamed(failure)[0].began
    with pytest.raises(openai.APIError, match="It gave up"):
        as_the_sdk_reads(on_the_wire([*passed, *stream.break_off(Rejected("It gave up.", status=502))]))


def test_a_malformed_reply_is_unreadable_or_else_lets_no_refused_call_out():
    body = completion(content="Hi", tool_calls=[call(name="secret")], function_call={"name": "secret"})
    events = [
        chunk(content="Hi", tool_calls=[call(name="secret") | {"index": 0}]),
        chunk("tool_calls") | {"usage": USAGE},
    ]
    for odd in spoilt(body):
        with suppress(Unreadable):
            calls = CHAT.read_reply(odd).reply.calls
            assert "secret" not in json.dumps(CHAT.amend(odd, [DROP] * len(calls)))
            assert CHAT.amend(odd, [Verdict(send=True, arguments={})] * len(calls))
    for odd in spoilt(events):
        with suppress(Unreadable):
            stream, passed = streamed(*odd)
            assert b"secret" not in on_the_wire([*passed, *stream.release([DROP] * len(stream.answer().reply.calls))])
