"""The two ways in which a check passes: code judges a run that no model took part in, or a person attests it."""

from django.db import transaction

from loops.engine import runs
from loops.engine.checks import Expect, Subject
from loops.engine.models import Entry, Run, State
from loops.engine.values import as_text, shorten
from loops.goals.board import Board, Row
from loops.goals.editing import LONGEST_TEXT, Actor, record, turn
from loops.goals.models import Evidence, Node
from loops.packs import installing
from rulings.errors import Refused
from rulings.people.access import require
from rulings.people.models import Role, User
from rulings.text import storable


def open_check(board: Board, key: str, *, by_code: bool) -> Row:
    row = board[key]
    if row.node.is_goal:
        checks = ", ".join(check.node.key for check in row.open_checks) or "none is open"
        raise Refused(f"{key} is a goal, which closes when its checks pass.", f"Name one of those ({checks}).")
    if row.evidence:
        raise Refused(f"{key} has already passed. {row.evidence}")
    if row.blockers:
        raise Refused(f"It is too early for {key}. {row.why}", "Finish that first.")
    if by_code and not row.node.loop:
        raise Refused(f"{key} has no loop to confirm it, so a person must attest it.")
    if row.node.loop and not by_code:
        raise Refused(f"The loop {row.node.loop} confirms {key}, and a person's word does not.", "Run the check.")
    return row


@transaction.atomic
def attest(by: Actor, key: str, words: str) -> Evidence:
    row = open_check(turn(by, "attest a check", people_only=True), key, by_code=False)
    if not 0 < len(words.strip()) <= LONGEST_TEXT:
        raise Refused(f"Say what you saw, in up to {LONGEST_TEXT:,} characters.", "That is the evidence.")
    record(by, f"attested {key}", row.node)
    return _file(row, passed=True, attested_by=str(by), words=storable(words.strip()))


@transaction.atomic
def start_check(by: User, key: str) -> Run:
    require(by, Role.OPERATOR, "run a check")
    open_check(Board(), key, by_code=True)
    return runs.start(by, installing.unless_removed("confirm-check").name, {"check": key})


@transaction.atomic
def judge(by: Run, asked: dict[str, str], run: Run) -> Evidence:
    """`run` is the one that `by` started for a check, which then read as `asked`."""
    row = open_check(turn(by, "confirm a check"), asked["key"], by_code=True)
    if asked != question(row.node):
        faults = ["The check was edited while it ran. Run it again."]
    elif run.state != State.SUCCEEDED:
        faults = [f"It {run.state}. {run.detail}"]
    elif _had_a_model(run):
        faults = ["A model took part in it, and a model's word is not evidence. Use a loop of tool steps."]
    elif faults := Expect(expect=row.node.expect).reasons(Subject.of_run(run)):
        faults.append(f"Its output: {shorten(as_text(run.output), 2000)}")
    record(by, f"ran {row.node}", row.node)
    return _file(row, passed=not faults, run=run, words=storable(" ".join(faults) or f"{row.node.expect} is true."))


def _had_a_model(run: Run) -> bool:
    """A coding CLI calls its model out of our sight, and may report no usage at all."""
    calls = Entry.objects.filter(run__in=[run, *run.offspring()], kind=Entry.Kind.TOOL, starts__gt=0)
    return bool(run.model_calls) or calls.filter(name="coding_cli").exists()


def question(check: Node) -> dict[str, str]:
    return {name: getattr(check, name) for name in ["key", "loop", "input", "expect"]}


@transaction.atomic
def withdraw(by: Actor, key: str) -> None:
    """Its goal opens again, and so do those that rested on it."""
    row = turn(by, "withdraw evidence", people_only=True)[key]
    if not row.evidence:
        raise Refused(f"{key} is not a check that has passed, so there is nothing to withdraw.")
    Evidence.objects.filter(pk=row.evidence.pk).update(withdrawn_by=str(by))
    record(by, f"withdrew the evidence for {key}", row.node)


def _file(check: Row, **fields: object) -> Evidence:
    evidence = Evidence.objects.create(node=check.node, **fields)
    if evidence.passed and check.goal and check.goal.open_checks == [check]:
        Node.objects.filter(pk=check.goal.node.pk).update(tries=0, handed_back="")
    return evidence
