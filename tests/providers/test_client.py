import gzip
import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from loops.providers.client import request_headers
from loops.providers.event_loop import Abandoned
from loops.providers.messages import ContextOverflow, ModelError, Outage, Prompt, Reply, ToolCall, Usage
from loops.providers.spec import ModelSpec
from rulings.workspace import secrets
from tests.providers.conftest import ANTHROPIC, FIND, LABEL, OPENAI, RESPONSES, answered, both, every_protocol
from tests.standins.models import ModelServer, Raw, calls, fails, raw, says


@every_protocol
def test_a_reply_comes_with_its_usage_and_input_includes_cached_tokens(ask, server):
    reply = ask(says("Hi", usage=(900, 55, 400, 100)), system="Be brief.")
    assert (reply.text, reply.usage) == ("Hi", Usage(input=900, cached=400, cache_write=100, output=55))
    assert "Be brief." in json.dumps(server.requests)


@every_protocol
def test_extra_headers_are_sent_and_a_secret_one_is_not_repeated(ask, server, monkeypatch):
    monkeypatch.setenv("GATE_PASS", "a-private-pass")
    spec = {"headers": {"X-Title": "Shop"}, "headers_env": {"Api-Key": "GATE_PASS"}}
    with pytest.raises(ModelError, match="Settings as GATE_PASS") as failure:
        ask(fails(401, message="We do not know a-private-pass."), spec=spec)
    assert (server.headers[0]["x-title"], server.headers[0]["api-key"]) == ("Shop", "a-private-pass")
    assert "a-private-pass" not in str(failure.value)


@pytest.mark.parametrize(
    ("model", "field", "sent"),
    [
        (OPENAI, "reasoning_effort", "high"),
        (RESPONSES, "reasoning", {"effort": "high"}),
        (ANTHROPIC, "output_config", {"effort": "high"}),
        (
            "anthropic:claude-haiku-4-5",
            "thinking",
            {"type": "enabled", "budget_tokens": 16384, "display": "summarized"},
        ),
    ],
)
def test_reasoning_effort_is_sent_in_each_protocols_words(ask, server, field, sent):
    ask(says("Hi"), spec={"reasoning_effort": "high"})
    assert server.requests[0][field] == sent


@pytest.mark.parametrize("model", [ANTHROPIC])
def test_anthropic_caches_only_for_a_next_turn_and_its_address_needs_no_v1(ask, server):
    for tools in [], [FIND]:
        ask(says("Hi"), tools=tools, spec={"base_url": server.url.removesuffix("/v1")})
    assert ["cache_control" in json.dumps(sent) for sent in server.requests] == [False, True]


@pytest.mark.parametrize("protocol", ["responses", "chat_completions"])
def test_openai_is_told_not_to_cache_a_call_that_has_no_next_turn(ask, server, protocol):
    spec = {"model": "openai:gpt-6-luna", "protocol": protocol, "reasoning_effort": "none"}
    ask(says("Hi"), spec=spec)
    assert server.requests[-1]["prompt_cache_options"] == {"mode": "explicit"}
    ask(says("Hi"), spec=spec, tools=[FIND])
    assert "prompt_cache_options" not in server.requests[-1]


@pytest.mark.parametrize("setting", [None, "max_completion_tokens"])
def test_a_compatible_server_gets_max_tokens_unless_told_otherwise(ask, server, setting):
    ask(says("Hi"), spec={"max_output_tokens": 7, "output_limit_field": setting})
    assert {name: value for name, value in server.requests[0].items() if "max" in name} == {setting or "max_tokens": 7}


def test_openai_itself_gets_the_newer_field_or_the_newer_protocol(ask, server, monkeypatch):
    monkeypatch.setattr("loops.providers.spec.OPENAI_URL", server.url)
    monkeypatch.setattr("loops.providers.remote._models", {})
    ask(says("Hi"), key="sample-key", spec={"model": "openai:gpt-4.1-mini", "base_url": None})
    assert (server.requests[0]["max_completion_tokens"], server.requests[0]["service_tier"]) == (32000, "default")

    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
    call = {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "find", "arguments": "{}"}
    body = {"id": "r", "object": "response", "created_at": 1, "model": "gpt-6-sol", "output": [thought, call]}
    options = {"key": "sample-key", "spec": {"model": "openai:gpt-6-sol", "base_url": None}, "tools": [FIND]}
    ask(raw(body), *answered(ask(raw(body), **options)), **options)
    sent = server.requests[-1]
    assert [item.get("type") for item in sent["input"][1:]] == ["reasoning", "function_call", "function_call_output"]
    assert (sent["input"][1]["encrypted_content"], sent["store"], sent["service_tier"]) == ("sealed", False, "default")


