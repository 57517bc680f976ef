"""Writing the week's two mails for each person, and sending them to those who have not had them."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property, partial
from itertools import product
from textwrap import shorten
from typing import Any
from urllib.parse import quote, urlsplit

from django.db import transaction
from django.db.models import Min, Q, QuerySet
from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.text import Truncator, capfirst

from loops.engine import runs
from loops.engine.models import Run
from loops.mail import deliveries, sending
from loops.mail.links import absolute
from loops.mail.models import Delivery, Fate, Handoff, weekly_key
from loops.mail.sending import Letter
from loops.sales.brain.reading import Brain, LeadView
from loops.sales.briefings import recipients
from loops.sales.cards import weekly
from loops.sales.cards.models import Card
from loops.sales.notes import answers, notes
from loops.sales.research import dossiers
from loops.tools import Call, ToolError, tool
from rulings.base.errors import Refused
from rulings.base.formats import count
from rulings.feedback.models import Note
from rulings.people.access import require
from rulings.people.models import Role, User

MOST_QUESTIONS = 5
LONGEST_QUOTE = 400

TITLES = {"cards": "Battle cards", "dossiers": "Influencer dossiers"}

NoteBox = Callable[[str], str]
"""A function from a lead's key to the path of its note box."""


Mailing = tuple[User, str]
"""One person, and one kind of mail."""


logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class MailedQuote:
    text: str
    source: str
    url: str
    at: date | None = None


@dataclass
class BriefingWeek:
    """What one week's mails hold, gathered once for all their recipients."""

    now: datetime
    cards_failed: bool = False
    with_unpicked: bool = False
    """Whether to include the cards that sending would first write."""

    @cached_property
    def monday(self) -> date:
        return weekly.week_of(self.now)

    @cached_property
    def cards(self) -> list[tuple[Card, list[MailedQuote]]]:
        held = weekly.of_week(self.now) + (weekly.preview_picks(self.now) if self.with_unpicked else [])
        return [(card, list(map(_signal_quote, card.quotes))) for card in held]

    @cached_property
    def dossiers(self) -> list[tuple[dossiers.MailedDossier, list[MailedQuote]]]:
        return [
            (each, [_quote(said.quote, f"On {said.competitor}", said.link) for said in each.engagements])
            for each in dossiers.for_briefing(self.now)
        ]

    def questions_for(self, user: User) -> tuple[list[tuple[LeadView, Note, str]], int]:
        """Return the oldest few questions for this person, and how many more wait.

        A note's writer is asked what they meant. If the writer gets no briefing, everyone is asked.
        """
        others = [person.username for person in recipients.current() if person != user]
        unanswered = answers.unanswered_notes().exclude(author__in=others)
        oldest = list(unanswered[:MOST_QUESTIONS])
        leads = Brain(self.now).leads(notes.lead_key(note.about) for note in oldest)
        asked = [(lead, each.note, _question_for(each)) for lead in leads if (each := notes.open_question(lead))]
        return asked, unanswered.count() - len(oldest)


def _quote(text: str, source: str, url: str, at: date | None = None) -> MailedQuote:
    return MailedQuote(shorten(text, LONGEST_QUOTE, placeholder=" …"), source, web_address(url), at)


def _signal_quote(signal: dict[str, str]) -> MailedQuote:
    return _quote(signal["quote"], signal["venue"], signal["link"], date.fromisoformat(signal["date"]))


