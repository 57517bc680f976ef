"""Connecting a repository from a form. Unlike `apply`, this tries its address first."""

import shutil
from typing import Any

from loops.engine.definitions import applying, store
from loops.repos.git import GitError, Mirror
from loops.repos.spec import RepoSpec
from rulings.errors import Refused
from rulings.people.access import require
from rulings.people.models import Role, User

PATIENCE = 20  # Seconds.


def connect(by: User, repo: RepoSpec, fields: dict[str, Any]) -> str:
    """`fields` are those of `repo`, as they are to be written. Gives the branch where changes will land."""
    require(by, Role.OWNER, "connect a repository")
    if store.defined("repo").filter(name=repo.name).exists():
        raise Refused(f"There is already a repository called '{repo.name}'.", "Choose another name.")
    branch = _reached(Mirror(repo, PATIENCE))
    applying.put(by, "repo", repo.name, fields)
    return branch


def _reached(mirror: Mirror) -> str:
    try:
        branch = mirror.repo.branch or mirror.default_branch()
        if not mirror.remote("ls-remote", "--", mirror.repo.git, f"refs/heads/{branch}"):
            raise Refused(f"That repository has no branch '{branch}'.", "Leave it empty for the default branch.")
    except GitError as error:
        raise Refused(f"Could not read {mirror.repo.git}. {error}") from None
    finally:
        shutil.rmtree(mirror.folder, ignore_errors=True)  # Along with what a removed repository of this name left.
    return branch
