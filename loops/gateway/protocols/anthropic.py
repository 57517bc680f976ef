"""Anthropic's Messages API."""

from collections.abc import Mapping, Sequence

from loops.gateway.protocols import anthropic_replies as replies
from loops.gateway.protocols import anthropic_requests as requests
from loops.gateway.protocols.base import AgentRequest, Answer, Json, Protocol, Rejected, ReplyStream, Verdict
from loops.providers.spec import ModelSpec


class Messages(Protocol):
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

    def read_reply(self, body: Json) -> Answer:
        return replies.read(body)

    def amend(self, body: Json, verdicts: Sequence[Verdict]) -> Json:
        return replies.amend(body, verdicts)

    def stream(self, body: Json) -> ReplyStream:
        return replies.MessageStream()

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
