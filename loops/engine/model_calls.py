"""One model call: reserve its worst case, make it, settle."""

import random
import time
from datetime import timedelta
from typing import NamedTuple

from django.utils import timezone

from loops.budgets.caps import Amount
from loops.engine import law
from loops.engine.admission import Allow, ModelCall, admit, choose_allowance, foresee
from loops.engine.definitions import setting, store
from loops.engine.exits import Blocked, Exit, Failure, Halt, StepFailure
from loops.engine.leases import holding
from loops.engine.models import Entry, Reason, WaitsFor
from loops.engine.values import plain, safe_text
from loops.engine.walk import Place, Walk
from loops.providers import client, prices
from loops.providers.errors import BadRequest, ContextOverflow, ModelError, Outage
from loops.providers.messages import Reply, Request, Usage
from loops.providers.portal import Abandoned
from loops.providers.spec import ModelSpec
from rulings.connections import release_connection
from rulings.errors import Refused
from rulings.law import book

SLACK_TOKENS = 1000  # For what a provider wraps around the messages.
LONGEST_OUTAGE = timedelta(hours=1)
LONGEST_BACK_OFF = 60  # Seconds.
MOST_BROKEN_REPLIES = 5  # Each is paid for, so they are not asked for all through the hour of an outage.


class TooLong(StepFailure):
    """The conversation is more than the model can read."""


# A bad request is its own step's trouble. Anything else, such as a wrong key, would fail every other step too.
OWN_TROUBLE = {"too_long": TooLong, "bad_request": StepFailure}


class Plan(NamedTuple):
    model: ModelSpec
    headers: dict[str, str]
    request: Request
    call: ModelCall
    worst: Usage
    advice: list[int]


def ask_model(place: Place, model: str, request: Request, *, last_answer: bool = False) -> Reply:
    journal = place.walk.journal
    entry = journal.find(place.path) or journal.draft(place.path, Entry.Kind.MODEL, model)
    while not entry.finished:
        entry = _try(place.walk, entry, request, last_answer)
    if entry.state == Entry.State.DONE:
        return Reply.model_validate(entry.body.result)
    why, own_trouble = entry.body.result["error"], OWN_TROUBLE.get(entry.body.result["sort"])
    raise (
        own_trouble(why, redo=[place.path]) if own_trouble else Failure(why, redo=[place.path], cause=f"model:{model}")
    )


def input_tokens(request: Request, bytes_a_token: int) -> int:
    """What the provider last counted, and an estimate of what it has not seen yet. At one byte a token, the most."""
    unseen = 0
    for message in reversed(request.messages):
        if isinstance(message, Reply) and message.usage:
            return message.usage.total + unseen // bytes_a_token
        unseen += len(message.model_dump_json().encode())
    return len(request.model_dump_json().encode()) // bytes_a_token


def most_input_tokens(request: Request) -> int:
    return input_tokens(request, 1) + SLACK_TOKENS


def back_off(outages: int, retry_after: float | None) -> float:
    """Seconds to wait. The jitter keeps the runs that met one outage from all coming back at once."""
    return max(min(2 ** min(outages - 1, 10), LONGEST_BACK_OFF) * random.uniform(0.75, 1), retry_after or 0)


def _try(walk: Walk, entry: Entry, request: Request, last_answer: bool) -> Entry:
    if entry.retry_at:
        walk.turned_away[entry.name] = entry
    if (refused := walk.turned_away.get(entry.name)) and refused.retry_at and refused.retry_at > timezone.now():
        raise Blocked(WaitsFor.PROVIDER, refused.remark, refused.retry_at)
    plan = _start_at_once(walk, entry, request, last_answer)
    if plan is None:
        walk.journal.flush()
        walk.setting = setting.current()
        plan = _reserve(walk, entry, _plans(walk, entry, request, last_answer, book.current()))
    release_connection()
    try:
        reply = client.complete(plan.model, plan.headers, plan.request, walk.lease.interrupted, plan.worst.output)
    except Abandoned:
        with holding(walk.lease) as family:
            return walk.journal.lose_model(family, entry, "The call was cancelled before its reply came.")
    except ModelError as error:
        return _turned_away(walk, entry, plan.model, error)
    else:
        cost = prices.cost(plan.model, reply.usage) if reply.usage else plan.call.worst.usd
        walk.journal.finish_model(entry, plain(reply.model_dump(exclude_defaults=True)), reply.usage, cost)
        return entry


