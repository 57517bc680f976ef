"""A market with one rival, whose site is on loopback, and a model that writes what a test tells it to."""

import io
import json

import pytest

from loops.sales.research import dossiers, engagement
from loops.sales.research.models import Draft
from loops.sales.venues.sources import FoundItem
from loops.tools import Call
from rulings.base import tables
from tests.standins.models import says
from tests.standins.web import running_site

HOME = '<title>Northwind</title><p>Founded in 2019 in Leeds.</p><a href="/pricing">Prices</a><a href="/about">Us</a>'
HEADER = "author,competitor,comment,likes,replies,link\n"


@pytest.fixture
def site(engine, settings):
    with running_site() as site:
        settings.LOOPCOURT_PRIVATE_HOSTS = [site.host]
        site.serve("/pricing", "<p>Plans start at $49 a month.</p>")
        rivals = [{"name": "Northwind", "domain": site.serve("/", HOME)}, {"name": "Contoso"}]
        engine.apply(json.dumps({"kind": "market", "name": "m", "competitors": rivals, "products": [{"name": "Desk"}]}))
        yield site


def writes(*drafts):
    """Each draft is a text and its claims' values. A value cites the source that has it, or else the first."""
    waiting = list(drafts)

    def respond(body):
        text, *values = waiting.pop(0) if len(waiting) > 1 else waiting[0]
        prompt = next(message["content"] for message in body["messages"] if message["role"] == "user")
        given = json.JSONDecoder().raw_decode(prompt)[0]["sources"]
        cited = {value: next((each for each in given if value in each["text"]), given[0]) for value in values}
        claims = [{"subject": "It", "field": "fact", "value": v, "source": s["source"]} for v, s in cited.items()]
        return says(json.dumps({"text": text, "claims": claims}))

    return respond


def upload(by, rows, header=HEADER):
    return engagement.import_table(by, tables.read(io.BytesIO((header + rows).encode()), engagement.COLUMNS))


def researched(number):
    """A person with a dossier of this number. Gives their key."""
    engagement.record([engagement.build_comment(FoundItem(text="Too slow.", author="Kim"), "Northwind", "forum")])
    dossiers.write_plainly("kim", "Kim", Call(number, "test", "1/write"))
    Draft.objects.update(id=number)
    return "kim"
