"""Journalling what is new in a conversation that the client sends whole at every turn, and telling if it is stuck."""

import re
from collections.abc import Iterator, Sequence
from hashlib import sha256
from itertools import islice

from django.db.models import QuerySet

from loops.engine import stuck, transitions
from loops.engine.exceptions import Halt
from loops.engine.journal import Journal
from loops.engine.models import Entry, Run
from loops.engine.values import as_result, digest, safe_text
from loops.gateway.models import Session, Turn
from loops.gateway.protocols.base import Message
from loops.providers.messages import ToolCall
from rulings.base.database import in_batches
from rulings.base.prepared import prepared
from rulings.base.text import sha256_of

REPLIES_SOUGHT = 8  # So many of a history's last replies are looked for among ours.
MESSAGES_OF_A_THREAD = 3
MOST_NEW_MESSAGES = 500  # Of one request. Older ones are relayed, and not journalled.
MESSAGES_WATCHED = 200
LONGEST_TOPIC = 200  # Characters.
NOTES = {"system": "instructions", "user": "user", "assistant": "earlier_reply", "tool": "earlier_result"}
WAITING = re.compile(r"(?<![a-z])(sleep|wait|watch|poll)|write_stdin|(Bash|Task)Output", re.IGNORECASE)
"""It is in the name or the arguments of a call that is meant to be repeated."""
UNSEEN = re.compile(r"\[(image|document|file)\]")
"""It stands in a result for what is not stored, and may differ each time, as a screenshot does."""


def reply_digest(message: Message) -> str:
    """Return what a reply has in common with itself when a client sends it back. Clients tidy arguments and spaces."""
    known_by = message.calls[0].id if message.calls else message.text
    return sha256(known_by.encode(errors="replace").translate(None, b" \t\r\n")).hexdigest()


def thread_before(messages: Sequence[Message], end: int) -> str:
    """Return a digest of the few messages before this position, which tell one thread's "Done." from another's."""
    said = (messages[at] for at in reversed(range(end)) if messages[at].role != "system")
    return digest([reply_digest(message) for message in islice(said, MESSAGES_OF_A_THREAD)])


def thread_digests(messages: Sequence[Message]) -> list[str]:
    """Return the `thread_digest` of each turn that this history may continue."""
    return [digest(thread_before(messages, at), reply_digest(messages[at])) for at in _last_replies(messages)]


def _last_replies(messages: Sequence[Message]) -> list[int]:
    positions = (at for at in reversed(range(len(messages))) if messages[at].role == "assistant")
    return list(islice(positions, REPLIES_SOUGHT))


def continued_turn(session: Session, messages: Sequence[Message], request: str) -> tuple[Turn | None, int]:
    """Return the last of our replies in a history, and the position after it. No request continues its own reply."""
    for at in _last_replies(messages) if session.turn_count else ():
        if turns := _last_to_reply(session.pk, reply_digest(messages[at]), request):
            return turns[0], at + 1
    return None, 0


@prepared
def _last_to_reply(session: int, reply: str, but_not_to: str) -> QuerySet[Turn]:
    turns = Turn.objects.filter(session=session, reply_digest=reply).exclude(request_digest=but_not_to)
    return turns.select_related("entry").order_by("-pk")[:1]


@prepared
def _calls_out(run: int, paths: list[str]) -> QuerySet[Entry]:
    out = Entry.objects.filter(run=run, path__in=paths, set_aside=False, state__in=["started", "unknown"])
    out = out.filter(mcp_call=None)  # How the console's own tool ended is not for the agent to say.
    return out.filter(body__isnull=False).select_related("body")  # Retention may have pruned a run that fell quiet.


@prepared
def _stored_paths(run: int, paths: list[str]) -> QuerySet[Entry, tuple[str]]:
    return Entry.objects.filter(run=run, path__in=paths, set_aside=False).order_by().values_list("path")


