from typing import Any

from loops.engine.definitions.fields import ModelName, Template
from loops.engine.values import as_text
from loops.engine.walk import Place
from loops.providers.messages import Prompt, Request
from rulings.expressions import references
from rulings.specs import Spec


class Prompted(Spec):
    """The fields of every step that talks to a model."""

    model: ModelName = "default"
    """The name of a model definition."""
    system: Template = ""
    """A template for the system prompt."""
    prompt: Template
    """A template for what the model is asked."""

    def opening(self, place: Place, addition: str = "", **more: Any) -> Request:
        def render() -> dict[str, str]:
            system, prompt = (as_text(place.render(text)) for text in (self.system, self.prompt))
            briefing = "" if place.briefing and self._places_what_is_carried() else place.briefing
            return {"system": system, "prompt": "\n\n".join(filter(None, [prompt, briefing, addition]))}

        said = place.note("prompt", render)
        return Request(system=said["system"], messages=[Prompt(text=said["prompt"])], **more)

    def _places_what_is_carried(self) -> bool:
        return any(("carried", None) in references(text, expression=False) for text in (self.system, self.prompt))


def tell(place: Place, words: str) -> Prompt:
    """Words of our own for the model. They are journalled so that the timeline shows all that it was told."""
    return Prompt(text=place.note("warning", lambda: words))


def was_told(place: Place) -> bool:
    """Whether `tell` was used here on an earlier walk."""
    return place.walk.journal.find(f"{place.path}/.warning") is not None
