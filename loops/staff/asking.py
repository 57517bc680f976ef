"""Putting a question to the Chief of Staff."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone
from django.utils.text import Truncator

from loops.engine import runs
from loops.engine.definitions import store
from loops.engine.models import Run
from loops.engine.values import safe_text
from loops.packs import installing
from loops.staff import answers, records
from loops.staff.models import Conversation, Exchange
from rulings.connections import take_turns
from rulings.errors import NotAllowed, Refused
from rulings.people.access import log, require
from rulings.people.models import Role, User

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
    take_turns(f"ask:{by.pk}")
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
    latest = answers.with_runs(conversation.exchanges.reverse())[:REMEMBERED]
    earlier = [{"question": each.question, "answer": answers.to(each).text[:LONGEST]} for each in latest][::-1]
    loop = installing.unless_removed(LOOP)
    run = runs.create(loop, {"question": question, "earlier": earlier}, started_by=by.username)
    log(by, f"asked the Chief of Staff a question, in {run}", run.subject)
    return run