def record_results(journal: Journal, turn: Turn, new: Sequence[Message]) -> None:
    """Finish the turn's tool calls with the results that the agent has brought. The first report stands."""
    results = {message.call_id: message for message in reversed(new) if message.role == "tool"}
    by_path = {turn.call_path(index): results[id] for index, id in enumerate(turn.call_ids) if id in results}
    for entry in _calls_out(journal.lease.run.pk, list(by_path)):
        result = by_path[entry.path]
        if entry.state == Entry.State.UNKNOWN:
            entry.pauses.open().withdraw()
        if result.is_error:
            journal.fail_tool(entry, as_result(result.text), remark="")
        else:
            journal.finish(entry, Entry.State.DONE, as_result(result.text), remark="")


def record_messages(
    journal: Journal, session: Session, messages: Sequence[Message], turn: Turn | None, new_from: int
) -> None:
    """Journal the system prompt and the messages after our last reply. Each is named by digest, so is stored once."""
    instructions = [message for message in messages[:new_from] if message.role == "system"]
    notes = {session.path(name): note for name, note in _as_notes([*instructions, *messages[new_from:]], turn)}
    paths = list(notes)[-MOST_NEW_MESSAGES:]
    known = {path for batch in in_batches(paths, 20) for (path,) in _stored_paths(session.run_id, batch)}
    for path in paths:
        if path not in known:
            name, text = notes[path]
            journal.finish(journal.draft(path, Entry.Kind.NOTE, name), Entry.State.DONE, as_result(text))
    _record_topic(session.run, messages)  # The locked copy of the run was read without its input.


def _as_notes(messages: Sequence[Message], turn: Turn | None) -> Iterator[tuple[str, tuple[str, str]]]:
    """Yield a name for each message, with the sort of its note and its text. The turn's own calls have entries."""
    ours, said_before = set(turn.call_ids if turn else ()), ""
    for message in messages:
        calls = [f"{call.name} {call.arguments}" for call in message.calls]
        text = "\n".join(filter(None, [message.text, *calls]))
        if text and ours.isdisjoint([message.call_id, *(call.id for call in message.calls)]):
            # A person may say the same twice, so their words are named for where they stand too.
            where = None if message.role == "system" else (turn and turn.pk, said_before)
            yield f"message-{digest(message.role, sha256_of(text), where)[:24]}", (NOTES[message.role], text)
        if message.role != "system":
            said_before = message.text


def _record_topic(run: Run, messages: Sequence[Message]) -> None:
    """Make the beginning of a person's first words the input of a gateway run, which lists show and searches read."""
    words = (message.text for message in messages if message.role == "user" and message.text)
    if run.gateway and not run.input and (first := next(words, "")):
        transitions.change(run, input={"topic": safe_text(first)[:LONGEST_TOPIC]})


def reason_to_halt(run: Run, messages: Sequence[Message]) -> Halt | None:
    """Return the halt of an agent that is stuck, judging by what it has done since it last learned anything.

    An honest session repeats `git status` and fails the same test for hours, but always with something new between.
    """
    moves = list(_moves_since_a_person_spoke(messages[-MESSAGES_WATCHED:]))
    last_new = max((at for at, move in enumerate(moves) if moves.index(move) == at), default=-1)
    if not (repeated := moves[last_new + 1 :]) or not (halt := stuck.reason_to_halt(repeated)):
        return None
    if resumed := run.events.filter(kind="resumed").last():  # Only what it has done since then counts.
        since = run.entries.filter(kind=Entry.Kind.TOOL, started_at__gt=resumed.at).count()
        return stuck.reason_to_halt(repeated[-since:]) if since else None
    return halt


def _moves_since_a_person_spoke(messages: Sequence[Message]) -> Iterator[stuck.Move]:
    spoke = max((at for at, message in enumerate(messages) if message.role == "user"), default=0)
    calls: dict[str, tuple[ToolCall, str]] = {}
    for at, message in enumerate(messages[spoke:]):
        calls |= {call.id: (call, str(at)) for call in message.calls}
        if message.role == "tool" and message.call_id in calls:
            call, turn = calls[message.call_id]
            waits = bool(WAITING.search(f"{call.name} {call.arguments[:500]}"))
            fingerprint = str(hash((call.name, call.arguments, message.text, UNSEEN.search(message.text) and at)))
            yield stuck.Move(call.name, fingerprint, message.is_error and not waits, may_repeat=waits, turn=turn)