def _plans(walk: Walk, entry: Entry, request: Request, last_answer: bool, rulings: book.Book) -> dict[int, Plan]:
    """A plan for each output allowance that the model may be given."""
    advice = law.advice_for(walk.run, rulings)
    instructions = safe_text(law.as_instructions(advice))
    try:
        model = walk.setting.models.get(entry.name) or store.named(ModelSpec, entry.name)
        # The rulings count as new bytes every time, since they may have changed since the provider last counted.
        reading = most_input_tokens(request) + len(instructions.encode())
        costs = {allowance: prices.worst_case(model, reading, allowance) for allowance in model.output_allowances}
        headers = client.request_headers(model)
    except prices.Unpriced as unpriced:
        raise Halt(Reason.UNPRICED_MODEL, str(unpriced), cause=f"model:{entry.name}") from None
    except (Refused, ModelError) as error:
        raise Failure(str(error), cause=f"model:{entry.name}") from None
    if advice:
        request = request.model_copy(update={"system": f"{request.system}\n\n{instructions}".lstrip()})
    plans = {}
    for allowance, usd in costs.items():
        worst = Usage(input=reading, output=allowance)
        call = ModelCall(entry.path, law.address_of(model), Amount(usd, worst.total), last_answer)
        plans[allowance] = Plan(model, headers, request, call, worst, [ruling.number for ruling in advice])
    return plans


def _start_at_once(walk: Walk, entry: Entry, request: Request, last_answer: bool) -> Plan | None:
    """By the definitions and the law as this process last read them. None if that will not do."""
    known, rulings = walk.setting, book.last_read()
    if walk.run.lineage not in known.allowances:
        return None
    try:
        plans, now = _plans(walk, entry, request, last_answer, rulings[0]), timezone.now()
    except Exit:
        return None  # It may have been mended since.
    plan = plans[max(plans)]
    room_needed = plan.call.twice() if len(plans) > 1 else plan.call
    walk.checkpoint()
    started = walk.journal.start_if(
        entry,
        lambda run: foresee(run, room_needed, now, rulings, known),
        lambda family: walk.journal.start_model(family, entry, now, plan.call.worst.usd, plan.worst, plan.advice),
    )
    return plan if started else None


def _reserve(walk: Walk, entry: Entry, plans: dict[int, Plan]) -> Plan:
    calls = {allowance: plan.call for allowance, plan in plans.items()}
    while True:
        walk.checkpoint()
        with holding(walk.lease) as family:
            now = timezone.now()
            plan = plans[choose_allowance(family, calls, now)]
            verdict = admit(family, plan.call, now)
            if isinstance(verdict, Allow):
                walk.journal.start_model(family, entry, now, plan.call.worst.usd, plan.worst, plan.advice)
                return plan
        assert isinstance(verdict, Exit)
        if not (isinstance(verdict, Blocked) and verdict.on == WaitsFor.MONEY and family[-1].reserved_tokens):
            raise verdict
        # A sibling branch holds some of the money, and holds the lease meanwhile anyway: wait for it here.
        release_connection()
        time.sleep(0.2)


def _turned_away(walk: Walk, entry: Entry, model: ModelSpec, error: ModelError) -> Entry:
    now, why, journal = timezone.now(), safe_text(str(error)), walk.journal
    with holding(walk.lease) as family:
        if error.maybe_billed:
            cost = prices.cost(model, error.usage) if error.usage else 0
            entry = journal.lose_model(family, entry, why, counts=False, usage=error.usage, cost=cost)
        else:
            journal.release_model(family, entry)
        if isinstance(error, Outage) and error.usage and _broken_replies(entry) % MOST_BROKEN_REPLIES == 0:
            error = BadRequest(why := f"{why} That happened {MOST_BROKEN_REPLIES} times. Resume the run to try again.")
        if isinstance(error, Outage):
            since, outages = entry.outage_since or now, entry.outages + 1
            if (patience := (since + LONGEST_OUTAGE - now).total_seconds()) > 0:
                retry_at = now + timedelta(seconds=min(back_off(outages, error.retry_after), patience))
                journal.save(entry, outages=outages, outage_since=since, retry_at=retry_at, remark=why)
                return entry
            why = f"The model '{entry.name}' could not be used for an hour. {why} Resume the run once it is back."
        sort = (
            "too_long"
            if isinstance(error, ContextOverflow)
            else "bad_request"
            if isinstance(error, BadRequest)
            else "other"
        )
        journal.finish(entry, Entry.State.ERROR, {"error": why, "sort": sort})
    return entry


def _broken_replies(entry: Entry) -> int:
    """How many tries of this call were lost after the provider had counted their tokens."""
    tries = Entry.objects.filter(run=entry.run_id, path=entry.path)
    return tries.filter(state=Entry.State.UNKNOWN, unconfirmed=False).count()
