"""Setting a repository up: connecting it, and adding the ready-made loops that look after it."""

import shutil
from typing import Any

from django.db import transaction

from loops.code.repos.git import GitError, Mirror
from loops.code.repos.spec import RepoSpec
from loops.engine import applying, store
from loops.packs import installing
from rulings.base.database import advisory_lock
from rulings.base.errors import Refused
from rulings.people.access import require
from rulings.people.models import Role, User

TRIAGE_LOOP = "daily-triage"
LOOPS = [TRIAGE_LOOP, "pr-babysitter", "ci-sweeper", "until-green"]
CALLED = ["repair", "sweep-failure"]
CONNECT_SECONDS = 20


def connect(by: User, repo: RepoSpec, fields: dict[str, Any]) -> str:
    """Try a repository's address, save `fields` as its definition, and return the branch where changes will land."""
    require(by, Role.OWNER, "connect a repository")
    if store.defined("repo").filter(name=repo.name).exists():
        raise Refused(f"There is already a repository called '{repo.name}'.", "Choose another name.")
    mirror = Mirror(repo, CONNECT_SECONDS)
    try:
        branch = repo.branch or mirror.default_branch()
        if not mirror.remote("ls-remote", "--", repo.git, f"refs/heads/{branch}"):
            raise Refused(f"That repository has no branch '{branch}'.", "Leave it empty for the default branch.")
    except GitError as error:
        raise Refused(f"Could not read {repo.git}. {error}") from None
    finally:
        shutil.rmtree(mirror.folder, ignore_errors=True)  # Along with what a removed repository of this name left.
    applying.put(by, "repo", repo.name, fields)
    return branch


def missing_loops() -> list[str]:
    present = set(store.defined("loop").filter(name__in=[*CALLED, *LOOPS]).values_list("name", flat=True))
    return [name for name in [*CALLED, *LOOPS] if name not in present]


@transaction.atomic
def add_loops(by: User, repo_name: str) -> None:
    """Add those of the loops that are missing. They cover every repository, and start at L1."""
    require(by, Role.OWNER, "add loops")
    advisory_lock("definitions")
    store.get("repo", repo_name)
    if not installing.has_a_model():
        raise Refused("These loops need a model called 'default'.", "Add one in Settings.")
    installing.install(by, missing_loops())
