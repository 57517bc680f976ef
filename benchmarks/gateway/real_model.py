"""The gateway in front of a real model: `python -m benchmarks.gateway.real_model http://127.0.0.1:8080`.

The server must speak all three protocols and need no key, as llama.cpp's does. The official packages send each prompt
to it directly and through a console. This exits with 1 if the two differ, unless a call had to be withheld.
"""

import json
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import click
from anthropic import Anthropic
from openai import OpenAI
from openai.lib.streaming.chat import ChatCompletionStreamState

from benchmarks.gateway import servers
from tests.support.processes import Console

PARAMETERS = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOL = {"name": "weather", "description": "Get the weather in a city."}
RESULT = "12 degrees, with rain."
WORDS, CALL = "Name a colour.", "Call the weather tool for the city Paris."
RULING = {"text": "No forecasts.", "loops": ["ruled"], "rule": {"kind": "forbid_tool", "tool": "weather"}}
PRICE = {"input": 1, "output": 2}  # Dollars for a million tokens, which is a thousand nano-dollars for one.
LAST_MODEL_CALL = "SELECT input_tokens, output_tokens, cost FROM engine_entry WHERE kind = 'model' ORDER BY id DESC"
LAST_RUN = "SELECT kind, state FROM engine_entry WHERE run_id = (SELECT max(id) FROM engine_run) AND kind != 'note'"
SAME_EACH_TIME = {"temperature": 0, "cache_prompt": False}


class Reply(NamedTuple):
    text: str
    calls: list[str]
    """The arguments of each."""
    tokens: tuple[int, int]
    """Those of the input and of the output."""
    history: list[Any]
    """What an agent would add to its history: the reply, and a result for each call."""


def chat_completions(url: str, key: str, history: list[Any], most: int, stream: bool) -> Reply:
    create = OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0).chat.completions.create
    tools = [{"type": "function", "function": TOOL | {"parameters": PARAMETERS}}]
    asked = {"model": "local", "messages": history, "tools": tools, "max_tokens": most, "extra_body": SAME_EACH_TIME}
    if stream:
        state = ChatCompletionStreamState()
        for chunk in create(**asked, stream=True, stream_options={"include_usage": True}):
            state.handle_chunk(chunk)
    reply = state.current_completion_snapshot if stream else create(**asked)
    text, calls = (said := reply.choices[0].message).content or "", said.tool_calls or []
    sent = [call.model_dump(include={"id": True, "type": True, "function": {"name", "arguments"}}) for call in calls]
    results = [{"role": "tool", "tool_call_id": call.id, "content": RESULT} for call in calls]
    tokens = reply.usage.prompt_tokens, reply.usage.completion_tokens
    history = [{"role": "assistant", "content": text, "tool_calls": sent}, *results]
    return Reply(text, [call.function.arguments for call in calls], tokens, history)


def responses(url: str, key: str, history: list[Any], most: int, stream: bool) -> Reply:
    create = OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0).responses.create
    tools = [TOOL | {"type": "function", "parameters": PARAMETERS}]
    asked = {"model": "local", "input": history, "tools": tools, "max_output_tokens": most}
    reply = create(**asked, stream=stream, extra_body=SAME_EACH_TIME)
    reply = list(reply)[-1].response if stream else reply
    calls = [item for item in reply.output if item.type == "function_call"]
    results = [{"type": "function_call_output", "call_id": call.call_id, "output": RESULT} for call in calls]
    tokens = reply.usage.input_tokens, reply.usage.output_tokens
    return Reply(reply.output_text, [call.arguments for call in calls], tokens, [*reply.output, *results])


def messages(url: str, key: str, history: list[Any], most: int, stream: bool) -> Reply:
    client = Anthropic(base_url=url, api_key=key, max_retries=0).messages
    tools = [TOOL | {"input_schema": PARAMETERS}]
    asked = {"model": "local", "messages": history, "tools": tools, "max_tokens": most, "extra_body": SAME_EACH_TIME}
    if stream:
        with client.stream(**asked) as events:
            reply = events.get_final_message()
    else:
        reply = client.create(**asked)
    calls = [block for block in reply.content if block.type == "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": call.id, "content": RESULT} for call in calls]
    text = "".join(block.text for block in reply.content if block.type == "text")
    tokens = reply.usage.input_tokens + (reply.usage.cache_read_input_tokens or 0), reply.usage.output_tokens
    history = [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
    return Reply(text, [json.dumps(call.input) for call in calls], tokens, history)


PROTOCOLS = {"Chat Completions": chat_completions, "Responses": responses, "Messages": messages}


def check(
    ask: Callable[..., Reply], stream: bool, console: Console, urls: list[str], keys: dict[str, str]
) -> Iterator[tuple[str, bool]]:
    """Yield the name of each case, and whether the gateway did what it should."""

    def both(loop: str, prompt: str, most: int, *later: Any) -> tuple[Reply, Reply, bool]:
        history = [{"role": "user", "content": prompt}, *later]
        direct, relayed = (ask(url, keys[loop], history, most, stream) for url in urls)
        cost = (direct.tokens[0] * PRICE["input"] + direct.tokens[1] * PRICE["output"]) * 1000
        return direct, relayed, console.query(LAST_MODEL_CALL)[0] == (*direct.tokens, cost)

    direct, relayed, charged = both("agent", WORDS, 12)
    yield "Words", charged and bool(direct.text) and relayed[:3] == direct[:3]
    direct, relayed, charged = both("agent", CALL, 48)
    yield "A call", charged and bool(direct.calls) and relayed[:3] == direct[:3]
    direct, relayed, charged = both("agent", CALL, 4, *relayed.history)
    one_run = console.query(f"{LAST_RUN} ORDER BY id") == [("model", "done"), ("tool", "done"), ("model", "done")]
    yield "Its result", charged and one_run and relayed[:3] == direct[:3]
    direct, relayed, charged = both("ruled", CALL, 48)
    yield "A forbidden call", charged and bool(direct.calls) and not relayed.calls and RULING["text"] in relayed.text
    direct, relayed, charged = both("agent", CALL, 18)
    yield "A call cut short", charged and bool(direct.calls) and not relayed.calls and "not made" in relayed.text


def definitions(url: str) -> list[dict[str, Any]]:
    addresses = {"openai": f"{url}/v1", "anthropic": url}
    models = [{"name": name, "model": f"{name}:local", "base_url": address} for name, address in addresses.items()]
    loops = [{"kind": "loop", "name": name, "gateway": {"models": list(addresses)}} for name in ("agent", "ruled")]
    return [*({"kind": "model", "price": PRICE} | model for model in models), *loops]


@click.command()
@click.argument("url")
def main(url: str) -> None:
    faults = 0
    with TemporaryDirectory() as folder, servers.loopcourt(Path(folder), definitions(url), [RULING]) as server:
        console, urls = server.console, [url, f"http://127.0.0.1:{server.port}/gateway"]
        keys = {"agent": server.key, "ruled": console.call("tokens", "make", "check", "--loop", "ruled")["token"]}
        for (name, ask), stream in product(PROTOCOLS.items(), [False, True]):
            cases = dict(check(ask, stream, console, urls, keys))
            wrong = [case for case, is_right in cases.items() if not is_right]
            print(
                f"{name}{', streamed' * stream}: {len(cases) - len(wrong)} of {len(cases)} right.", *wrong, flush=True
            )
            faults += len(wrong)
    raise SystemExit(1 if faults else 0)


if __name__ == "__main__":
    main()
