"""Research on the made-up rival: a comparison that invents a year, and the people who comment on its posts."""

import io
import json
from functools import partial

from console.demo.prospects import FORUM
from console.demo.script import say, system_of
from console.demo.stage import Stage
from loops.packs import installing
from loops.providers.messages import Reply, ToolResult
from loops.research import engagement_files, jobs, sources
from rulings import tables

RIVAL = "Mars Mugs"
PAGE = "Mars Mugs makes steel mugs for canteens. Founded in 2019 at Olympus Mons. A crate of 24 costs $180."
FACTS = {"founded": "2019", "location": "Olympus Mons", "price": "A crate of 24 costs $180"}
COMPARISON = (
    "Mars Mugs has sold steel mugs from Olympus Mons since {}. A crate of 24 costs $180. Ours stay on the table."
)
COMMENTS = """author,competitor,comment,likes,replies,role,company
Sample Chef,Mars Mugs,Do these come with a lid? Ours drift off during service.,4,2,Head chef,Perigee Noodles
Sample Chef,Mars Mugs,Third late delivery this quarter.,1,1,Head chef,Perigee Noodles
Sample Buyer,Mars Mugs,We are reviewing suppliers for the new wing.,2,1,Buyer,Earthrise Hotels
Sample Critic,Mars Mugs,Steel makes the tea taste of steel.,1,0,,
"""


def _compare(prompt: str, results: list[ToolResult]) -> Reply:
    """It invents a year, and puts that right when it is told."""
    brief, end = json.JSONDecoder().raw_decode(prompt)
    page = brief["sources"][0]["source"]
    claims = [{"subject": RIVAL, "field": field, "value": value, "source": page} for field, value in FACTS.items()]
    return say(json.dumps({"text": COMPARISON.format("2019" if "2022" in prompt[end:] else "2022"), "claims": claims}))


def plan(stage: Stage) -> None:
    stage.parts[system_of(jobs.COMPARE)] = _compare

    def upload() -> None:
        table = tables.read(io.BytesIO(COMMENTS.encode()), engagement_files.COLUMNS)
        engagement_files.take(stage.operator, table, venue=FORUM)

    installing.ensure(jobs.COMPARE)
    # A comparison takes pages that were read lately, so nothing is fetched.
    stage.at(stage.ago(hours=5), partial(sources.keep, "About Mars Mugs", PAGE, "https://mars-mugs.example/", RIVAL))
    stage.run(stage.ago(hours=4), jobs.COMPARE)
    stage.at(stage.ago(hours=3), upload)
    stage.hold_back(jobs.DOSSIER, until=stage.ago(hours=1))
    stage.at(stage.ago(hours=2), partial(jobs.sweep, stage.operator))
