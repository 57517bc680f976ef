"""The real gateway on a port of this process, and an agent that talks to it in any of the three protocols."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from console.processes.serving import answering, listen
from loops.engine import pauses
from loops.engine.models import Pause, Run
from loops.providers.transport import ssl_context
from rulings.people import tokens

MODELS = """
kind: model
name: claude
model: anthropic:stand-in
base_url: {url}
api_key_env: STAND_IN_KEY
max_output_tokens: 2000
price: {{input: 1, cached: 0.25, output: 2}}
---
kind: model
name: gpt
model: openai:stand-in
base_url: {url}
api_key_env: STAND_IN_KEY
max_output_tokens: 2000
price: {{input: 1, cached: 0.25, output: 2}}
"""
PROVIDER_KEY = "the-providers-own-key"


def eventually(find, seconds=20):
    """Return what `find` returns, as soon as that is true."""
    deadline = time.monotonic() + seconds
    while not (found := find()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)
    return found


class GatewayConsole:
    """The `engine` with a gateway loop called `coding`, and a token for it."""

    def __init__(self, engine, url, pool):
        self.engine, self.model, self.url, self.in_background = engine, engine.model, url, pool.submit
        engine.apply(MODELS.format(url=self.model.url))
        self.define()
        self.token, self.key = tokens.make(engine.owner, "laptop", [], loop="coding")

    def define(self, limits=None, **terms):
        loop = {"kind": "loop", "name": "coding", "gateway": {"models": ["claude", "gpt"], **terms}}
        self.engine.apply(json.dumps(loop | {"limits": limits or {}}))

    def post(self, path, body, run=None, key=None, **options):
        headers = {"x-api-key": key or self.key, "anthropic-version": "2023-06-01"}
        headers |= ({"Loopcourt-Run": run} if run else {}) | options.pop("headers", {})
        options = {"timeout": 20, "verify": ssl_context()} | options
        return httpx2.post(f"{self.url}/v1{path}", json=body, headers=headers, **options)

    def agent(self, protocol="messages", **options):
        return AGENTS[protocol](self, **options)

    @property
    def run(self):
        """The one run that there is."""
        return Run.objects.get()

    def open_pause(self):
        return eventually(Pause.objects.open().first)

    def approve(self, args=None):
        pause = self.open_pause()
        return pauses.approve(self.engine.owner, pause, pause.digest, args)


class Agent:
    """A conversation through an official SDK. `text` and `calls` are those of the last reply."""

    def __init__(self, console, *, stream=True, run=None, timeout=20):
        self.stream, self.history, self.text, self.calls = stream, [], "", []
        headers = {"Loopcourt-Run": run} if run else {}
        http = httpx2.Client(verify=ssl_context())
        self.client = self.connect(
            console.url, api_key=console.key, default_headers=headers, timeout=timeout, http_client=http
        )

    def say(self, text):
        self.history.append({"role": "user", "content": text})
        return self.ask()


class MessagesAgent(Agent):
    def connect(self, url, **options):
        from anthropic import Anthropic

        return Anthropic(base_url=url, **options)

    def ask(self):
        request = {"model": "claude", "max_tokens": 4000, "system": "Be brief.", "messages": self.history}
        request["tools"] = [{"name": "ls", "input_schema": {"type": "object"}}]
        if self.stream:
            with self.client.messages.stream(**request) as stream:
                content = stream.get_final_message().content
        else:
            content = self.client.messages.create(**request).content
        self.text = "".join(block.text for block in content if block.type == "text")
        self.calls = [(block.id, block.name, block.input) for block in content if block.type == "tool_use"]
        blocks = [{"type": "text", "text": self.text}] if self.text else []
        blocks += [{"type": "tool_use", "id": id, "name": name, "input": args} for id, name, args in self.calls]
        self.history.append({"role": "assistant", "content": blocks})
        return self

    def report(self, result):
        results = [{"type": "tool_result", "tool_use_id": id, "content": result} for id, _, _ in self.calls]
        self.history.append({"role": "user", "content": results})
        return self.ask()


class OpenAIAgent(Agent):
    def connect(self, url, **options):
        from openai import OpenAI

        return OpenAI(base_url=f"{url}/v1", **options)


class ChatAgent(OpenAIAgent):
    def ask(self):
        request = {"model": "gpt", "messages": [{"role": "system", "content": "Be brief."}, *self.history]}
        if self.stream:
            with self.client.chat.completions.stream(**request) as stream:
                message = stream.get_final_completion().choices[0].message
        else:
            message = self.client.chat.completions.create(**request).choices[0].message
        made = [(call.id, call.function.name, call.function.arguments) for call in message.tool_calls or []]
        self.text, self.calls = message.content or "", [(id, name, json.loads(args)) for id, name, args in made]
        calls = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": args}} for id, name, args in made
        ]
        self.history.append(
            {"role": "assistant", "content": message.content} | ({"tool_calls": calls} if calls else {})
        )
        return self

    def report(self, result):
        self.history += [{"role": "tool", "tool_call_id": id, "content": result} for id, _, _ in self.calls]
        return self.ask()


class ResponsesAgent(OpenAIAgent):
    def ask(self):
        request = {"model": "gpt", "instructions": "Be brief.", "input": self.history, "store": False}
        if self.stream:
            with self.client.responses.stream(**request) as stream:
                response = stream.get_final_response()
        else:
            response = self.client.responses.create(**request)
        made = [item for item in response.output if item.type == "function_call"]
        self.text = response.output_text
        self.calls = [(item.call_id, item.name, json.loads(item.arguments)) for item in made]
        self.history += [{"role": "assistant", "content": self.text}] if self.text else []
        self.history += [item.model_dump(include={"type", "call_id", "name", "arguments"}) for item in made]
        return self

    def report(self, result):
        self.history += [{"type": "function_call_output", "call_id": id, "output": result} for id, _, _ in self.calls]
        return self.ask()


AGENTS = {"messages": MessagesAgent, "chat": ChatAgent, "responses": ResponsesAgent}


@pytest.fixture
def gateway(engine, monkeypatch):
    monkeypatch.setenv("STAND_IN_KEY", PROVIDER_KEY)
    engine.model.key = PROVIDER_KEY
    with ThreadPoolExecutor() as pool, listen("127.0.0.1", 0) as listener, answering(listener):
        yield GatewayConsole(engine, f"http://127.0.0.1:{listener.getsockname()[1]}/gateway", pool)
    assert engine.model.refusals == []
