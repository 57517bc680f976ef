"""Rescoring and listing 100,000 leads with 500,000 signals."""

import random
import resource
import statistics
import sys
import time
from datetime import timedelta

from benchmarks.scratch import scratch_console

SIGNALS_A_LEAD = 5
PAGES = [
    "/leads/?q=company-77777",
    "/leads/",
    "/leads/?page=1000",
    "/leads/?q=company+77",
    "/leads/?tier=1&venue=venue-3",
    "/leads/company-77/",
]
MARKET = """
kind: market
name: ours
fit:
  - {name: software, field: industry, any_of: [software, saas], weight: 3}
  - {name: mid-sized, field: size, at_least: 20, at_most: 500}
families: [{name: funding, type: funding, phrases: [raises]}]
"""


def fill(leads: int) -> None:
    """Write the leads straight into the table, since only reading and ranking are measured."""
    from django.db import connection
    from django.utils import timezone

    from loops.sales.brain.models import Record

    chance, now = random.Random(1), timezone.now()
    for first in range(0, leads, 2000):
        rows = []
        for number in range(first, min(first + 2000, leads)):
            key, venue = f"company-{number}", f"venue-{number % 20}"
            industry = {"value": chance.choice(["Software", "Mining", "Retail"]), "quote": "As their own site says."}
            kinds = [
                ("lead", key, {"venue": venue, "found_at": now.isoformat()}),
                ("company", key, {"name": f"Company {number}", "industry": industry}),
            ]
            for each in range(SIGNALS_A_LEAD):
                at = (now - timedelta(days=chance.uniform(0, 180))).isoformat()
                source = {"venue": venue, "channel": venue, "link": f"https://news.example/{number}/{each}"}
                sign = {"family": "funding", "type": "funding", "phrase": "raises", "date": at, "found_at": at}
                quote = f"Company {number} raises $12M in a round that was led by an earlier investor"
                kinds.append(
                    ("signal", f"{key}-{each}", {"lead": key, "title": quote, "quote": quote, **source, **sign})
                )
            rows += [
                Record(kind=kind, key=own, contract=1, data={"key": own, **data}, lead=key, venue=venue, at=now, run=1)
                for kind, own, data in kinds
            ]
        Record.objects.bulk_create(rows)
    if connection.vendor == "postgresql":
        connection.cursor().execute("ANALYZE")  # As autovacuum would have by now.


def measure(database: str, leads: int) -> None:
    from django.test import Client

    from loops.engine.applying import apply_text
    from loops.sales.brain import ranking
    from rulings.people.models import User

    owner = User.objects.create(username="owner", role="owner")
    fill(leads)
    apply_text(owner, MARKET)
    began, worked = time.perf_counter(), time.process_time()
    apply_text(owner, MARKET + "venue_weights: {venue-3: 1.2}")
    assert ranking.refresh() or leads <= ranking.MOST_RANKED_AT_ONCE
    spent = f"{time.perf_counter() - began:.1f} s ({time.process_time() - worked:.2f} s of this process's CPU)"
    print(f"| {database} | Rescoring {leads:,} leads | {spent} | |", flush=True)

    browser = Client(SERVER_NAME="localhost")
    browser.force_login(owner, "django.contrib.auth.backends.ModelBackend")
    for page in PAGES:
        took = []
        for _ in range(21):
            began = time.perf_counter()
            assert browser.get(page).status_code == 200
            took.append((time.perf_counter() - began) * 1000)
        print(f"| {database} | `{page}` | {statistics.median(took[1:]):.0f} ms | {max(took[1:]):.0f} ms |", flush=True)
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    with scratch_console() as database:
        print("| Database | What | Median | Slowest of 20 |\n|---|---|---|---|")
        measure(database, int(sys.argv[1]) if len(sys.argv) > 1 else 100_000)
