from datetime import timedelta

import pytest
from django.utils import timezone

from loops.code.ledger.models import Evidence, Node
from loops.engine.models import Body, Entry, Run
from loops.ops import retention
from tests.standins.models import says

pytestmark = pytest.mark.postgresql


def test_pruning_takes_only_old_bodies_that_nothing_needs_and_their_runs_still_open(engine, owner, client, monkeypatch):
    echo = {"id": "say", "tool": {"name": "echo", "args": {"value": "hello"}}}
    recent = engine.run_steps(echo, name="child")
    call = {"id": "ask", "call": {"loop": "child"}}
    engine.model.script = [says("Done.")]
    work = {"id": "work", "agent": {"prompt": "Go.", "tools": ["echo"]}}
    refund = {"id": "pay", "tool": {"name": "refund", "args": {"order": "A1", "amount": 5}}}
    old = engine.approve(engine.run_steps(call, work, refund))
    failed = engine.run_steps(call, {"id": "slip", "tool": {"name": "find_order", "args": {"order": "{{ 1 / 0 }}"}}})
    proof = engine.run("child")
    Evidence.objects.create(node=Node.objects.create(key="g", position=1), passed=True, run=proof)
    assert (old.state, failed.state) == ("succeeded", "failed")
    Run.objects.exclude(pk=recent.pk).update(ended_at=timezone.now() - timedelta(days=31))
    totals = list(Run.objects.values()), list(Entry.objects.values())
    assert retention.prune_due() == 0

    client.force_login(owner)
    assert client.post("/settings/data/", {"days": 3}).status_code == 200
    assert client.post("/settings/data/", {"days": 30}).status_code == 302
    monkeypatch.setattr(retention, "BATCH", 2)
    assert retention.prune(owner, dry_run=True) == retention.prune_due() > 2

    child = old.children.get()
    assert set(Entry.objects.filter(body=None).values_list("run", flat=True)) == {old.pk, child.pk}
    assert [body.entry.name for body in Body.objects.filter(entry__run__in=[old, child])] == ["call"]
    assert (list(Run.objects.values()), list(Entry.objects.values())) == totals
    for page in (old, child):
        assert "no longer kept" in client.get(page.get_absolute_url()).text
    for address in (old.pauses.get().get_absolute_url(), "/runs/", "/loops/test/", "/"):
        assert client.get(address).status_code == 200
    client.post("/settings/data/", {"days": ""})
    assert retention.days_kept() is None
