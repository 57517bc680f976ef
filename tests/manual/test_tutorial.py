"""The tutorial's own files and commands, in its order, against a real console."""

from pathlib import Path

from tests.manual.following import FENCED, Reader
from tests.standins.models import calls, says

PAGE = Path(__file__).parents[2] / "docs" / "start" / "tutorial.md"


def test_a_newcomer_sees_what_the_tutorial_says(console, model):
    look = ("late_orders", {"days": 1})
    model.script = [
        *(calls(look), calls(("refund", {"order": "A1", "amount": 40}))),
        *(calls(look), calls(("refund", {"order": "B2", "amount": 250})), says("I may not refund that much.")),
    ]
    reader = Reader(console)
    for language, text in FENCED.findall(PAGE.read_text()):
        if "agent:" in text:  # Up to here the console has had no model.
            price = "price: {input: 1, output: 1}"
            console.apply(f"kind: model\nname: default\nmodel: openai:x\nbase_url: {model.url}\n{price}")
        if language == "sh":
            for command in text.splitlines():
                reader.exchange(command)
        else:
            reader.follow_block(language, text)
    assert model.script == []
    assert "No refund above 100 dollars." in model.requests[-1]["messages"][-1]["content"]
