"""What landing a change needs of the service that hosts a repository. A repository may have none."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from loops.repos.models import Item
from loops.repos.spec import RepoSpec
from loops.tools import Call
from rulings.extensions import Registry


class Pull(NamedTuple):
    number: int
    link: str


class Forge(Protocol):
    """Each method raises `ToolError` when the service refuses."""

    def is_open(self, item: Item) -> bool:
        """Asked of the service itself, just now."""

    def open_pull(self, head: str, base: str, title: str, body: str) -> Pull:
        """From the branch `head`, which is already pushed, into `base`. If one is open, give that one."""

    def merge_pull(self, number: int, head: str) -> str:
        """Only if its head is this very commit. Gives the commit that landed, also if it was merged before.

        Raises `TryLater` while checks that the service requires have yet to end.
        """

    def close_pull(self, number: int, why: str) -> None: ...

    def comment(self, item: Item, text: str) -> None: ...


FORGES: Registry[Callable[[RepoSpec, Call], Forge | None]] = Registry("forge")
"""The functions that each give the `Forge` of a repository that is on their service."""


def of(repo: RepoSpec, call: Call) -> Forge | None:
    return next(filter(None, (find(repo, call) for find in FORGES.values())), None)
