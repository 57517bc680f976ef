"""Putting a question to the Chief of Staff."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.text import Truncator

from loops.engine import halts, runs
from loops.engine.definitions import store
from loops.engine.models import Run
from loops.engine.models import State as RunState
from loops.engine.values import as_text, safe_text
from loops.packs import installing
from loops.sales.team import records
from loops.sales.team.models import Conversation, Exchange
from rulings.base.database import advisory_lock
from rulings.base.errors import NotAllowed, Refused
from rulings.people.access import log, require
from rulings.people.models import Role, User

# MERGED answers: What a person is told, whatever became of the run. The console and Slack say the same.


# One slash and then a letter, so that it can never name another host.
PATH = re.compile(r"(?<![^\s(])(/[a-z][\w.%/-]*/(?:[?#][\w=&%-]+)?)(?![\w/])", re.ASCII)


@dataclass(frozen=True)
class Answer:
    words: str = ""
    caveat: str = ""
    """Code's account of why the model has not answered."""
    pending: bool = False
    started: list[Run] = field(default_factory=list)
    """As recorded, whatever the model says that it started."""

    @property
    def text(self) -> str:
        return "\n\n".join(filter(None, [self.caveat, self.words]))


def with_runs(exchanges: QuerySet[Exchange]) -> QuerySet[Exchange]:
    return exchanges.select_related("run").prefetch_related("run__errands__run__loop")


def to(exchange: Exchange) -> Answer:
    """Read from the run each time, so that resuming a halted one brings its answer."""
    if (run := exchange.run) is None:
        return Answer(exchange.from_records, exchange.why_no_run)
    started = [errand.run for errand in run.errands.all()]
    if run.state == RunState.SUCCEEDED:
        return Answer(as_text(run.output), started=started)
    known = exchange.from_records and f"From the records, when you asked:\n{exchange.from_records}"
    if run.is_live:
        waits = f"I am waiting for {run.get_waits_for_display()}. {run.detail}" if run.state == RunState.WAITING else ""
        return Answer(known if waits else "", waits, pending=True, started=started)
    why = f"I could not finish. {halts.advice(run.reason).title}: {run.detail}"
    so_far = f"What I had so far: {as_text(run.output)}" if run.output else ""
    return Answer("\n\n".join(filter(None, [known, so_far])), why, started=started)


def pieces(text: str) -> Iterator[tuple[str, bool]]:
    """The text in order, with whether each piece is the path of a console page. Nothing else becomes a link."""
    for index, piece in enumerate(PATH.split(text)):
        yield piece, index % 2 == 1


# MERGED asking: Putting a question to the Chief of Staff.


LOOP = "chief-of-staff"
LONGEST = 2000
MOST_A_MINUTE = 10
MOST_A_DAY = 200
MOST_IN_A_CONVERSATION = 100
REMEMBERED = 6


@transaction.atomic
def ask(by: User, question: str, conversation: Conversation | None = None, *, slack_thread: str = "") -> Exchange:
    """Only queues the run. If none can start, the exchange says why, and has what code could answer."""
    require(by, Role.VIEWER, "ask the Chief of Staff")
    store.learn_secrets()
    question = _checked(question)
    advisory_lock(f"ask:{by.pk}")
    _refuse_past_the_rate(by)
    if slack_thread:
        conversation = Conversation.objects.filter(user=by, slack_thread=slack_thread).first()
    if conversation is None:
        title = Truncator(" ".join(question.split())).chars(80)[:100]
        conversation = Conversation.objects.create(user=by, title=title, slack_thread=slack_thread)
    elif conversation.user_id != by.pk:
        raise NotAllowed("That conversation is someone else's.", "Start one of your own.")
    elif conversation.exchanges.count() >= MOST_IN_A_CONVERSATION:
        raise Refused(
            f"A conversation holds {MOST_IN_A_CONVERSATION} questions, and this one is full.", "Start another."
        )
    exchange = Exchange(conversation=conversation, question=question, from_records=safe_text(records.answer(question)))
    try:
        exchange.run = _start(by, question, conversation)
    except Refused as refusal:
        exchange.why_no_run = str(refusal)
    exchange.save()
    Conversation.objects.filter(pk=conversation.pk).update(asked_at=exchange.asked_at)
    return exchange


def _checked(question: str) -> str:
    question = question.replace("\r\n", "\n").strip()
    if not question:
        raise Refused("The question is empty.", "Ask what needs attention, or whether the mail went out.")
    if len(question) > LONGEST:
        raise Refused(f"The question has {len(question):,} characters, and the most is {LONGEST:,}.", "Shorten it.")
    return safe_text(question)


def _refuse_past_the_rate(by: User) -> None:
    for most, span, period in [(MOST_A_MINUTE, timedelta(minutes=1), "minute"), (MOST_A_DAY, timedelta(days=1), "day")]:
        if Exchange.objects.filter(conversation__user=by, asked_at__gt=timezone.now() - span).count() >= most:
            raise Refused(f"One person may ask {most} questions a {period}.", "Ask this one again later.")


@transaction.atomic
def _start(by: User, question: str, conversation: Conversation) -> Run:
    if not installing.has_a_model():
        raise Refused(
            "There is no model yet, so I can only say whether the mail went out and what needs attention.",
            "For anything else, an owner pastes a key at /settings/ under Add a model.",
        )
    latest = with_runs(conversation.exchanges.reverse())[:REMEMBERED]
    earlier = [{"question": each.question, "answer": to(each).text[:LONGEST]} for each in latest][::-1]
    loop = installing.unless_removed(LOOP)
    run = runs.create(loop, {"question": question, "earlier": earlier}, started_by=by.username)
    log(by, f"asked the Chief of Staff a question, in {run}", run.subject)
    return run
