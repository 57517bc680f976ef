"""Working copies. A folder exists only while a worker needs it, and is rebuilt from its patch after any wait."""

import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace

from loops.code.repos.git import Checkout, Mirror
from loops.code.repos.spec import RepoSpec
from loops.sandbox import bubblewrap
from loops.sandbox.tools import Workplace, seen_out
from loops.tools import Call, ToolError
from loops.tools.base import NothingHappened, OutcomeUnknown

_in_use: dict[tuple[int, str], "WorkingCopy"] = {}


class WorkingCopy(ExitStack):
    """The base with a patch on it. `keep` is given the new patch after each change."""

    def __init__(
        self, repo: RepoSpec, branch: str, base: str, patch: bytes, keep: Callable[[bytes], None] | None = None
    ) -> None:
        super().__init__()
        self.repo, self.branch, self.base, self.patch, self._keep = repo, branch, base, patch, keep
        self.mirror = Mirror(repo)
        self._checkout: Checkout | None = None
        self._is_set_up = False
        self._one_at_a_time = threading.RLock()

    @property
    def checkout(self) -> Checkout:
        """Only inside `using`."""
        assert self._checkout
        return self._checkout

    @contextmanager
    def using(
        self, call: Call, *, to_run: bool = False, to_change: bool = False, secrets: Collection[str] = ()
    ) -> Iterator[Workplace]:
        """If the block raises, what it changed is thrown away. Only `to_run` needs the setup, which is a command."""
        with self._one_at_a_time:
            if call.abandoned.is_set():  # Nobody is left to clear away a folder made now.
                raise NothingHappened
            spoilt = True
            try:
                checkout = self._made(call, set_up=to_run and bool(self.repo.setup))
                spoilt = to_run  # A file tool that refuses has changed nothing.
                yield Workplace(checkout.folder, self.repo.sandbox.access)
                spoilt = True
                if to_change:
                    self._take_changes(checkout, secrets)
                spoilt = False
            finally:
                if spoilt:
                    self.close()

    def __exit__(self, *error: object) -> None:
        with self._one_at_a_time:  # A tool that the walk has stopped waiting for may still be ending its command.
            self._checkout, self._is_set_up = None, False
            super().__exit__(None, None, None)

    def _take_changes(self, checkout: Checkout, secrets: Collection[str]) -> None:
        if self._keep and (patch := self.mirror.patch(self.base, checkout.snapshot())) != self.patch:
            if any(secret.encode() in patch for secret in secrets):
                raise ToolError("The worker wrote its key into a file, so its changes were thrown away.")
            self._keep(patch)
            self.patch = patch

    def _made(self, call: Call, *, set_up: bool) -> Checkout:
        if self._checkout and (self._is_set_up or not set_up):
            return self._checkout
        self.close()
        self.mirror.need(self.branch, self.base)
        checkout = Checkout(self.mirror, self.enter_context(bubblewrap.disposable()))
        checkout.begin(self.base)
        if set_up:  # On the base alone, so that no change gets the network or can poison the cache.
            self._set_up(checkout, call)
            checkout.ignore_what_is_new()
        checkout.switch_to(self.mirror.tree_of(self.base, self.patch))
        self._checkout, self._is_set_up = checkout, set_up
        return checkout

    def _set_up(self, checkout: Checkout, call: Call) -> None:
        (cache := self.mirror.folder / "cache").mkdir(exist_ok=True)
        place = Workplace(checkout.folder, replace(self.repo.sandbox.access, network=True, cache=cache))
        try:
            ran = seen_out(self.repo.setup or "", place, self.repo.seconds, call)
        except OutcomeUnknown:
            raise NothingHappened from None  # A setup runs again for every copy anyway.
        if ran.exit_code:
            raise ToolError(f"The setup of {self.repo.name} exited with {ran.exit_code}. {ran.output[-2000:]}")


@contextmanager
def offered(copy: WorkingCopy, run: int, path: str) -> Iterator[None]:
    """To the tools that the run calls beneath that path."""
    _in_use[run, f"{path}/"] = copy
    try:
        with copy:
            yield
    finally:
        if _in_use.get((run, f"{path}/")) is copy:
            del _in_use[run, f"{path}/"]


def around(call: Call) -> WorkingCopy | None:
    ours = {
        path: copy for (run, path), copy in list(_in_use.items()) if run == call.run_id and call.path.startswith(path)
    }
    return ours[max(ours, key=len)] if ours else None


def needed(call: Call) -> WorkingCopy:
    if copy := around(call):
        return copy
    raise ToolError("There is no working copy here. Use this tool inside a `working_copy` step.")


def workplace(call: Call) -> AbstractContextManager[Workplace] | None:
    return copy.using(call, to_run=True, to_change=True) if (copy := around(call)) else None
