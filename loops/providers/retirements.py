"""The models that Loopcourt suggests, and those that their makers have shut down or will."""

from dataclasses import dataclass
from datetime import date

from django.utils import dateformat, timezone

from loops.providers import prices
from loops.providers.spec import ModelSpec

SUGGESTED = {
    "openai": ["gpt-6-luna", "gpt-6.1-terra", "gpt-6.2-sol"],
    "anthropic": ["claude-haiku-5-5", "claude-sonnet-5-6", "claude-opus-5-6"],
}
"""The models to suggest for each provider, the cheapest first."""

# From each maker's page of deprecations. A test holds this to the dates in the installed SDKs.
ANNOUNCED = {
    "OpenAI": {
        "2024-09-13": "gpt-3.5-turbo-16k gpt-3.5-turbo-0301 gpt-3.5-turbo-0613 gpt-3.5-turbo-16k-0613",
        "2024-12-06": "gpt-4-vision-preview",
        "2025-06-06": "gpt-4-32k gpt-4-32k-0314 gpt-4-32k-0613",
        "2025-07-28": "o1-preview",
        "2025-10-27": "o1-mini",
        "2026-02-12": "codex-mini-latest",
        "2026-02-17": "chatgpt-4o-latest",
        "2026-03-26": "gpt-4-0125-preview gpt-4-turbo-preview gpt-4-0314",
        "2026-07-23": "gpt-5.1-codex gpt-5.1-chat-latest gpt-5-chat-latest gpt-4o-search-preview "
        "gpt-4o-mini-search-preview",
        "2026-08-10": "gpt-5.2-chat-latest gpt-5.3-chat-latest",
        "2026-09-28": "gpt-3.5-turbo-1106",
        "2026-10-23": "gpt-3.5-turbo gpt-3.5-turbo-0125 gpt-4 gpt-4-0613 gpt-4-1106-preview gpt-4-turbo gpt-4.1-nano "
        "gpt-4o-2024-05-13 o1 o1-pro o3-mini o4-mini",
        "2026-12-11": "gpt-5 gpt-5-mini gpt-5-nano gpt-5-pro o3 o3-pro",
        "2027-01-14": "gpt-4.1 gpt-4.1-mini gpt-4o gpt-4o-mini",
        "2027-04-01": "gpt-5.1 gpt-5.4-nano",
    },
    "Anthropic": {
        "2025-07-21": "claude-2.0 claude-2.1 claude-3-sonnet",
        "2025-10-28": "claude-3-5-sonnet",
        "2026-01-05": "claude-3-opus",
        "2026-02-19": "claude-3-5-haiku claude-3-7-sonnet",
        "2026-04-20": "claude-3-haiku",
        "2026-06-15": "claude-opus-4 claude-opus-4-0 claude-sonnet-4 claude-sonnet-4-0",
        "2026-08-05": "claude-opus-4-1",
        "2026-11-30": "claude-sonnet-4-5",
        "2027-01-22": "claude-opus-4-5",
    },
}
SHUTDOWNS = {
    name: (maker, date.fromisoformat(day))
    for maker, days in ANNOUNCED.items()
    for day, names in days.items()
    for name in names.split()
}


@dataclass(frozen=True)
class Retirement:
    maker: str
    model: str
    on: date

    def sentence(self, today: date | None = None) -> str:
        shuts = "shut" if self.on <= (today or timezone.localdate()) else "shuts"
        return f"{self.maker} {shuts} {self.model} down on {dateformat.format(self.on, 'j M Y')}."

    @property
    def fix(self) -> str:
        return f"Choose a current model in Settings, such as {' or '.join(SUGGESTED[self.maker.lower()][:2])}."


def retirement_of(spec: ModelSpec) -> Retirement | None:
    """Return the model's shutdown, if its maker has announced one.

    A fine-tune goes with the model that it was made from. Another seller, such as Azure, sets its own dates.
    """
    name = spec.model_name.lower()
    base = name.split(":")[1] if name.startswith("ft:") else name
    if not (found := SHUTDOWNS.get(base) or SHUTDOWNS.get(prices.without_release(base))):
        return None
    maker, on = found
    if spec.base_url:
        seller = prices.service_at(spec.base_url)
        is_free = spec.price and not (spec.price.input or spec.price.output)  # A local model under a borrowed name.
        if is_free or (seller and seller.id != maker.lower()):
            return None
    return Retirement(maker, spec.model_name, on)
