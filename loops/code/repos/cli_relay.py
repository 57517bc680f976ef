"""The gateway's relay for one call of a coding CLI, served by the worker and journalled in the worker's own run."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from socket import socket

from django.utils import timezone
from pydantic import ValidationError

from loops.code.repos.spec import LONGEST_WAIT, URL_VARIABLE, WorkerFailure, WorkerSpec
from loops.engine import store, transitions
from loops.engine.exceptions import Blocked, Exit, Halt
from loops.engine.gateway_terms import GatewayTerms
from loops.engine.models import Pause, Reason, Run, State, WaitsFor
from loops.gateway import clients, hosting, sessions
from loops.gateway.app import Gateway
from loops.gateway.callers import HALTED, Caller, refusal_for
from loops.gateway.models import Session
from loops.gateway.protocols.base import Protocol, Rejected
from loops.gateway.relay import JUDGE_AGAIN_EVERY
from loops.gateway.requests import Incoming
from loops.gateway.upstream import ProviderFailed
from loops.providers.spec import ModelSpec
from loops.sandbox.services import Service
from loops.tools.base import Call, TryLater
from rulings.base.formats import duration

PORT = 48400  # On the sandbox's own loopback, where a repository's tests are unlikely to want it.


class CliRelay(Caller):
    """The holder of a key that is good for one call, while its worker holds the run.

    Only that worker may move the run. So this notes what the relay met, and `obstacle` hands it to the walk.
    """

    terms = GatewayTerms.model_construct()

    def __init__(self, worker: WorkerSpec, call: Call) -> None:
        self.worker, self.call = worker, call
        self.key = sessions.RUN_KEY_PREFIX + secrets.token_urlsafe(32)
        self.session, _ = Session.objects.select_related("run").get_or_create(run_id=call.run_id, step=call.path)
        self.session.turns.update(held="")  # This CLI starts afresh, so it gets no reply that was kept for the last.
        self._loops, self._turns_before = self.session.run.loops, self.session.turn_count
        self.has_had_a_reply = False
        self._way_out: Halt | Blocked | None = None
        self._refusal: Rejected | None = None
        self._held: Blocked | None = None
        self._undecided: Pause | None = None
        self._waited = 0.0
        self._waiting_since: float | None = None

    # What the sandbox needs.

    def service(self) -> Service:
        return Service(PORT, self._serving, self._variables, self._extra_seconds, lambda: self._way_out is not None)

    @contextmanager
    def _serving(self, listener: socket) -> Iterator[None]:
        with hosting.serving(Gateway(self._authenticate), listener):
            yield
        with sessions.locked(self.session) as journal:
            if self._is_ours(run := journal.lease.run):
                self._undecided = run.pauses.open().filter(entry__in=run.entries.under(self.call.path)).first()
                sessions.give_up_on_calls(run, self.call.path)

    def _variables(self, address: str) -> dict[str, str]:
        to = clients.Connection(f"{address}/gateway", self.key)
        return clients.variables_for_any(to) | {URL_VARIABLE: to.url, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}

    def _extra_seconds(self) -> float:
        """Return how long the CLI has been kept waiting. A wait that is not looked at again has been given up."""
        since = self._waiting_since
        return self._waited + (0 if since is None else min(time.monotonic() - since, 2 * JUDGE_AGAIN_EVERY))

    # What the gateway needs.

    def _authenticate(self, key: str) -> Caller:
        if not secrets.compare_digest(key.encode(), self.key.encode()):
            fix = "Use the one in ANTHROPIC_API_KEY or OPENAI_API_KEY."
            raise Rejected("That is not this worker's key.", fix, status=401, code="invalid_api_key")
        return self

    @property
    def lineage(self) -> tuple[str, ...]:
        return self._loops

    def models(self) -> list[ModelSpec]:
        return [] if self.worker.preset else list(store.cached().models.values())

    def model_named(self, name: str, protocol: Protocol) -> ModelSpec:
        """Return the definition that a command names. Any other name is taken for the provider's own."""
        if any(name in (each.name, each.model_name) and each.provider == protocol.provider for each in self.models()):
            return super().model_named(name, protocol)
        worker = self.worker
        if worker.provider not in (None, protocol.provider):  # Or its key would go to the other provider.
            raise Rejected(f"This worker has only '{worker.provider}:' models.", code="model_not_found")
        given = {"base_url": worker.base_url, "api_key_env": worker.key_name, "price": worker.price}
        try:
            model = ModelSpec.model_validate({"name": "worker", "model": f"{protocol.provider}:{name}", **given})
        except ValidationError:
            raise Rejected(f"{name[:200]!r} is not the name of a model.", code="model_not_found") from None
        protocol.check_model(model)
        return model.model_copy(update={"name": name})

    def require_reachable(self, model: ModelSpec) -> None:
        if not self._is_ours(Run.objects.only("epoch", "state").get(pk=self.call.run_id)):
            raise _taken_back()
        super().require_reachable(model)

    def session_for(self, incoming: Incoming) -> Session:
        return self.session

    def enter(self, run: Run) -> Rejected | None:
        if not self._is_ours(run):
            return _taken_back()
        if self._waiting_since is not None and run.claimed_at:  # A wait is not work, so the run's clock skips it too.
            waited = self._extra_seconds() - self._waited
            self._waited += waited  # First, or the sandbox's clock could look in between and miss it.
            self._waiting_since = None
            transitions.change(run, claimed_at=run.claimed_at + timedelta(seconds=waited))
        return refusal_for(run, self._way_out) if isinstance(self._way_out, Halt) else None

    def halt(self, run: Run, why: Halt) -> None:
        if why.reason == Reason.UNPRICED_MODEL:
            fix = "Give the repository's worker a `price`, such as {input: 0.40, output: 1.60}, or another `model`."
            why = Halt(why.reason, f"No price is known for {why.cause.partition(':')[2]}. {fix}", cause=why.cause)
        self._way_out = self._way_out or why

    def wait(self, run: Run, why: Blocked) -> None:
        """Stop the CLI's clock. If the wait is too long to hold a thread for, end the CLI."""
        self._waiting_since, patience = time.monotonic(), timedelta(seconds=LONGEST_WAIT - self._waited)
        if why.on != WaitsFor.PERSON:
            self._held = why
            if why.until and why.until > timezone.now() + patience:
                self._way_out = self._way_out or why
        elif patience <= timedelta():
            self.halt(run, Halt(Reason.UNANSWERED, f"The worker has waited {duration(LONGEST_WAIT)}. {why}"))

    def request_ended(self, refusal: Rejected | None) -> None:
        self._refusal = refusal
        self.has_had_a_reply |= refusal is None

    def _is_ours(self, run: Run) -> bool:
        return (run.epoch, run.state) == (self.call.epoch, State.RUNNING)

    # What the tool needs once the CLI has ended.

    def was_used(self) -> bool:
        return Session.objects.filter(pk=self.session.pk, turn_count__gt=self._turns_before).exists()

    def obstacle(self, exit_code: int) -> Exit | TryLater | None:
        """Return what kept the CLI from its task, if that was not the task itself."""
        refusal = self._refusal
        if self._way_out or (self.has_had_a_reply and not exit_code):
            return self._way_out
        if self._undecided:
            return Halt(Reason.UNANSWERED, f"The worker ended before anybody decided on {self._undecided.tool}.")
        if not refusal:
            return None
        if refusal.code == "held":
            return self._held
        if refusal.code == Reason.STOPPED:  # The walk finds the stop as it gives its lease back.
            return Blocked(WaitsFor.TIME, "It was interrupted.", timezone.now())
        if _is_an_outage(refusal):
            return TryLater(refusal.cause)
        if isinstance(refusal, ProviderFailed) and (key := self.worker.key_name):
            return WorkerFailure(f"The worker could not go on. {refusal.cause} Check its key {key}, and its `model`.")
        return WorkerFailure(f"The worker could not go on. {refusal}")


def _is_an_outage(refusal: Rejected) -> bool:
    if isinstance(refusal, ProviderFailed) and (said := refusal.answer):
        out_of_credit = b"insufficient_quota" in said.body  # OpenAI says so with a 429.
        return (said.status in (408, 409, 429) or said.status >= 500) and not out_of_credit
    return refusal.retry_after is not None


def _taken_back() -> Rejected:
    return Rejected("The run has been taken from this worker.", status=HALTED, code=Reason.STOPPED)
