"""Whatever befalls the turns of some sessions, in any order, the ledger, the runs' totals and the entries agree."""

import random
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

import pytest
from django.db.models import F, Sum
from django.utils import timezone

from loops.budgets.models import Spend
from loops.engine import pauses, runs
from loops.engine.exceptions import Blocked
from loops.engine.models import Entry, Pause, Run
from loops.gateway import callers, sessions, turns
from loops.gateway.models import Turn
from loops.gateway.protocols.anthropic import Messages
from loops.gateway.protocols.base import Answer
from loops.gateway.requests import Incoming
from loops.providers.messages import Reply, ToolCall, Usage
from rulings.base.errors import Refused

CAP = 80_000_000  # Nano-dollars.


@dataclass(eq=False)
class Request:
    run: str
    history: list
    open_turn: turns.OpenTurn
    reply: Reply | None = None


class Sessions:
    """Agents, a provider, people and the scheduler, which each take one step at a time."""

    def __init__(self, gateway, seed):
        self.owner, self.caller = gateway.engine.owner, callers.authenticate(gateway.key)
        self.dice = random.Random(seed)
        self.histories = {name: [[{"role": "user", "content": f"Do {name}."}]] for name in ("a", "b", "")}
        self.streaming, self.waiting, self.replies, self.refunds_sent = [], [], {}, Counter()

    def take(self, requests):
        return requests.pop(self.dice.randrange(len(requests))) if requests else None

    def ask(self):
        """Send one of a conversation's last requests, perhaps again."""
        run = self.dice.choice(list(self.histories))
        history = self.dice.choice(self.histories[run][-2:])
        body, protocol = {"model": "claude", "max_tokens": 1000, "messages": history}, Messages()
        model = self.caller.model_named("claude", protocol)
        incoming = Incoming(protocol, body, {"loopcourt-run": run}, protocol.read_request(body, {}), model)
        if isinstance(open_turn := turns.begin(self.caller, incoming), turns.OpenTurn):
            request = Request(run, history, open_turn, self.replies.get(open_turn.turn.pk))
            (self.streaming if open_turn.quote else self.waiting).append(request)

    def answer(self):
        if request := self.take(self.streaming):
            turn, names = request.open_turn.turn, self.dice.choice([[], ["ls"], ["refund"], ["ls", "rm", "refund"]])
            made = [ToolCall(id=f"{name}-{turn.pk}", name=name, arguments=f'{{"n": {turn.pk}}}') for name in names]
            usage = self.dice.choice([None, *[Usage(input=100, cached=40, output=20)] * 5])
            request.reply = self.replies[turn.pk] = Reply(text=f"Reply {turn.pk}.", calls=made, usage=usage)
            self.hear(request, turns.settle(self.caller, request.open_turn, Answer(request.reply), lambda: b"{}"))

    def look_again(self):
        if request := self.take(self.waiting):
            self.hear(request, turns.judge_again(self.caller, request.open_turn, request.reply))

    def hear(self, request, outcome):
        if isinstance(outcome, Blocked):
            self.waiting.append(request)
            return
        sent = [call for call, verdict in zip(request.reply.calls, outcome, strict=True) if verdict.send]
        assert "rm" not in [call.name for call in sent]
        self.refunds_sent.update(request.open_turn.turn.pk for call in sent if call.name == "refund")
        said = [{"type": "text", "text": request.reply.text}]
        said += [{"type": "tool_use", "id": call.id, "name": call.name, "input": {}} for call in sent]
        results = [{"type": "tool_result", "tool_use_id": call.id, "content": call.id} for call in sent]
        more = [{"role": "assistant", "content": said}, {"role": "user", "content": results or "Go on."}]
        self.histories[request.run].append(request.history + more)

    def cut(self):
        if request := self.take(self.dice.choice([self.streaming, self.waiting])):
            turns.end_without_reply(request.open_turn.turn, "Cut.", billed=self.dice.random() < 0.5)

    def take_processes_for_dead(self):
        """Their requests may wake later all the same."""
        Turn.objects.exclude(lease_until=None).update(lease_until=timezone.now() - timedelta(seconds=1))
        turns.write_off_lost_turns()

    def fall_quiet(self):
        Run.objects.live().update(lease_until=timezone.now() - timedelta(seconds=1))
        sessions.end_quiet_runs()

    def decide(self):
        if pause := self.take(list(Pause.objects.open().order_by("pk"))):
            again = pauses.retry if pause.kind == Pause.Kind.UNCERTAIN else pauses.approve
            self.dice.choice([again, again, pauses.approve, pauses.deny])(self.owner, pause, seen=pause.digest)

    def stop_or_resume(self):
        if run := self.take(list(Run.objects.order_by("pk"))):
            (runs.resume if run.gave_up else runs.stop)(self.owner, run)

    def resume(self):
        runs.resume_everything(self.owner)
        for run in Run.objects.order_by("pk"):
            if run.gave_up:
                runs.resume(self.owner, run)

    def stop_everything(self):
        runs.stop_everything(self.owner)

    def step(self):
        odds = {self.ask: 10, self.answer: 8, self.look_again: 6, self.decide: 5, self.cut: 2, self.resume: 4}
        odds |= dict.fromkeys([self.take_processes_for_dead, self.fall_quiet, self.stop_or_resume], 1)
        [move] = self.dice.choices([*odds, self.stop_everything], [*odds.values(), 0.5])
        with suppress(Refused):
            move()

    def check(self):
        entries = list(Entry.objects.exclude(kind="note"))
        for run in Run.objects.all():
            asked = [entry for entry in entries if entry.run_id == run.pk and entry.kind == "model"]
            made = [entry for entry in entries if entry.run_id == run.pk and entry.kind == "tool"]
            in_flight = [entry for entry in asked if entry.state == "started"]
            assert run.cost == sum(entry.cost for entry in asked)
            assert run.reserved_usd == sum(entry.reserved_usd for entry in in_flight)
            assert run.reserved_tokens == sum(entry.reserved.tokens for entry in in_flight)
            assert run.model_calls == sum(entry.state != "error" for entry in asked)
            assert run.tool_calls == sum(entry.starts > 0 for entry in made)
            assert all(entry.cost > 0 for entry in asked if entry.state in ("done", "unknown"))
            assert run.is_live or not run.pauses.open().exists()
        totals = {"usd": "cost", "tokens": F("input_tokens") + F("output_tokens"), "reserved_usd": "reserved_usd"}
        in_ledger = Spend.objects.aggregate(**{f"all_{name}": Sum(name, default=0) for name in totals})
        assert in_ledger == Run.objects.aggregate(**{f"all_{name}": Sum(of, default=0) for name, of in totals.items()})
        assert in_ledger["all_usd"] + in_ledger["all_reserved_usd"] <= CAP


@pytest.mark.postgresql
@pytest.mark.parametrize("seed", range(2))
def test_the_books_agree_and_each_refund_that_goes_out_had_a_decision_of_its_own(gateway, seed):
    gateway.define(approval=["refund"], usd_a_day=CAP / 10**9)
    gateway.engine.rule(rule={"kind": "forbid_tool", "tool": "rm"})
    world = Sessions(gateway, seed)
    for _ in range(200):
        world.step()
        world.check()
    world.take_processes_for_dead()
    world.check()

    assert not Run.objects.filter(reserved_tokens__gt=0).exists()
    allowed = Pause.objects.filter(outcome="retried") | Pause.objects.filter(kind="approval", outcome="approved")
    assert Counter() < world.refunds_sent <= Counter(pause.args["n"] for pause in allowed)
