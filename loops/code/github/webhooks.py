"""A repository's signed webhook, which keeps its items fresh between syncs."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Any
from urllib.parse import unquote_plus

from django.conf import settings
from django.db import transaction
from django.utils import timezone
from pydantic import BaseModel, ValidationError

from loops.code.github import syncing
from loops.code.github.models import Contact, Delivery
from loops.code.github.payloads import CheckRun, Issue, Pull, Repository, WorkflowRun
from loops.code.repos.spec import RepoSpec
from loops.engine import store, values
from loops.engine.models import Definition
from loops.schedules import webhooks
from loops.schedules.webhooks import NotJSON, TooMany, random_secret
from rulings.base.database import advisory_lock
from rulings.base.errors import Refused
from rulings.base.specs import in_one_line
from rulings.people.access import log, require
from rulings.people.models import Role, User
from rulings.workspace import secrets

MOST_A_MINUTE = 1000
REMEMBERED = timedelta(days=30)  # A replay after that is old news, and loses to what is newer.


class Event(BaseModel):
    """A delivery's body. What it is about is read from here, since the header that names the event is not signed."""

    action: str = ""
    repository: Repository | None = None
    issue: Issue | None = None
    pull_request: Pull | None = None
    check_run: CheckRun | None = None
    workflow_run: WorkflowRun | None = None
    comment: dict[str, Any] | None = None


def receive(name: str, headers: Mapping[str, str], body: bytes) -> bool:
    """Verify and store a delivery, and return whether it is the first of this body."""
    # With no secret, check against one that nobody has: the answer is that to a wrong signature.
    delivery = webhooks.verify(_secret(name) or random_secret(), headers, body, timezone.now())
    repo = store.named(RepoSpec, name)
    assert repo.github
    secrets.learn([repo.github.token_env])
    event = _parse(body)
    if event.repository and event.repository.full_name.lower() != repo.github.repository.lower():
        raise Refused(f"This is about {event.repository.full_name}, and '{name}' is {repo.github.repository}.")
    with transaction.atomic():
        advisory_lock(f"github:{name}")
        taken, now = Delivery.objects.filter(repo=name), timezone.now()
        if taken.filter(name=delivery).exists():
            return False
        if taken.filter(at__gt=now - timedelta(minutes=1)).count() >= MOST_A_MINUTE:
            raise TooMany(f"A repository takes {MOST_A_MINUTE:,} deliveries a minute.", "The next sync will catch up.")
        taken.filter(at__lt=now - REMEMBERED).delete()
        Delivery.objects.create(repo=name, name=delivery)
        Contact.objects.update_or_create(repo=name, defaults={"delivered_at": now})
        _store(repo, event)
    return True


def address(name: str) -> str:
    """Return the webhook's address, which is only a path if LOOPCOURT_URL is not set."""
    return f"{settings.LOOPCOURT_URL}/hooks/repos/{name}/"


def has_secret(name: str) -> bool:
    return _secret(name) is not None


@transaction.atomic
def new_secret(by: User, name: str) -> str:
    """Replace the webhook's secret at once, and return the new one. Nothing shows it again."""
    require(by, Role.OWNER, "make a webhook's secret")
    if not store.named(RepoSpec, name).github:
        raise Refused(f"The repository '{name}' is not on GitHub.", "Add 'github' to its definition first.")
    secrets.store(f"repo:{name}", secret := random_secret())
    log(by, f"made a new webhook secret for the repository {name}", f"repo:{name}")
    return secret


def forget_removed(definition: Definition, **signal: Any) -> None:
    if definition.kind == "repo" and definition.current is None:
        secrets.forget(f"repo:{definition.name}")
        Contact.objects.filter(repo=definition.name).delete()


def _store(repo: RepoSpec, event: Event) -> None:
    if event.repository is None:  # An organization's ping.
        return
    if event.pull_request:
        syncing.store_issue(repo.name, event.pull_request, pushed=True)
    elif (issue := event.issue) and issue.pull_request is None:
        if event.action in ("deleted", "transferred") and event.comment is None:
            issue.state = "closed"
        syncing.store_issue(repo.name, issue, pushed=True)
    elif event.check_run:
        syncing.store_checks(repo.name, event.check_run.head_sha, [event.check_run], whole=False)
    elif event.workflow_run:
        syncing.store_run(repo.name, event.workflow_run, repo.branch or event.repository.default_branch)


def _parse(body: bytes) -> Event:
    store.learn_secrets()
    try:
        text = body.decode()
        # GitHub's form for a new webhook starts on this content type, and not on JSON.
        return Event.model_validate(values.parse(unquote_plus(text[8:]) if text.startswith("payload=") else text))
    except ValidationError as error:
        raise Refused(f"This is not an event as GitHub sends them. {in_one_line(error)[:500]}") from None
    except ValueError as error:
        raise NotJSON(f"The body must be JSON in UTF-8. {error}") from None


def _secret(name: str) -> str | None:
    with suppress(Refused):
        if store.named(RepoSpec, name).github:
            return secrets.read(f"repo:{name}")
    return None