def web_address(url: str) -> str:
    """Return the address only if it is a web page's. These come from outside, and a mail client opens any scheme."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return ""
    return url if parts.scheme in ("http", "https") and parts.hostname and url.split() == [url] else ""


def _question_for(asking: notes.OpenQuestion) -> str:
    if len(asking.offered) == 1:
        return asking.offered[0].question
    if asking.offered:
        return "That could mean two things. Which is it?"
    if asking.reading and (correction := asking.reading.correction):
        return f"Should the {correction['field']} be “{correction['value']}”?"
    return "What became of this lead?"


def preview(kind: str, week: BriefingWeek, user: User) -> Letter:
    """Write the mail with no signed link: its buttons lead to the console, where the viewer acts as themselves."""
    return write(kind, week, user, lambda lead: f"/leads/{quote(lead)}/#notes")


def write(kind: str, week: BriefingWeek, user: User, note_box: NoteBox) -> Letter:
    context = _cards_context(week, user, note_box) if kind == "cards" else _dossiers_context(week)
    subject = f"{TITLES[kind]}, {week.monday:%-d %b}: {context['headline']}"
    context |= {"subject": subject, "title": TITLES[kind], "monday": week.monday, "user": user, "console": absolute("")}
    text, html = (render_to_string(f"sales/briefings/mail/{kind}.{form}", context) for form in ("txt", "html"))
    return Letter(weekly_key(kind, week.monday), kind, subject, re.sub(r"\n{3,}", "\n\n", text).strip() + "\n", html)


def _cards_context(week: BriefingWeek, user: User, note_box: NoteBox) -> dict[str, Any]:
    questions, more = week.questions_for(user)
    leads = {*(lead.key for lead, _, _ in questions), *(card.lead for card, _ in week.cards)}
    boxes = {lead: absolute(note_box(lead)) for lead in leads}
    headline = count(len(week.cards), "lead") if week.cards else "none this week"
    if questions:
        headline += f", {count(len(questions) + more, 'question')} for you"
    return {
        "headline": headline,
        "summary": _cards_summary(week),
        "questions": [(lead, note, asks, boxes[lead.key]) for lead, note, asks in questions],
        "more_questions": more,
        "cards": [(card, quotes, web_address(card.website), boxes[card.lead]) for card, quotes in week.cards],
    }


def _cards_summary(week: BriefingWeek) -> str:
    if week.cards:
        said = f"{count(len(week.cards), 'lead')} to call this week{', best first' * (len(week.cards) > 1)}."
    elif written := Card.objects.filter(week=week.monday).count():  # They all died or are withheld.
        said = f"No cards this week: {count(written, 'lead')} came up, and no card passed the checks."
    else:
        said = "No cards this week." if week.cards_failed else "No cards this week: no open lead has a new signal."
    return said + " The Prospector did not finish, so leads may be missing." * week.cards_failed


def _dossiers_context(week: BriefingWeek) -> dict[str, Any]:
    if not week.dossiers:
        summary = "No dossiers this week: nobody was seen engaging with a competitor."
        return {"headline": "none this week", "summary": summary}
    people = count(len(week.dossiers), "person", "people")
    return {"headline": people, "summary": f"{people} to know, from talk of competitors.", "dossiers": week.dossiers}


@transaction.atomic
def send_now(by: User) -> Run:
    require(by, Role.OPERATOR, "send the briefings")
    if not (people := recipients.current()):
        raise Refused("Nobody gets the briefings yet.", "An owner can choose who does.")
    week = BriefingWeek(timezone.now())
    if all(_copies_gone(user, kind, week).exists() for user in people for kind in TITLES):
        raise Refused(
            "This week's briefings have gone to everyone, and nobody gets one twice.", "The next go on Monday."
        )
    loop = recipients.install()
    return loop.runs.real().live().first() or runs.start(by, loop.name)


@tool(effect="idempotent", timeout=1800)
def send_briefings(call: Call, cards_failed: bool = False) -> dict[str, dict[str, str]]:
    """Mail this week's battle cards and dossiers to each recipient who has not had them. Gives what became of each."""
    if not (people := recipients.current()):
        raise ToolError("Nobody gets the briefings, so no mail left. Choose who does, or disable the loop.")
    ours, unwritten = Delivery.objects.filter(run=call.run_id), {}
    # A run that waited for its mail goes on with the week in which it began to.
    waiting_since = ours.deferred().aggregate(since=Min("deferred_since"))["since"]
    week = BriefingWeek(waiting_since or timezone.now(), cards_failed)
    if waiting_since:
        sending.retry(ours)
    else:
        unwritten = _send_all(people, week, call)
    mails = {(user, kind): _delivery_of(user, kind, week) for user in people for kind in TITLES}
    sending.wait_for([*filter(None, mails.values()), *ours.deferred()])
    _require_sent(mails, unwritten, call)
    outcomes: dict[str, dict[str, str]] = defaultdict(dict)
    for (user, kind), mail in mails.items():
        outcomes[user.username][kind] = str(mail.state.label) if mail and mail.run == call.run_id else "Sent earlier"
    return outcomes


def _send_all(people: list[User], week: BriefingWeek, call: Call) -> dict[Mailing, str]:
    """Send each mail that has not gone, and return the reason for each that could not even be written."""
    unwritten = {}
    for user, kind in product(people, TITLES):
        if call.abandoned.is_set():
            raise ToolError("It was cut short. Resume the run to send the rest.")
        try:
            if not _copies_gone(user, kind, week).exists():
                letter = write(kind, week, user, partial(recipients.make_note_link, user))
                sending.send(letter, user.email, run=call.run_id)
        except Exception as error:  # The other mails must still go.
            logger.exception("Could not send the %s to %s", kind, user)
            why = str(error) if isinstance(error, Refused) else "It could not be written: see the log."
            unwritten[user, kind] = why
    return unwritten


def _require_sent(mails: dict[Mailing, Delivery | None], unwritten: dict[Mailing, str], call: Call) -> None:
    """Fail the run unless every mail has left or may have, and at least one is known to have."""
    causes = defaultdict(list)
    for (user, kind), mail in mails.items():
        if mail is None or mail.never_left:
            why = deliveries.handoff_in_words(mail) if mail else "It was not written."
            causes[unwritten.get((user, kind), why)].append(f"the {kind} to {user}")
    if causes:
        said = [f"{capfirst(Truncator(', '.join(which)).chars(200))}: {why}" for why, which in causes.items()]
        missing = f"{sum(map(len, causes.values())):,} of {count(len(mails), 'mail')} did not leave."
        raise ToolError(" ".join([missing, "Mend the cause, then resume the run to send just those.", *said[:5]]))
    tried = [mail for mail in mails.values() if mail and mail.run == call.run_id]
    if tried and not any(mail.handoff == Handoff.ACCEPTED for mail in tried):
        raise ToolError(f"No mail is known to have left. {deliveries.handoff_in_words(tried[0])}")


def _copies_gone(user: User, kind: str, week: BriefingWeek) -> QuerySet[Delivery]:
    """Return this person's copies that have gone. A new address earns a second only if the first bounced."""
    gone = Delivery.objects.gone(kind, week.monday)
    return gone.filter(Q(address=user.email.lower()) | (Q(user=user) & ~Q(fate=Fate.BOUNCED)))


def _delivery_of(user: User, kind: str, week: BriefingWeek) -> Delivery | None:
    """Return the copy that has gone to this person, or else the one that has not."""
    unsent = Delivery.objects.brief().filter(key=weekly_key(kind, week.monday), address=user.email.lower())
    return _copies_gone(user, kind, week).defer("text", "html").first() or unsent.first()
