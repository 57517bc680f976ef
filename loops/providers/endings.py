"""Reads what a server says as a reply ends: why it stopped, and how many tokens it took."""

import re
from typing import Any

from loops.providers.messages import Usage

# Every server has its own words for why a reply ended. Any word that is not here means that the model had finished.
WITHHELD = re.compile(
    r"content.filter|safety|recitation|blocklist|prohibited|spii|refusal|guardrail|sensitive|policy|invalid_prompt"
    r"|schema_enforcement|malformed|unexpected_tool|too_many_tool|\blanguage\b",
    re.IGNORECASE,
)
BROKEN_OFF = re.compile(
    r"error|abort|cancel|fail|timeout|interrupt|insufficient_system_resource|rate_limit|in_progress|queued"
    r"|pause_turn|steered|\bother\b",
    re.IGNORECASE,
)
CUT_OFF = re.compile(r"length|max_\w*(tokens|messages)|context_window|deadline|repetition|incomplete", re.IGNORECASE)


def read_openai_usage(reported: Any) -> Usage | None:
    """Read the billed tokens, as either of OpenAI's APIs spells them, or None unless input and output are given."""

    def count(*paths: str) -> int | None:
        found = []
        for path in paths:
            value = reported
            for name in path.split("."):
                value = value.get(name) if isinstance(value, dict) else None
            if isinstance(value, int | float | str) and re.fullmatch(r"[0-9]{1,99}(\.0)?", str(value)):
                found.append(int(float(value)))
        return max(found, default=None)

    read, written = count("prompt_tokens", "input_tokens"), count("completion_tokens", "output_tokens")
    total = count("total_tokens")
    if read is None or not (written is not None or total):
        return None
    cached = count(
        "prompt_tokens_details.cached_tokens",
        "input_tokens_details.cached_tokens",
        "prompt_cache_hit_tokens",  # DeepSeek
        "cached_tokens",  # Moonshot, Together
        "num_cached_tokens",  # Mistral
        "cache_read_input_tokens",  # Proxies to Anthropic
    )
    stored = count(
        "prompt_tokens_details.cache_write_tokens",
        "input_tokens_details.cache_write_tokens",
        "prompt_tokens_details.cache_creation_tokens",  # LiteLLM
        "prompt_tokens_details.cache_creation_input_tokens",  # Alibaba
        "cache_creation_input_tokens",
    )
    thought = count("completion_tokens_details.reasoning_tokens", "output_tokens_details.reasoning_tokens")
    thought = thought or count("reasoning_tokens") or 0
    written, cached, stored = written or 0, cached or 0, stored or 0
    if cached + stored > read or (cached + stored != thought and total == read + cached + stored + written):
        read += cached + stored  # Some proxies count as Anthropic does, with the cache outside the input.
    if thought > written and (total or 0) <= read + written:
        written += thought  # It cannot be a part of something smaller.
    # Gemini and xAI leave reasoning out of the output, and it shows in the total.
    written = max(written, (total or 0) - read)
    for_long = count("input_tokens_details.cache_write_tokens_details.ttl_12h_tokens") or 0
    usage = Usage(input=read, cached=cached, cache_write=stored, long_cache_write=for_long, output=written).sane()
    return usage if usage.total else None
