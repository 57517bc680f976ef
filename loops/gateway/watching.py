"""One task that looks after all of a process's open requests: their leases, their text so far, stops and decisions."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from django.db import Error, transaction
from django.utils import timezone

from loops.engine.leases import LOOK_EVERY, lease_length
from loops.engine.models import Pause, Run, StopSwitch
from loops.engine.transitions import halt_for_stop
from loops.engine.values import safe_text
from loops.engine.walk import draining
from loops.gateway.callers import HALTED, refusal_for
from loops.gateway.models import Turn
from loops.gateway.protocols.base import Rejected
from loops.gateway.threads import in_thread
from rulings.base.prepared import update

logger = logging.getLogger(__name__)

WRITE_EVERY = 1  # Seconds.
LONGEST_TEXT = 8000  # Characters of a reply that a page shows while it streams.


@dataclass(eq=False)
class Watched:
    """A request that streams from a provider, or waits for a person."""

    turn: Turn
    wake: Callable[[Rejected | None], None]
    """It is called with the refusal if the run is stopped, and with None if the pause is no longer open."""
    text: Callable[[], str] = str
    pause: int | None = None


class Watcher:
    def __init__(self) -> None:
        self._watched: set[Watched] = set()
        self._task: asyncio.Task[None] | None = None
        self._written_at = 0.0

    @contextmanager
    def watching(self, watched: Watched) -> Iterator[None]:
        self._watched.add(watched)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._watch_while_needed())
        try:
            yield
        finally:
            self._watched.discard(watched)

    async def _watch_while_needed(self) -> None:
        while self._watched:
            await asyncio.sleep(min(LOOK_EVERY, lease_length().total_seconds() / 4))
            try:
                await self._look(list(self._watched))
            except Error as error:
                logger.warning("Could not look after the gateway's open requests, and will try again: %s", error)

    async def _look(self, watched: Sequence[Watched]) -> None:
        if not watched:
            return
        for each, refusal in await in_thread(_due_to_wake, watched):
            if each in self._watched:
                each.wake(refusal)
        if time.monotonic() - self._written_at >= min(WRITE_EVERY, lease_length().total_seconds() / 4):
            self._written_at = time.monotonic()
            await in_thread(_write, {each.turn: each.text() for each in watched})


def _due_to_wake(watched: Sequence[Watched]) -> list[tuple[Watched, Rejected | None]]:
    awaited = {each: each.pause for each in watched if each.pause}
    runs = Run.objects.filter(pk__in={each.turn.session.run_id for each in watched})
    stopped = {run.pk: refusal_for(run, halt_for_stop(run)) for run in runs.exclude(stop_asked_by="")}
    if switch := StopSwitch.objects.first():  # No stop reaches a run that has ended, though its streams go on.
        refusal = Rejected(str(switch), status=HALTED, code="stopped")
        stopped = dict.fromkeys(runs.exclude(ended_at=None).values_list("pk", flat=True), refusal) | stopped
    still_open = set(Pause.objects.open().filter(pk__in=awaited.values()).values_list("pk", flat=True))
    return [
        (each, stopped.get(each.turn.session.run_id))
        for each in watched
        if each.turn.session.run_id in stopped
        or (each in awaited and (awaited[each] not in still_open or draining.is_set()))
    ]


def _write(texts: dict[Turn, str]) -> None:
    """Renew the leases that are a third gone, and store the text of each reply that has grown."""
    on_line, now = Turn.objects.filter(lease_until__isnull=False), timezone.now()
    # The last word is left out, since it may be the first half of a secret.
    shown = {
        turn: safe_text(text[-2 * LONGEST_TEXT :]).rpartition(" ")[0][-LONGEST_TEXT:] for turn, text in texts.items()
    }
    due = {turn for turn in texts if turn.lease_until and turn.lease_until - now < lease_length() * 2 / 3}
    due |= {turn for turn, text in shown.items() if text and text != turn.text}
    if not due:
        return
    with transaction.atomic():
        # A locked row is being settled. To wait for it while holding others could deadlock.
        free = set(on_line.filter(pk__in=due).select_for_update(skip_locked=True).values_list("pk", flat=True))
        for turn in due:
            if turn.pk in free:
                update(turn, {"lease_until": now + lease_length(), "text": shown[turn] or turn.text})
