"""The run of one `loopcourt exec`: opening it, and closing it when its command ends, here or over HTTP."""

from collections.abc import Iterator
from typing import Any, TypeVar

from pydantic import BaseModel, Field, ValidationError

from loops.engine import store
from loops.engine.models import Definition, Run
from loops.gateway import sessions
from loops.gateway.callers import HALTED, Caller, TokenHolder
from loops.gateway.protocols.base import Rejected
from loops.mail.links import absolute
from loops.tools.mcp.spec import McpSpec
from rulings.base import formats
from rulings.base.errors import Refused
from rulings.people.models import User

M = TypeVar("M", bound=BaseModel)


class Opening(BaseModel):
    loop: str = Field(max_length=200)


class Closing(BaseModel):
    run: int = Field(ge=1, lt=2**63)
    exit_code: int | None = Field(ge=-64, le=255)


def open_run(by: User, loop: Definition) -> dict[str, Any]:
    """Open a run. Return its key, and what else it takes to set a command's environment."""
    terms, defined = sessions.terms_of(loop), store.cached().models
    session, key = sessions.open_with_key(by, loop)
    return {
        "run": session.run_id,
        "url": absolute(session.run.get_absolute_url()),
        "key": key,
        "models": {name: defined[name].model for name in terms.models if name in defined},
        "tools": terms.tools,
        "secret_variables": secret_variables(),
    }


def close_run(run: int, exit_code: int | None) -> dict[str, Any]:
    """Close the run, and return how it ended."""
    ended = sessions.close(Run.objects.get(pk=run).sessions.get(), exit_code)
    return {
        "run": ended.pk,
        "state": ended.state,
        "reason": ended.reason or None,
        "detail": ended.detail or None,
        "model_calls": ended.model_calls,
        "refusals": ended.notable_refusals,
        "cost_usd": formats.exact_usd(ended.cost),
        "cost_incomplete": ended.cost_incomplete,
    }


def secret_variables() -> list[str]:
    """Return the name of each variable from which any definition takes a secret."""
    specs = [spec for kind in store.KINDS.values() for spec in store.all_of(kind)]
    named = {name for spec in specs for name in _variables_in(spec)}
    return sorted(named | {name for server in store.all_of(McpSpec) for name in server.secret_names})


def _variables_in(spec: BaseModel) -> Iterator[str]:
    for field, value in spec:
        for part in value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]:
            if isinstance(part, BaseModel):
                yield from _variables_in(part)
            elif part and field.endswith("_env"):
                yield part


def answer_opening(caller: Caller, body: bytes) -> dict[str, Any]:
    holder, asked = _token_holder(caller), _parse(Opening, body)
    if asked.loop != holder.loop.name:
        cause = f"That token is for the loop '{holder.loop}', not {asked.loop!r}."
        raise Rejected(cause, "Make one with `loopcourt tokens make NAME --loop LOOP`.", status=403)
    try:
        return open_run(holder.user, holder.loop)
    except Refused as refusal:
        raise Rejected(refusal.cause, refusal.fix, status=HALTED, code="stopped") from None


def answer_closing(caller: Caller, body: bytes) -> dict[str, Any]:
    holder, asked = _token_holder(caller), _parse(Closing, body)
    if not holder.open_to_it().filter(run=asked.run, token=holder.user.token).exclude(key_digest="").exists():
        raise Rejected(f"That token has no command running in run {asked.run}.", status=404, code="not_found")
    return close_run(asked.run, asked.exit_code)


def _token_holder(caller: Caller) -> TokenHolder:
    if isinstance(caller, TokenHolder) and caller.session is None:
        return caller
    raise Rejected("The key of one run cannot open or close a run.", "Use a gateway token.", status=403)


def _parse(form: type[M], body: bytes) -> M:
    try:
        return form.model_validate_json(body, strict=True)
    except ValidationError:
        raise Rejected("The body cannot be read.", f"Send JSON with: {', '.join(form.model_fields)}.") from None
