"""Anthropic's Messages API."""

from collections.abc import Mapping, Sequence

from pydantic_core import from_json

from loops.gateway.protocols import anthropic_replies as replies
from loops.gateway.protocols import anthropic_requests as requests
from loops.gateway.protocols import anthropic_streams as streams
from loops.gateway.protocols.base import (
    AgentRequest,
    Answer,
    ConvertsStreams,
    Event,
    Json,
    Rejected,
    ReplyStream,
    Verdict,
)
from loops.providers.spec import ModelSpec

BLOCK_BINDING_BETA = "thinking-binding-controls-2026-08-01"


class Messages(ConvertsStreams):
    provider = "anthropic"
    path = "/messages"
    counting_path = "/messages/count_tokens"
    # The other `anthropic-` headers choose a workspace or a customer to bill, which is for the key's owner to do.
    forwarded_headers = ("anthropic-beta", "anthropic-version")

    def read_request(self, body: Json, headers: Mapping[str, str]) -> AgentRequest:
        return requests.read(body, headers)

    def for_provider(self, body: Json, model: ModelSpec, output_tokens: int, advice: str) -> Json:
        only_fills_the_cache = body.get("max_tokens") == 0
        sent = body | {"model": model.model_name, "max_tokens": 0 if only_fills_the_cache else output_tokens}
        if advice:  # It goes last, since the cache goes by prefix, and Claude Code's first block must stay first.
            sent["system"] = [*requests.as_blocks(body.get("system")), {"type": "text", "text": advice}]
        if tools := body.get("tools"):
            sent["tools"] = requests.with_bounded_uses(tools)
        return sent

    def as_first_sent(self, body: Json) -> Json | None:
        return requests.without_cut_off_reminders(body)

    def second_try(self, sent: bytes, headers: Mapping[str, str], refusal: str) -> tuple[Json, dict[str, str]] | None:
        """Have old thinking dropped. It is signed for the system prompt of its day, which a new ruling changes."""
        if "bound to a different conversation" not in refusal:
            return None
        body = from_json(sent)
        thinking = body.get("thinking") or {"type": "adaptive"}
        if thinking.get("block_binding"):  # The client has made its own choice.
            return None
        body["thinking"] = thinking | {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}
        betas = ",".join(filter(None, [headers.get("anthropic-beta"), BLOCK_BINDING_BETA]))
        return body, {**headers, "anthropic-beta": betas}

    def read_reply(self, body: Json) -> Answer:
        return replies.read(body)

    def amend(self, body: Json, verdicts: Sequence[Verdict]) -> Json:
        return replies.amend(body, verdicts)

    def stream(self, body: Json) -> ReplyStream:
        return streams.MessageStream()

    def as_whole(self, events: Sequence[Event]) -> Json:
        return streams.as_whole(events)

    def as_events(self, body: Json) -> Sequence[Event]:
        return list(streams.as_events(body))

    def error(self, why: Rejected) -> Json:
        return replies.error(why)

    def model_list(self, names: Sequence[str]) -> Json:
        unknown_date = "1970-01-01T00:00:00Z"  # This is Anthropic's own way to say so.
        return {
            "data": [{"type": "model", "id": name, "display_name": name, "created_at": unknown_date} for name in names],
            "has_more": False,
            "first_id": names[0] if names else None,
            "last_id": names[-1] if names else None,
        }
