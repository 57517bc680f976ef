"""Who is calling the gateway: which terms and models they get, and which run a request of theirs belongs to."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from django.db.models import QuerySet
from django.utils import timezone

from loops.engine import case_law, runs, store, transitions
from loops.engine.calls import address_of
from loops.engine.exceptions import Blocked, Halt
from loops.engine.gateway_terms import GatewayTerms
from loops.engine.models import Definition, Reason, Run, StopSwitch
from loops.gateway import conversation, sessions
from loops.gateway.models import Session, Turn
from loops.gateway.protocols.base import Protocol, Rejected
from loops.gateway.requests import Incoming
from loops.mail.links import absolute
from loops.providers import prices
from loops.providers.spec import ModelSpec
from rulings.base.errors import Refused
from rulings.base.prepared import prepared
from rulings.base.text import sha256_of
from rulings.law import book
from rulings.law.rules import Attempt
from rulings.people import tokens
from rulings.people.models import User

RUN_HEADER = "loopcourt-run"
MONEY = {Reason.BUDGET, Reason.COST_CAP, Reason.TOKEN_CAP, Reason.STEP_CAP}
"""The halts that answer 402. A ruling that halts a run does too, if it caps spending."""
HALTED = 409
"""The status for any other halt. At a 403, Claude Code would try other models and report only the last refusal."""


class Caller(ABC):
    """The holder of a key. The methods that take a run are called under its lock."""

    terms: GatewayTerms

    @property
    @abstractmethod
    def lineage(self) -> tuple[str, ...]:
        """The name of its loop, after those of the loops that called it."""

    @abstractmethod
    def models(self) -> list[ModelSpec]:
        """Return the models that it is offered."""

    def model_named(self, name: str, protocol: Protocol) -> ModelSpec:
        """Return the model that a request names, by its definition's name or its provider's, with or without a date."""
        offered, undated = self.models(), prices.without_release(name)
        named = [model for model in offered if name == model.name]
        named += [model for model in offered if name == model.model_name]
        named += [model for model in offered if undated == prices.without_release(model.model_name)]
        if model := next((each for each in named if each.provider == protocol.provider), None):
            protocol.check_model(model)
            return model
        if named:
            cause = (
                f"The model '{named[0].name}' does not speak /v1{protocol.path}, and the gateway does not translate."
            )
            raise Rejected(cause, f"Ask for an '{protocol.provider}:' model.", code="model_not_found")
        usable = [f"{model.name} ({model.model_name})" for model in offered if model.provider == protocol.provider]
        choice = f"Ask for one of: {', '.join(usable)}." if usable else f"None of its models speaks /v1{protocol.path}."
        fix = f"{choice} An owner can list more under `gateway.models`."
        raise Rejected(f"This loop has no model {name[:200]!r}.", fix, code="model_not_found")

    def require_reachable(self, model: ModelSpec) -> None:
        """Refuse to send the provider anything, even outside a run, during a stop or against a ruling on its host."""
        attempt = Attempt(timezone.now(), self.lineage, (), address=address_of(model))
        if obstacle := StopSwitch.objects.first() or case_law.against_host(attempt):
            raise Rejected(str(obstacle), status=HALTED, code="stopped")

    @abstractmethod
    def session_for(self, incoming: Incoming) -> Session:
        """Find the request's session, or open one."""

    @abstractmethod
    def enter(self, run: Run) -> Rejected | None:
        """Make the run ready for a call, or return why it takes none."""

    @abstractmethod
    def halt(self, run: Run, why: Halt) -> None:
        """Take note that admission has halted the run."""

    @abstractmethod
    def wait(self, run: Run, why: Blocked) -> None:
        """Take note that a request must wait."""

    def request_ended(self, refusal: Rejected | None) -> None:  # noqa: B027
        """Take note that a request has had its reply, or this refusal. It is called on the event loop."""

    def renewed(self) -> "Caller":
        """Return the caller as it stands after a wait, or raise `Rejected` if its key no longer works."""
        return self


