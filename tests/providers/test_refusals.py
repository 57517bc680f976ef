"""What follows a refusal: another wording, a failure of this call alone, or a failure that every call would meet."""

import pytest

from loops.providers.messages import BadRequest, ContextOverflow, ModelError, Outage
from tests.providers.conftest import ANTHROPIC, FIND, LABEL, OPENAI, RESPONSES
from tests.standins.models import fails, raw, says


def limits_asked(server):
    return [body["max_tokens"] for body in server.requests]


@pytest.mark.parametrize(
    ("status", "wording", "is_lasting"),
    [
        (400, "max_tokens is too large: {}. This model supports at most 8192 completion tokens.", True),
        (400, "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]", True),
        (
            400,
            "This model's maximum context length is 8192 tokens. You requested 9 in the messages and {} more.",
            False,
        ),
        (402, "This request requires more credits, or fewer max_tokens. You can only afford 8192.", False),
        (413, "Request too large for model `m` on tokens per minute (TPM): Limit 8192", False),
        (429, "Requests to this deployment have exceeded token rate limit of your current pricing tier.", False),
    ],
)
def test_the_default_allowance_comes_down_to_what_the_server_takes(ask, server, status, wording, is_lasting):
    server.respond = lambda body: (
        fails(status, message=wording.format(body["max_tokens"])) if body["max_tokens"] > 8192 else says("Hi")
    )
    assert [ask(None).text, ask(None).text] == ["Hi", "Hi"]
    assert limits_asked(server) == [32_000, 16_000, 8000, *([] if is_lasting else [32_000, 16_000]), 8000]


def test_a_written_allowance_is_never_lowered(ask, server):
    with pytest.raises(ModelError, match="at most 8192") as failure:
        ask(fails(400, message="max_tokens must be at most 8192"), spec={"max_output_tokens": 9000})
    assert (type(failure.value), limits_asked(server)) == (ModelError, [9000])


@pytest.mark.parametrize(
    ("status", "wording", "kind", "least"),
    [
        (429, "Request too large on tokens per min (TPM): Limit 30000, Requested 34238.", ContextOverflow, 4000),
        (429, "You have exceeded token rate limit.", Outage, 4000),
        (400, "The input and max_tokens exceed context limit.", ContextOverflow, 1000),
    ],
)
def test_a_refusal_that_no_allowance_mends_is_reported(ask, server, status, wording, kind, least):
    server.respond = lambda body: fails(status, message=wording)
    with pytest.raises(kind):
        ask(None)
    assert limits_asked(server)[-1] == least


def test_a_reasoning_model_behind_a_base_url_gets_the_field_and_protocol_that_it_asks_for(ask, server):
    for _ in range(2):
        assert ask(says("Hi"), tools=[FIND], spec={"model": "openai:gpt-6-luna"}).text == "Hi"
    assert ["input" in body for body in server.requests] == [False, False, True, True]


def test_a_written_protocol_is_kept(ask):
    with pytest.raises(ModelError, match="/v1/responses") as failure:
        ask(says("Hi"), tools=[FIND], spec={"model": "openai:gpt-6-luna", "protocol": "chat_completions"})
    assert type(failure.value) is ModelError


def test_a_model_that_does_not_reason_can_use_responses(ask, server):
    assert ask(says("Hi"), spec={"model": "openai:gpt-4.1", "protocol": "responses"}).text == "Hi"


@pytest.mark.parametrize(
    ("model", "status", "wording"),
    [
        (OPENAI, 400, "This response_format type is unavailable now"),
        (OPENAI, 400, "This model does not support response format `json_schema`."),
        (OPENAI, 500, "Failed to parse grammar"),
        (RESPONSES, 400, "Invalid parameter: 'text.format' of type 'json_schema' is not supported with this model."),
        (ANTHROPIC, 400, "output_config: Extra inputs are not permitted"),
        (ANTHROPIC, 400, "Schema is too complex for compilation."),
    ],
)
def test_a_server_that_takes_no_schema_is_asked_without_it(ask, server, status, wording):
    server.respond = lambda body: fails(status, message=wording) if "json_schema" in str(body) else says("{}")
    assert (ask(None, output_schema=LABEL).text, len(server.requests)) == ("{}", 2)


@pytest.mark.parametrize(
    ("refusal", "advice"),
    [
        (fails(400, message="anthropic-workspace-id is required with this key."), "headers: {anthropic-workspace-id"),
        (fails(400, message="The model `m` has been decommissioned.", code="model_decommissioned"), "retired local"),
        (fails(404, message="The model `m` does not exist.", code="model_not_found"), "may be retired"),
        (fails(400, message="m is not a valid model ID"), "has no model local"),
        (raw([{"error": {"code": 400, "message": "Please pass a valid API key"}}], 400), "Set api_key_env"),
        (fails(400, message="library/gemma:latest does not support tools"), "calls like this one"),
        (fails(400, message='"auto" tool choice requires --enable-auto-tool-choice'), "calls like this one"),
        (fails(500, message="tools param requires --jinja flag"), "calls like this one"),
        (fails(400, message="`temperature` is deprecated for this model."), "calls like this one"),
        (fails(400, message="Your organization must be verified to use this model."), "calls like this one"),
        (fails(400, message="Provider returned error", metadata={"raw": "Unknown parameter: 'x'"}), "parameter: 'x'"),
    ],
)
def test_a_refusal_that_every_call_would_meet_is_not_blamed_on_this_one(ask, refusal, advice):
    with pytest.raises(ModelError) as failure:
        ask(refusal)
    assert type(failure.value) is ModelError
    assert advice in str(failure.value)


@pytest.mark.parametrize("model", ["anthropic:claude-sonnet-4-5"])
def test_a_retired_model_is_named_with_its_date(ask):
    with pytest.raises(ModelError, match=r"claude-sonnet-4-5.*30 Nov 2026"):
        ask(fails(404, message="model: claude-sonnet-4-5", code="not_found_error"))


@pytest.mark.parametrize(
    "refusal",
    [
        fails(400, code="content_filter", message="The response was filtered. Contact your organization."),
        fails(403, message="This model requires moderation.", metadata={"flagged_input": "…"}),
        fails(400, message="Content Exists Risk"),
        fails(400, message="Invalid 'messages[0].content': string too long."),
    ],
)
def test_a_refusal_of_what_one_call_says_is_that_calls_alone(ask, refusal):
    with pytest.raises(BadRequest):
        ask(refusal)
