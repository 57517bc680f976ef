"""Reading an agent's request, and working out the most that it can cost."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256

from pydantic_core import from_json

from loops.engine.calls import ModelCall, accepted_limits
from loops.engine.gateway_terms import GatewayTerms
from loops.engine.model_calls import SLACK_TOKENS
from loops.engine.values import digest
from loops.gateway.models import Turn
from loops.gateway.protocols.base import AgentRequest, ConvertsStreams, Json, Protocol, Rejected
from loops.providers import prices
from loops.providers.spec import OUTPUT_ALLOWANCES, ModelSpec
from rulings.base.formats import to_nano

LARGEST_REQUEST = 50_000_000  # Bytes. No provider takes more.
MOST_MESSAGES = 100_000  # As at Anthropic.
LARGEST_CONTEXT = 2_000_000  # Tokens, for a model whose own window is not published.
TOKENS_OF_A_PROVIDER_TOOL = 30_000  # What one use may add to the prompt. No provider states a bound.
ROOM_TO_ANSWER = 1024  # Tokens beyond a thinking budget.


def parse_body(raw: bytes) -> Json:
    try:
        body = from_json(raw, allow_inf_nan=False)
    except ValueError as error:
        raise Rejected(f"The body cannot be read as JSON: {error}.", "Send one JSON object, in UTF-8.") from None
    if not isinstance(body, dict):
        raise Rejected("The body is not a JSON object.", "Send one.")
    return body


@dataclass(frozen=True)
class Incoming:
    """A request that has been read, with the model that it names."""

    protocol: Protocol
    body: Json
    headers: Mapping[str, str]
    request: AgentRequest
    model: ModelSpec

    @cached_property
    def piece_digests(self) -> list[str]:
        return [sha256(piece.serialized).hexdigest()[:24] for piece in self.request.pieces]

    @cached_property
    def digest(self) -> str:
        """What a request has in common with itself when a client sends it again."""
        if first := self.protocol.as_first_sent(self.body):
            return replace(self, body=first, request=self.protocol.read_request(first, self.headers)).digest
        form = self.request.streams and not isinstance(self.protocol, ConvertsStreams)
        return digest(self.protocol.path, self.model.name, form, "".join(self.piece_digests))

    def as_call(self, terms: GatewayTerms, earlier: Turn | None) -> ModelCall:
        """Describe the request to admission. `earlier` is the turn whose reply it continues."""
        reading = self._most_input_tokens(earlier)
        fees = [self._fee(terms, name) for name in self.request.provider_tools]
        uses = self.request.provider_tool_uses if fees else 0
        return ModelCall(
            sum(reading + use * TOKENS_OF_A_PROVIDER_TOOL for use in range(uses + 1)),  # Each round reads all again.
            model=self.model,
            output_limits=output_limits(self.model, self.request),
            long_cache=self.request.long_cache,
            fees=sum(fees) * uses,
            rounds=uses + 1 if self.request.output_limit_per_round else 1,
        )

    def _most_input_tokens(self, earlier: Turn | None) -> int:
        """Return the worst case of the prompt: what the provider counted last time, and the most for whatever is new.

        The client may have changed anything in its history, so only a piece with the same digest is taken as counted.
        """
        bounds = [self._most_tokens_beyond([], 0)]
        if earlier and earlier.entry.name == self.model.name and not earlier.entry.unconfirmed:
            counted = earlier.entry.input_tokens + earlier.entry.output_tokens
            bounds.append(self._most_tokens_beyond(earlier.piece_digests.split(), counted))
        return min(bounds)

    def _most_tokens_beyond(self, counted: Sequence[str], tokens: int) -> int:
        known = Counter(counted)
        for piece, its_digest in zip(self.request.pieces, self.piece_digests, strict=True):
            if known[its_digest]:
                known[its_digest] -= 1
            elif piece.most_tokens is None:
                return max(prices.context_window(self.model) or LARGEST_CONTEXT, self.request.least_window)
            else:
                tokens += piece.most_tokens
        return tokens + SLACK_TOKENS

    @staticmethod
    def _fee(terms: GatewayTerms, tool: str) -> int:
        if tool not in terms.provider_tools:
            raise Rejected(
                f"The provider would run the tool {tool[:80]!r} itself, before any ruling could judge the call.",
                "Turn it off in the client, or have an owner list it with its fee under `gateway.provider_tools`.",
                code="provider_tool",
            )
        return to_nano(terms.provider_tools[tool])


def output_limits(model: ModelSpec, request: AgentRequest) -> tuple[int, ...]:
    """Return the output limits that the request may be given, the largest first. The smaller are for short money."""
    thinking, asked = request.thinking_tokens, request.output_tokens
    usual = model.output_allowances if asked or request.reasons else accepted_limits(model)
    ceiling = model.max_output_tokens or max(usual[0], min(thinking + ROOM_TO_ANSWER, LARGEST_CONTEXT))
    if ceiling <= thinking:
        raise Rejected(
            f"The request thinks for up to {thinking:,} tokens, and the model '{model.name}' may write {ceiling:,}.",
            "Lower the thinking budget, or have an owner raise the model's `max_output_tokens`.",
        )
    most = min(ceiling, asked or ceiling)
    least = min(most, max(OUTPUT_ALLOWANCES[-1], thinking + ROOM_TO_ANSWER))
    return tuple(sorted({most, least, *(each for each in OUTPUT_ALLOWANCES if least < each < most)}, reverse=True))
