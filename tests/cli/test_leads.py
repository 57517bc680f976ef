import pytest

from loops.engine.applying import apply_text
from loops.sales.brain.models import RankedUnder, Ranking, Record
from tests.cli.test_commands import cli  # noqa: F401
from tests.sales.brain.knowledge import MARKET, add_lead

pytestmark = pytest.mark.postgresql


def test_leads_are_listed_in_fresh_rank_order_and_a_fact_can_be_corrected(owner, cli):  # noqa: F811
    apply_text(owner, MARKET)
    add_lead("Acme", industry="Mining")
    add_lead("Birch")
    Ranking.objects.all().delete()
    RankedUnder.objects.all().delete()
    assert [(lead["key"], lead["fit"]) for lead in cli("leads", "list")] == [("birch", 0.5), ("acme", 0.125)]

    assert cli("leads", "correct", "Acme", "industry", "SaaS")["fit"] == 0.875
    assert [lead["key"] for lead in cli("leads", "list", "--limit", 1)] == ["acme"]
    assert "Write a note" in cli("leads", "correct", "acme", "score", "9", status=1)["error"]


def test_the_brain_check_fails_only_on_a_broken_record(cli):  # noqa: F811
    add_lead("Acme")
    states = {one["kind"]: one["state"] for one in cli("brain", "check")}
    assert (states["lead"], states["person"]) == ("compliant", "not_deployed")

    Record.objects.filter(kind="lead").update(data={"key": "acme"})
    assert [one["kind"] for one in cli("brain", "check", status=1) if one["state"] == "violated"] == ["lead"]