@every_protocol
def test_nothing_from_the_environment_reaches_a_base_url(ask, server, monkeypatch):
    for name in ["OPENAI_API_KEY", "OPENAI_ORG_ID", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"]:
        monkeypatch.setenv(name, "private-value")
    with ModelServer() as elsewhere:
        for provider in ["OPENAI", "ANTHROPIC"]:
            monkeypatch.setenv(f"{provider}_CUSTOM_HEADERS", "X-Team: private-value")
            monkeypatch.setenv(f"{provider}_BASE_URL", elsewhere.url)
        ask(says("Hi"))
    assert "private-value" not in json.dumps(server.headers)
    assert not {"authorization", "x-api-key"} & server.headers[0].keys()
    assert elsewhere.requests == []


@both
def test_a_key_does_not_follow_a_redirect(ask):
    with ModelServer() as elsewhere, pytest.raises(ModelError, match="base_url") as failure:
        ask(Raw("", 307, {"Location": f"{elsewhere.url}/messages"}), key="the-right-key")
    assert (elsewhere.requests, failure.value.maybe_billed) == ([], False)


@every_protocol
def test_a_wrong_key_fails_at_once_and_says_so_without_repeating_it(ask, server):
    server.key = "the-right-key"
    assert ask(says("Hi"), key="the-right-key").text == "Hi"
    with pytest.raises(ModelError, match=r"key .*refused.*Settings .*MY_KEY") as failure:
        ask(says("Hi"), key="the-wrong-key", spec={"api_key_env": "MY_KEY"})
    assert type(failure.value) is ModelError
    assert "the-wrong-key" not in str(failure.value)


def test_a_key_with_a_line_break_is_refused_unsent(ask, server):
    with pytest.raises(ModelError, match="Paste it again"):
        ask(says("Hi"), key="two\nlines")
    assert server.requests == []


def test_a_missing_key_is_named_and_can_be_pasted(db, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    spec = ModelSpec(name="m", model="openai:gpt-4.1")
    with pytest.raises(ModelError, match="Settings as OPENAI_API_KEY"):
        request_headers(spec)
    secrets.store("OPENAI_API_KEY", "pasted-in-settings")
    assert request_headers(spec) == {"authorization": "Bearer pasted-in-settings"}
    assert request_headers(ModelSpec(name="m", model="openai:gpt-4.1", base_url="http://127.0.0.1/v1")) == {}


@both
@pytest.mark.parametrize("status", [408, 409, 429, 500, 529])
def test_an_outage_costs_one_request_and_passes_on_retry_after(ask, server, status):
    with pytest.raises(Outage) as outage:
        ask(fails(status, retry_after=7))
    assert (outage.value.retry_after, outage.value.maybe_billed, len(server.requests)) == (7, False, 1)


def test_retry_after_may_be_a_date_or_nonsense(ask):
    with pytest.raises(Outage) as outage:
        ask(fails(503, retry_after=format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)))
    assert 3000 < outage.value.retry_after <= 3600
    for nonsense in ["soon", "nan", "inf", "-5"]:
        with pytest.raises(Outage) as outage:
            ask(fails(503, retry_after=nonsense))
        assert not outage.value.retry_after


@pytest.mark.parametrize(
    ("model", "answer"),
    [
        (OPENAI, fails(402)),
        (OPENAI, fails(429, code="insufficient_quota")),
        (OPENAI, fails(429, code="api_key_spend_limit_exceeded")),
        (OPENAI, fails(429, code="project_spend_limit_exceeded")),
        (ANTHROPIC, fails(400, message="Your credit balance is too low to access the Anthropic API.")),
        (ANTHROPIC, fails(400, message="You have reached your specified workspace API usage limits.")),
        (ANTHROPIC, fails(429, code="rate_limit_error", details={"error_code": "enforced_spend_limit_reached"})),
    ],
)
def test_an_empty_account_is_neither_an_outage_nor_a_fault_of_the_request(ask, answer):
    with pytest.raises(ModelError, match="out of credit") as failure:
        ask(answer)
    assert type(failure.value) is ModelError


@both
def test_a_server_that_is_down_is_an_outage_that_cost_nothing(ask, server):
    server.__exit__()
    with pytest.raises(Outage, match="could not be reached") as outage:
        ask(says("Hi"))
    assert not outage.value.maybe_billed


@both
def test_a_reply_that_never_comes_may_have_been_billed(ask, server):
    done = threading.Event()
    server.respond = lambda body: done.wait() and says("Late")
    with pytest.raises(Outage, match="timeout_seconds") as outage:
        ask(None, spec={"timeout_seconds": 0.4})
    done.set()
    assert outage.value.maybe_billed


def test_a_stop_abandons_a_call_in_flight(ask, server):
    stop, done = threading.Event(), threading.Event()
    server.respond = lambda body: stop.set() or (done.wait() and says("Late"))
    with pytest.raises(Abandoned):
        ask(None, abandoned=stop)
    done.set()


def test_calls_from_many_threads_are_in_flight_together(ask, server):
    together = threading.Barrier(12, timeout=30)
    server.respond = lambda body: says(str(together.wait()))
    with ThreadPoolExecutor(12) as pool:
        assert sorted(int(reply.text) for reply in pool.map(ask, [None] * 12)) == list(range(12))


@pytest.mark.parametrize(
    "wording",
    [
        "This model's maximum context length is 8192 tokens. However, your messages resulted in 9000 tokens.",
        "Please reduce the length of the messages or completion.",
        "prompt is too long: 210000 tokens > 200000 maximum",
        "request (5000 tokens) exceeds the available context size (4096 tokens), try increasing it",
        "The decoder prompt (length 5000) is longer than the maximum model length of 4096.",
    ],
)
def test_a_context_overflow_is_told_from_other_refusals(ask, wording):
    with pytest.raises(ContextOverflow):
        ask(fails(400, message=wording))


@every_protocol
@pytest.mark.parametrize("body", ["<html>Welcome</html>", [], {"content": 3, "choices": 3}, b"\xff"])
def test_an_unreadable_answer_may_have_been_billed(ask, body):
    with pytest.raises(ModelError, match="could not be read") as failure:
        ask(raw(body))
    assert failure.value.maybe_billed


@every_protocol
@pytest.mark.parametrize("text", [None, "", " \n"])
def test_an_empty_reply_without_usage_is_returned_and_can_be_sent_back(ask, text):
    reply = ask(says(text, usage=None))
    assert (reply.text.strip(), reply.usage) == ("", None)
    assert ask(says("Hi"), reply, Prompt(text="")).text == "Hi"


def test_a_reply_with_no_choices_is_empty(ask):
    assert ask(raw(says("").as_chat_completion("m") | {"choices": []})).text == ""


def test_a_server_that_leaves_out_formalities_is_understood(ask):
    call = {"function": {"name": "find", "arguments": {"q": "x"}}}
    body = {"choices": [{"message": {"tool_calls": [call]}}], "usage": {"prompt_tokens": 5, "completion_tokens": 2}}
    reply = ask(raw(body))
    assert (json.loads(reply.calls[0].arguments), reply.usage) == ({"q": "x"}, Usage(input=5, output=2))
    assert reply.calls[0].id


@every_protocol
def test_a_cut_off_reply_is_marked(ask):
    assert ask(says("Once upon", finish="length")).cut_off


@pytest.mark.parametrize(
    ("model", "finish"),
    [(OPENAI, "content_filter"), (ANTHROPIC, "content_filter"), (ANTHROPIC, "schema_enforcement_failed")],
)
def test_a_reply_that_the_provider_withdraws_is_paid_for_and_not_acted_on(ask, finish):
    reply = ask(calls(("find", {}), text="Half an ans", finish=finish), tools=[FIND])
    assert (reply.text, reply.calls, reply.usage) == ("", [], Usage(input=100, output=20))
    assert "withheld" in reply.trouble


@every_protocol
def test_nul_and_half_a_surrogate_pair_survive_both_ways(ask):
    reply = ask(calls(("find\ud800", {"q": "\x00\ud800"}), text="a\x00b\ud800", ids=["\ud800"]), tools=[FIND])
    assert reply.text == "a\ufffdb\ufffd"
    assert ask(says("Hi"), *answered(reply, "\ud800"), Prompt(text="\udfff"), tools=[FIND]).text == "Hi"


@pytest.mark.parametrize("arguments", ["{", "[1]", "null", '{"q": NaN}', '{"q": 1e999}', "[" * 5000])
def test_broken_arguments_arrive_raw_and_go_back_as_json(ask, server, arguments):
    reply = ask(calls(("find", arguments), finish="length"), tools=[FIND])
    assert (reply.calls[0].arguments, reply.cut_off) == (arguments, True)
    ask(says("Hi"), *answered(reply), tools=[FIND])
    sent = server.requests[-1]["messages"][1]["tool_calls"][0]["function"]["arguments"]
    assert json.loads(sent) == {"INVALID_JSON": arguments}


@every_protocol
def test_ids_that_repeat_are_told_apart_and_the_history_stays_whole(ask, server, model):
    reply = ask(calls(("find", {}), ("find", {}), ("no.such tool", {}), ids=["a", "a", ""]), tools=[FIND])
    assert len({call.id for call in reply.calls} - {""}) == 3
    ask(says("Hi"), *answered(reply, "first"), *answered(reply, "second"), tools=[FIND])
    sent = json.dumps(server.requests[-1])
    assert (sent.count('"first"'), sent.count('"second"')) == (3, 3)


@both
@pytest.mark.parametrize("tools", [[FIND], []])
def test_the_last_answer_is_asked_for_without_tools(ask, server, model, tools):
    history = answered(Reply(calls=[ToolCall(id="a", name="find", arguments="{}")]))
    ask(says("Hi"), *history, Prompt(text="Answer now."), tools=tools, tool_use="none")
    if model == OPENAI:
        assert "tools" not in server.requests[0]
    else:
        assert server.requests[0]["tool_choice"] == {"type": "none"}


@both
def test_a_plain_schema_is_sent_as_native_output(ask, server):
    bounded = LABEL["properties"] | {"score": {"type": "integer", "minimum": 1}}
    ask(says("{}"), output_schema=LABEL | {"properties": bounded})
    sent = server.requests[0]
    native = sent["output_config"]["format"] if "output_config" in sent else sent["response_format"]["json_schema"]
    assert (native["schema"]["properties"]["label"]["enum"], native.get("strict", False)) == (["a", "b"], False)


@both
@pytest.mark.parametrize(
    "schema",
    [
        {"type": "array", "items": LABEL},
        {"type": "object", "properties": {"id": {"type": "string", "pattern": "[0-9]+"}}},
        {"type": "object", "properties": {"any": True, "child": {"$ref": "#"}, "n": {"type": ["null", "number"]}}},
        {"type": "object", "properties": {"a": {"$ref": "#/definitions/a"}}, "definitions": {"a": {"not": {}}}},
    ],
)
def test_an_unusual_schema_is_left_to_the_prompt(ask, server, schema):
    assert ask(says("{}"), output_schema=schema).text == "{}"
    assert not {"output_config", "response_format"} & server.requests[0].keys()


@both
def test_an_open_ended_object_is_never_forced_to_be_empty(ask, server, model):
    ask(says("{}"), output_schema={"type": "object"})
    assert "output_config" not in server.requests[0]
    if model == OPENAI:
        assert server.requests[0]["response_format"]["json_schema"]["schema"] == {"type": "object"}


@pytest.mark.parametrize("model", [OPENAI, "anthropic:claude-haiku-4-5"])
def test_a_temperature_of_zero_is_sent(ask, server):
    ask(says("Hi"), spec={"temperature": 0})
    assert server.requests[0]["temperature"] == 0


def test_a_tool_with_a_pattern_that_openai_cannot_read_does_not_spoil_the_request(ask):
    tool = FIND.model_copy(update={"parameters": {"properties": {"q": {"type": "string", "pattern": r"^\p{L}+$"}}}})
    assert ask(says("Hi"), tools=[tool]).text == "Hi"


def test_a_reply_that_unpacks_to_a_huge_size_is_not_read(ask):
    body = json.dumps(says("a" * 30_000_000).as_chat_completion("m"))
    with pytest.raises(ModelError):
        ask(Raw(gzip.compress(body.encode(), 1), headers={"Content-Encoding": "gzip"}))


IN_PROCESS = """
import sys, threading, anyio, django
django.setup()
from loops.providers.client import *
from loops.providers.spec import IN_PROCESS_PROVIDERS
from loops.providers.messages import Reply, Request
from loops.providers.event_loop import portal
from loops.providers.spec import ModelSpec

IN_PROCESS_PROVIDERS.add(echo=lambda spec, request: Reply(text=spec.model_name))
spec = ModelSpec(name="m", model="echo:hello")
print(complete(spec, request_headers(spec), Request(messages=[]), threading.Event()).text, "pydantic_ai" in sys.modules)
portal().start_task_soon(anyio.sleep_forever)
"""


@pytest.mark.slow
def test_an_in_process_model_loads_no_sdk_and_a_busy_loop_does_not_hold_up_exit(pytestconfig):
    command = [sys.executable, "-c", IN_PROCESS]
    assert subprocess.check_output(command, cwd=pytestconfig.rootpath, text=True, timeout=60) == "hello False\n"
