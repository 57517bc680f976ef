from datetime import timedelta

import pytest
from django.utils import timezone

from benchmarks import history, pages
from loops.engine.models import Pulse, Run
from loops.providers.spec import IN_PROCESS_PROVIDERS
from loops.tools.catalog import BUILT_IN_TOOLS
from rulings.base.database import probes_with_rows
from rulings.law import book


@pytest.fixture(autouse=True)
def without_the_benchmarks_tools_afterwards():
    with BUILT_IN_TOOLS.including():
        yield


@pytest.mark.slow
def test_no_page_makes_more_queries_for_more_runs(owner, monkeypatch):
    monkeypatch.setitem(IN_PROCESS_PROVIDERS, "history", history.answer)
    monkeypatch.setattr(book, "READ_AGAIN_AFTER", 0)  # Or a count of queries would depend on the clock.
    monkeypatch.setattr(history, "BLOCK", 3)
    monkeypatch.setattr(history, "ENDINGS", {0: "refund", 1: "circle", 2: "break"})
    history.begin(owner)
    history.work(owner, 2, {0: "refund", 1: "circle"})
    asks = pages.pages(owner)
    for ask in asks.values():  # Fills caches.
        ask()
    few = {label: pages.queries(ask) for label, ask in asks.items()}

    history.multiply(8)

    assert (Run.objects.count(), Run.objects.unacknowledged().count()) == (40, 8)
    many = {label: pages.queries(ask) for label, ask in asks.items()}
    assert {label: (few[label], count) for label, count in many.items() if count > few[label]} == {}


@pytest.mark.postgresql
def test_probes_share_one_query_and_follow_the_clock(db, django_assert_num_queries, time_machine):
    Pulse.objects.create(job="worker", at=timezone.now() + timedelta(hours=1))
    past, future = (lambda now: Pulse.objects.filter(at__lte=now)), (lambda now: Pulse.objects.filter(at__gt=now))

    with django_assert_num_queries(1):
        assert probes_with_rows(past, future) == {future}
    time_machine.move_to(timezone.now() + timedelta(hours=2))
    assert probes_with_rows(past, future) == {past}
