"""What the tests of the gateway's two OpenAI protocols share."""

import copy
import json
from functools import cache

import httpx2
import openai
from hypothesis import strategies as st

from loops.gateway.protocols.base import SEND, Event, Verdict

DROP = Verdict(send=False, note="Ruling 7 forbids it.")
EDIT = Verdict(send=True, arguments={"input": "mild"}, note="A person changed it.")
VERDICTS = st.sampled_from([SEND, DROP, EDIT, Verdict(send=False)])
TEXTS = st.text('ab \n"\\é😀', max_size=8)
ODD_VALUES = [None, True, -1, 1.5, "", "x", [], [None], [[]], [{}], {}, {"type": []}]


@cache
def _client():
    return openai.OpenAI(api_key="made-up", base_url="http://127.0.0.1/v1", max_retries=0)


def client_that_gets(stream):
    """Return the official client, with these bytes as the answer to every request."""
    answer = httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=stream)
    return _client().with_options(http_client=httpx2.Client(transport=httpx2.MockTransport(lambda _: answer)))


def feed(stream, events):
    """Feed a stream its events, as JSON or as text, and return those that it passes at once."""
    written = [each if isinstance(each, str) else json.dumps(each) for each in events]
    passed = [event for data in written for event in stream.feed(Event("", data))]
    stream.close()
    return passed


def on_the_wire(events):
    return b"".join(event.encode() for event in events)


def squeezed(text):
    return "".join(text.split())


def spoilt(value):
    """Yield a copy of a JSON value for each way to put an odd value in one place in it."""
    for place in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        for other in (*ODD_VALUES, *spoilt(value[place])):
            changed = copy.copy(value)
            changed[place] = other
            yield changed
