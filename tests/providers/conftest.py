import threading

import pytest

from loops.providers.client import complete, request_headers
from loops.providers.messages import Prompt, Reply, Request, ToolOffer, ToolResult
from loops.providers.spec import ModelSpec
from tests.standins.models import ModelServer

OPENAI, RESPONSES, ANTHROPIC = "openai:local", "openai:deployment", "anthropic:claude-sonnet-5"
FIND = ToolOffer(
    name="find",
    description="Find it.",
    parameters={"properties": {"q": {"type": "string"}, "tags": {"type": "array"}, "most": {"type": "integer"}}},
)
LABEL = {"type": "object", "properties": {"label": {"type": "string", "enum": ["a", "b"]}}, "required": ["label"]}

both = pytest.mark.parametrize("model", [OPENAI, ANTHROPIC])
every_protocol = pytest.mark.parametrize("model", [OPENAI, RESPONSES, ANTHROPIC])


@pytest.fixture
def server():
    with ModelServer() as running:
        yield running


@pytest.fixture
def model():
    return OPENAI


@pytest.fixture
def ask(server, model, monkeypatch):
    """Ask the stand-in, which gives `reply`. It is spoken to over Responses if the model is `RESPONSES`."""
    monkeypatch.setattr("loops.providers.dialects._learnt", {})

    def ask(reply, *history, prompt="Hello", key=None, spec=(), abandoned=None, **request):
        server.script = [reply]
        fields = {"name": "m", "model": model, "base_url": server.url}
        if model == RESPONSES:
            fields["protocol"] = "responses"
        if key:
            monkeypatch.setenv("MY_KEY", key)
            fields["api_key_env"] = "MY_KEY"
        spec = ModelSpec(**fields | dict(spec))
        asked = Request(messages=[Prompt(text=prompt), *history], **request)
        return complete(spec, request_headers(spec), asked, abandoned or threading.Event())

    return ask


def answered(reply, text="found"):
    """The reply as a restarted worker reads it from the journal, and a result for each of its calls."""
    stored = Reply.model_validate_json(reply.model_dump_json(exclude_defaults=True))
    return [stored, *(ToolResult(call=call, text=text) for call in stored.calls)]
