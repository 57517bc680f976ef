from datetime import timedelta

import pytest

from rulings.law.models import Citation
from rulings.proposals.models import Proposal, today
from tests.standins.models import calls, says
from tests.support.operating import client_of

pytestmark = pytest.mark.postgresql

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def proposal(engine):
    engine.rule("Ask me first.", rule={"kind": "require_approval", "tool": "echo"})
    waiting = engine.run_steps({"id": "look", "tool": {"name": "echo"}}, name="looker")
    evidence = ["run:this", f"pause:{waiting.pauses.get().pk}", f"citation:{Citation.objects.get().pk}"]
    words = dict.fromkeys(["title", "argument", "text"], MARKUP)
    asked = {"ruling": 1, "rule": {"kind": "forbid_tool", "tool": "echo"}, "evidence": evidence}
    engine.model.script = [calls(("propose", words | asked)), says("Done.")]
    engine.run_agent("propose")
    return Proposal.objects.get()


def test_a_proposal_shows_its_evidence_beside_the_ruling_and_the_machines_words_stay_text(proposal, owner):
    client = client_of(owner)
    for address in ["/", "/proposals/", proposal.get_absolute_url()]:
        page = client.get(address).text
        assert "&lt;img src=x" in page and MARKUP not in page
    for words in ["Ask me first.", "No call of echo is made.", "would have refused 1 call", "Ruling 1 paused echo"]:
        assert words in page
    assert "is waiting for a person" in page and "Machine-written" in page
    assert "cited 1 time" in page
    assert f"?proposal={proposal.pk}" in page


def test_only_the_owner_defers_or_rejects_and_a_late_reason_is_not_lost(proposal, owner, operator):
    address, client = proposal.get_absolute_url(), client_of(owner)

    def answer(client, answer, **fields):
        return client.post(address, {"answer": answer, "digest": Proposal.objects.get().digest, **fields})

    assert answer(client_of(operator), "reject", why="No.").status_code == 403
    assert answer(client, "defer", day=today()).context["defer"].non_field_errors()
    answer(client, "accept")
    answer(client, "defer", day=today() + timedelta(days=3))
    assert list(client.get("/proposals/").context["page"]) == []
    assert "Deferred to" in client.get("/proposals/?state=deferred").text
    answer(client, "reject", why="Echo is harmless.")
    late = answer(client, "reject", why="Second thoughts.").text
    assert "already rejected" in late and "Second thoughts." in late and "Echo is harmless." in late