@dataclass(frozen=True, repr=False)
class TokenHolder(Caller):
    """An agent with a gateway token, or with the key that `exec` made for one run."""

    key: str
    user: User
    loop: Definition
    terms: GatewayTerms
    session: Session | None = None

    @property
    def lineage(self) -> tuple[str, ...]:
        return (self.loop.name,)

    def models(self) -> list[ModelSpec]:
        defined = store.cached().models
        return [defined[name] for name in self.terms.models if name in defined]

    def session_for(self, incoming: Incoming) -> Session:
        name = incoming.headers.get(RUN_HEADER) or incoming.request.session
        if self.session or name:
            return self.session_named(name)
        ours, threads = (self.loop.pk, self.user.pk), conversation.thread_digests(incoming.request.messages)
        turns = _last_continued(*ours, threads) or _last_abandoned(*ours, incoming.digest)
        return turns[0].session if turns else self.session_named("")

    def session_named(self, name: str) -> Session:
        """Return the session of the key, or else the one with this name, or else a new one."""
        if self.session:
            return self.session
        if name and (named := _session_of_run(self.loop.pk, self.user.pk, sessions.run_key(self.user, name))):
            return named[0]
        try:
            return sessions.open_session(self.user, self.loop, name)
        except Refused as refusal:
            raise Rejected(refusal.cause, refusal.fix, status=HALTED, code="stopped") from None

    def open_to_it(self) -> QuerySet[Session]:
        return Session.objects.filter(run__loop=self.loop, user=self.user)

    def enter(self, run: Run) -> Rejected | None:
        run.loop = self.loop
        try:
            if sessions.has_fallen_quiet(run):
                runs.require_startable(self.loop)
        except Refused as refusal:
            return Rejected(refusal.cause, refusal.fix, status=HALTED, code="stopped")
        sessions.take_up(run)
        if not run.is_live:
            return refusal_for(run)
        sessions.note_request(run, self.terms)
        return None

    def halt(self, run: Run, why: Halt) -> None:
        transitions.halt(run, why)  # Its other streams are paid for, so they go on and settle by themselves.

    def wait(self, run: Run, why: Blocked) -> None:
        sessions.wait(run, why, self.terms)

    def renewed(self) -> "TokenHolder":
        return authenticate(self.key)


@prepared
def _session_of_run(loop: int, user: int, key: str) -> QuerySet[Session]:
    named = Session.objects.filter(run__loop=loop, user=user, run__key=key)
    return named.exclude(run__key="").select_related("run")  # The index of keys leaves out the empty one.


@prepared
def _session_of_key(digest: str) -> QuerySet[Session]:
    return Session.objects.filter(key_digest=digest).exclude(key_digest="").select_related("run", "user", "token")


@prepared
def _last_continued(loop: int, user: int, threads: list[str]) -> QuerySet[Turn]:
    return _latest_turns(loop, user).filter(thread_digest__in=threads)[:1]


@prepared
def _last_abandoned(loop: int, user: int, request: str) -> QuerySet[Turn]:
    return _latest_turns(loop, user).filter(held__gt="", request_digest=request, lease_until=None, reply_digest="")[:1]


def _latest_turns(loop: int, user: int) -> QuerySet[Turn]:
    turns = Turn.objects.filter(session__run__loop=loop, session__user=user)
    return turns.select_related("session__run").order_by("-pk")


def authenticate(key: str) -> TokenHolder:
    """Return the holder of a gateway token or of a run's key, or raise `Rejected`."""
    user, loop, session = _holder_of_run_key(key) if key.startswith(sessions.RUN_KEY_PREFIX) else _holder_of_token(key)
    if not user.is_operator:
        raise Rejected(f"{user.username} may no longer start runs.", "Use an operator's token.", status=403)
    try:
        definition = store.get("loop", loop)
        return TokenHolder(key, user, definition, sessions.terms_of(definition), session)
    except Refused as refusal:
        raise Rejected(refusal.cause, refusal.fix, status=403) from None


def _holder_of_token(key: str) -> tuple[User, str, None]:
    token = tokens.authenticate(key)
    if token and token.loop:
        return token.actor, token.loop, None
    raise _unknown("That token is for the API." if token else "That token is unknown, expired or revoked.", key)


def _holder_of_run_key(key: str) -> tuple[User, str, Session]:
    session = next(iter(_session_of_key(sha256_of(key))), None)
    if session and session.user and session.user.is_active and (not session.token or session.token.state == "live"):
        return session.user, session.run.lineage, session
    raise _unknown("That key's command has ended, or its token was revoked.", key)


def _unknown(cause: str, key: str) -> Rejected:
    fix = "Make a gateway token with `loopcourt tokens make NAME --loop LOOP`, and use it as the API key."
    return Rejected(cause if key else "The request has no token.", fix, status=401, code="invalid_api_key")


def refusal_for(run: Run, halt: Halt | None = None) -> Rejected:
    """Return the answer to a request in a run that has ended, or that this halts."""
    reason, cause, why = (halt.reason, halt.cause, str(halt)) if halt else (run.reason, run.cause, run.detail)
    fix = f"An operator can resume it at {absolute(run.get_absolute_url())}."
    status = 402 if reason in MONEY or _is_a_spend_cap(cause) else HALTED
    return Rejected(f"Loopcourt ended run {run.pk}. {why}", fix, status=status, code=reason or "run_ended")


def _is_a_spend_cap(cause: str) -> bool:
    kind, _, number = cause.partition(":")
    ruling = book.current().get(int(number)) if kind == "ruling" else None
    return ruling is not None and isinstance(ruling.enforced_rule, case_law.SpendCap)
