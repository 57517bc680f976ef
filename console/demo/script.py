"""The demo's script: a timeline of events, and the model that answers from it.

Scenes say what happens when, and the real engine then does it with the clock set back.
"""

import heapq
import json
import shutil
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, Self

import time_machine
from django.conf import settings
from django.utils import timezone

from loops.engine import pauses, runs, worker
from loops.engine.applying import apply_text, set_enabled
from loops.engine.loop_spec import every_step
from loops.engine.models import Run
from loops.engine.steps.generate import GenerateStep
from loops.packs import installing
from loops.providers.messages import Prompt, Reply, Request, ToolCall, ToolResult, Usage
from loops.providers.spec import ModelSpec
from loops.sales.team.agents import as_shipped
from rulings.law.drafts import Draft
from rulings.law.recording import record
from rulings.people.accounts import add_user, change_email
from rulings.people.models import Role, User

Part = Callable[[str, list[ToolResult]], Reply]
"""A stand-in for a model in one step. It is given the prompt, and the results of its calls so far."""

UNSCRIPTED = (
    "This is the demo's scripted model, which knows only the sample loops. Your own console can use a real one."
)
OUT_OF_CALLS = "I ran out of calls before I had finished. Resume this run with more, and I will go on."

WEEKS = 13
DAYS = 14
"""How far back the shop's loops and all model calls go. A run takes far longer to make than a verdict."""

FollowUp = Callable[[Run], object]
"""What a person does about a run, a few minutes after it starts."""


def system_of(pack: str) -> str:
    """Return the first paragraph of the system prompt of a ready-made loop's first `generate` step."""
    steps = every_step(as_shipped(pack).steps)
    return next(str(step.generate.system) for step in steps if isinstance(step, GenerateStep)).partition("\n\n")[0]


def say(text: str) -> Reply:
    return Reply(text=text)


def say_json(value: Any) -> Reply:
    return say(json.dumps(value))


def call(tool: str, text: str = "", /, **arguments: Any) -> Reply:
    return Reply(text=text, calls=[ToolCall(id="call", name=tool, arguments=json.dumps(arguments))])


def answer(parts: dict[str, Part], spec: ModelSpec, request: Request) -> Reply:
    """Answer as the demo's model. It goes by the conversation alone, so that any run can be taken up later."""
    prompt = next(message.text for message in request.messages if isinstance(message, Prompt))
    results = [message for message in request.messages if isinstance(message, ToolResult)]
    part = parts.get(request.system.partition("\n\n")[0])  # Advisory rulings follow the step's own paragraph.
    reply = part(prompt, results) if part else say(UNSCRIPTED)
    if reply.calls and request.tool_use == "none":
        reply = say(OUT_OF_CALLS)
    usage = Usage(input=len(request.model_dump_json()) // 4, output=len(reply.model_dump_json()) // 4)
    return reply.model_copy(update={"usage": usage})


class Timeline:
    """The planned events of the past three months, and the sample people who act in them."""

    def __init__(self) -> None:
        self.end = timezone.now()
        noon = self.end.replace(hour=12, minute=0, second=0, microsecond=0)
        noons = (noon - timedelta(days=day) for day in range(8))
        latest = next(each for each in noons if each.isoweekday() == 7 and each < self.ago(minutes=1))
        self.sundays = [latest - timedelta(weeks=week) for week in reversed(range(WEEKS))]
        """The noons of the Sundays, oldest first. What must fall in a certain week counts from these."""
        self.start = self.sundays[0] - timedelta(days=6)
        self.parts: dict[str, Part] = {}
        """By a step's system prompt, the function that answers it in place of a model."""
        self._travel = time_machine.travel(self.start)
        self._events: list[tuple[datetime, int, Callable[[], object]]] = []
        self._order = count()

    def __enter__(self) -> Self:
        self._clock = self._travel.start()
        self.owner = add_user(User(username="sample-owner", role=Role.OWNER), "sample-owner", Role.OWNER)
        self.operator = add_user(self.owner, "sample-operator", Role.OPERATOR)
        self.teammates = [add_user(self.owner, f"sample-{job}", Role.TEAMMATE) for job in ("seller", "scout")]
        shutil.copy(Path(__file__).with_name("shop.py"), settings.LOOPCOURT_HOME / "tools")
        return self

    def __exit__(self, *exception: object) -> None:
        self._travel.stop()

    def ago(self, **length: float) -> datetime:
        return self.end - timedelta(**length)

    def apply(self, text: str) -> None:
        apply_text(self.owner, text.lstrip(), "demo")

    def at(self, when: datetime, do: Callable[..., object], /, *args: Any, **kwargs: Any) -> None:
        """Plan to call a function with these arguments at that time."""
        event: Callable[[], object] = partial(do, *args, **kwargs)
        heapq.heappush(self._events, (when, next(self._order), event))

    def run(self, when: datetime, loop: str, given: Any = None, then: FollowUp | None = None) -> None:
        def start() -> None:
            run = runs.run_here(self.operator, loop, given)
            if then:
                self.at(min(when + timedelta(minutes=7), self.end), then, run)

        self.at(when, start)

    def disable(self, loop: str, until: datetime) -> None:
        """Have the owner keep a ready-made loop disabled until that time."""
        set_enabled(self.owner, installing.ensure(loop), False)
        self.at(until, lambda: set_enabled(self.owner, installing.ensure(loop), True))

    def rule(self, when: datetime, ruling: dict[str, Any]) -> None:
        self.at(when, record, self.owner, [Draft.model_validate(ruling)])

    def give_address(self, user: User) -> None:
        if not user.email:
            change_email(self.owner, user, f"{user}@example.org")

    def approve(self, run: Run, **edits: float) -> None:
        pause = run.pauses.get()
        pauses.approve(self.operator, pause, pause.digest, pause.args | edits if edits else None)

    def deny(self, run: Run, why: str) -> None:
        pauses.deny(self.operator, run.pauses.get(), why)

    def acknowledge(self, run: Run) -> None:
        runs.acknowledge(self.operator, [run.pk])

    @property
    def planned(self) -> int:
        return len(self._events)

    def play(self) -> Iterator[datetime]:
        """Carry out the events in order of time, so that later runs have higher numbers. Yield each time."""
        while self._events:
            when, _, do = heapq.heappop(self._events)
            self._clock.move_to(max(when, timezone.now()))
            do()
            if Run.objects.workable(timezone.now()).exists():
                worker.work_until_idle()
            yield when
