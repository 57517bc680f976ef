"""Reaching a verdict with no model, in at most three answers of yes or no."""

from typing import NamedTuple

from rulings.errors import Refused


class Ask(NamedTuple):
    question: str
    yes: "Ask | str"
    no: "Ask | str"


TREE = Ask(
    "Are they the kind of company we sell to?",
    yes=Ask(
        "Have they chosen who to buy from?",
        yes=Ask("Did they choose us?", yes="closed-won", no="closed-lost"),
        no=Ask("Are they interested in buying now?", yes="in-conversation", no="not-in-market"),
    ),
    no="bad-fit",
)


def after(answers: str) -> Ask | str:
    """The next question, or the status. Each answer is a `y` or an `n`."""
    place: Ask | str = TREE
    for answer in answers:
        if isinstance(place, str) or answer not in "yn":
            raise Refused("Those answers do not fit the questions.", "Reload the page and start again.")
        place = place.yes if answer == "y" else place.no
    return place
