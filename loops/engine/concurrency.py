"""A loop's limit on how many of its runs work at once.

Only a run that holds a lease counts. One that waits, as for a loop that it called, has given its place back, so the
limit cannot deadlock a family. Rehearsals have no effects, and neither count nor are held.
"""

import json
from dataclasses import dataclass

from loops.engine import rows
from loops.engine.models import Run, State
from rulings import formats
from rulings.connections import take_turns


@dataclass(frozen=True)
class Limit:
    loop: int
    most: int

    def __str__(self) -> str:
        return f"Its loop works at most {formats.count(self.most, 'run')} at once."

    def is_reached(self) -> bool:
        return rows.loops_of_working_runs().count(self.loop) >= self.most

    def lock(self) -> None:
        """Let no other worker count or claim this loop's runs until the transaction ends."""
        rows.end_transaction_if_silent()
        take_turns(f"concurrency:{self.loop}")


def limit_on(run_id: int) -> Limit | None:
    """It is the current version's, whichever the run began with, so that a change reaches runs that are queued."""
    for loop, definition in rows.current_definition(run_id):
        if most := json.loads(definition).get("concurrency"):
            return Limit(loop, most)
    return None


def holding_back(run: Run) -> Limit | None:
    """The limit that keeps this run in the queue, if one does."""
    limit = limit_on(run.pk) if run.state == State.QUEUED else None
    return limit if limit and limit.is_reached() else None
