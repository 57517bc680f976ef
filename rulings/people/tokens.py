"""Tokens for the API, the MCP server and the gateway. Making one returns its text, which is never stored."""

import secrets
from collections.abc import Iterable
from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from rulings.base.errors import NotAllowed, Refused, suggest
from rulings.base.prepared import prepared
from rulings.base.text import sha256_of
from rulings.people.access import log, require, require_person
from rulings.people.models import HUMAN_SCOPES, Role, Scope, Token, User

PREFIX = "lct_"
LONGEST_NAME = 60
MOST_DAYS = 3650
MOST_LIVE = 50
USE_NOTED_EVERY = timedelta(minutes=1)
LEAST_ROLES = {Scope.READ: Role.VIEWER, Scope.DECIDE: Role.TEAMMATE, Scope.ADMIN: Role.OWNER}


def scopes_for(user: User) -> list[Scope]:
    return [scope for scope in Scope if user.has_role(LEAST_ROLES.get(scope, Role.OPERATOR))]


@transaction.atomic
def make(
    by: User, name: str, scopes: Iterable[str], *, is_machine: bool = True, days: int | None = None, loop: str = ""
) -> tuple[Token, str]:
    """Make a token of `by`'s own, and return it with its text. Without `days` it lasts until it is revoked.

    With a `loop`, which the caller has checked, it is good for that loop's gateway and for nothing else.
    """
    require_person(by, Role.VIEWER, "make a token")
    if by.pk is None:
        raise Refused("A token belongs to a person.", "Add one: `loopcourt users add NAME --role owner`.")
    name, wanted = name.strip(), sorted(set(map(str, scopes)))
    if not 0 < len(name) <= LONGEST_NAME or not name.isprintable():
        raise Refused(f"A token needs a name of 1 to {LONGEST_NAME} printable characters.", "Say what will use it.")
    if loop:
        require(by, Role.OPERATOR, "make a gateway token")
    if loop and (wanted or not is_machine):
        raise Refused("A gateway token is a machine's, and has no scopes.", "Make another token for the API.")
    if not (wanted or loop):
        raise Refused("A token without a scope could do nothing.", "Choose at least one.")
    for scope in wanted:
        if scope not in Scope.values:
            raise Refused(f"There is no scope '{scope}'.", suggest(scope, Scope.values))
        require(by, LEAST_ROLES.get(Scope(scope), Role.OPERATOR), f"give a token the {scope} scope")
        if is_machine and scope in HUMAN_SCOPES:
            raise Refused(
                f"A machine's token cannot have the {scope} scope.", "Leave it out, or make a personal token."
            )
    if days is not None and not 1 <= days <= MOST_DAYS:
        raise Refused(f"A token cannot last {days} days.", f"Give 1 to {MOST_DAYS}, or no limit.")
    if by.tokens.filter(revoked_at=None).count() >= MOST_LIVE:
        raise Refused(f"{by.username} has {MOST_LIVE} tokens, which is the most.", "Revoke one first.")
    text = PREFIX + secrets.token_urlsafe(32)
    token = by.tokens.create(
        name=name,
        digest=sha256_of(text),
        start=text[:10],
        scopes=wanted,
        loop=loop,
        is_machine=is_machine,
        expires_at=timezone.now() + timedelta(days) if days else None,
    )
    log(by, f"made the token '{name}' for {token.good_for}", f"token:{token.pk}")
    return token, text


def visible_to(user: User) -> QuerySet[Token]:
    return (Token.objects.all() if user.is_owner else user.tokens.all()).select_related("user")


@transaction.atomic
def revoke(by: User, token: Token) -> None:
    if token.user_id != by.pk:
        require(by, Role.OWNER, "revoke someone else's token")
    if Token.objects.filter(pk=token.pk, revoked_at=None).update(revoked_at=timezone.now()):
        log(by, f"revoked {token.user.username}'s token '{token.name}'", f"token:{token.pk}")
    token.refresh_from_db()


def authenticate(text: str) -> Token | None:
    """Return the token if it works now. Its user is read afresh, so a change of role applies at once."""
    token = next(iter(_with_digest(sha256_of(text))), None)
    if token is None or token.state != "live":
        return None
    now = timezone.now()
    if token.used_at is None or now - token.used_at > USE_NOTED_EVERY:
        Token.objects.filter(pk=token.pk).update(used_at=now)
    return token


@prepared
def _with_digest(digest: str) -> QuerySet[Token]:
    return Token.objects.select_related("user").filter(digest=digest, user__is_active=True).order_by()


def require_scope(token: Token, scope: str) -> None:
    if token.allows(scope):
        return
    if token.is_machine and scope in HUMAN_SCOPES:
        raise NotAllowed(f"'{token}' is a machine's token, and this takes a person.", "Ask one to do it.")
    raise NotAllowed(f"The token '{token}' lacks the {scope} scope.", "Make one that has it, at /tokens/.")
