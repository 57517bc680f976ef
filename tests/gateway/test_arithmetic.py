"""The output limits that a request may get, and the most that its prompt can take."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loops.engine.gateway_terms import GatewayTerms
from loops.engine.models import Entry
from loops.gateway.models import Turn
from loops.gateway.protocols.anthropic import Messages
from loops.gateway.protocols.base import AgentRequest, Rejected
from loops.gateway.requests import LARGEST_CONTEXT, Incoming, output_limits
from loops.providers.spec import OUTPUT_ALLOWANCES, ModelSpec

MODEL = ModelSpec(name="default", model="anthropic:claude-sonnet-4-5")
TOKENS = st.integers(1, 200_000)
HISTORIES = st.lists(st.sampled_from(["a", "é😀", "b" * 900, "c" * 5000]), min_size=1, max_size=8)
PDF = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "AAAA"}}


def incoming(history, headers=None):
    messages = [{"role": ("user", "assistant")[at % 2], "content": said} for at, said in enumerate(history)]
    body = {"model": "default", "max_tokens": 100, "messages": messages}
    return Incoming(Messages(), body, {}, Messages().read_request(body, headers or {}), MODEL)


def bound(request, earlier=None):
    return request.as_call(GatewayTerms.model_construct(), earlier).input_tokens


@given(st.none() | TOKENS, st.none() | TOKENS, st.just(0) | TOKENS | st.just(10**30), st.booleans())
def test_every_output_limit_suits_the_model_the_request_and_its_thinking(allowed, asked, thinking, reasons):
    model = MODEL.model_copy(update={"max_output_tokens": allowed})
    request = AgentRequest("default", False, [], [], asked, thinking, reasons)
    if thinking >= (allowed or LARGEST_CONTEXT):
        with pytest.raises(Rejected, match="max_output_tokens"):
            output_limits(model, request)
        return

    limits = output_limits(model, request)
    assert list(limits) == sorted(set(limits), reverse=True)
    assert limits[0] <= (allowed or max(OUTPUT_ALLOWANCES[0], thinking + 1024))
    assert limits[0] <= (asked or limits[0])
    assert limits[-1] > thinking or limits == (asked,)  # Only the client itself may ask for less than it thinks.
    if allowed:
        assert limits[0] == min(allowed, asked or allowed)


@given(HISTORIES, HISTORIES, st.integers(0, 8), st.sampled_from([1, 4]), st.integers(0, 3000))
def test_no_prompt_takes_more_than_its_bound_however_its_history_was_changed(before, added, kept, density, written):
    def tokens(history):
        return sum(len(said.encode()) // density for said in history)

    entry = Entry(name=MODEL.name, input_tokens=tokens(before), output_tokens=written)
    earlier = Turn(entry=entry, piece_digests=" ".join(incoming(before).piece_digests))
    history = before[:kept] + added
    assert tokens(history) <= bound(incoming(history), earlier) <= bound(incoming(history))


@pytest.mark.parametrize(("betas", "window"), [("", 200_000), ("effort-2025-11-24,context-1m-2025-08-07", 1_000_000)])
def test_a_document_reserves_the_window_that_the_request_asks_for(betas, window):
    assert bound(incoming([[PDF]], {"anthropic-beta": betas})) == window
