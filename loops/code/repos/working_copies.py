"""Working copies. A folder exists only while a worker needs it, and is rebuilt from its patch after any wait."""

import os
import re
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from loops.code.repos.git import NO_CONFIG, SUBMODULE, Mirror
from loops.code.repos.spec import RepoSpec
from loops.sandbox import folders
from loops.sandbox.tools import Workplace, run_for_call
from loops.tools import Call, ToolError
from loops.tools.base import NothingHappened, OutcomeUnknown

_in_use: dict[tuple[int, str], "WorkingCopy"] = {}


class Checkout:
    """A tree's files in a folder, with their index beside it and so out of any command's reach."""

    def __init__(self, mirror: Mirror, parent: Path) -> None:
        self.mirror, self.folder = mirror, parent / "copy"
        self._ignored = parent / "ignored"
        self._env = {**NO_CONFIG, "GIT_INDEX_FILE": str(parent / "index"), "GIT_WORK_TREE": str(self.folder)}
        self._env |= {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "core.excludesFile"}
        self._env |= {"GIT_CONFIG_VALUE_0": str(self._ignored)}
        self.folder.mkdir()

    def begin(self, base: str) -> None:
        """Check out the base, with a `.git` for the programs that expect one. Loopcourt never reads that."""
        self.switch_to(base)
        own = f"--git-dir={self.folder / '.git'}"  # The later of two wins.
        for args in (
            ["init", "--quiet", "--template="],
            ["fetch", "--quiet", "--depth=1", "--", str(self.mirror.git_dir), base],
            ["reset", "--quiet", base],
        ):
            self.mirror.git(own, "--work-tree=.", *args, cwd=self.folder)

    def ignore_what_is_new(self) -> None:
        """Keep what the setup has made out of every change, even if .gitignore does not name it."""
        new = self._git("ls-files", "-z", "--others", "--exclude-standard", "--directory", "--no-empty-directory")
        names = (re.sub(rb"[][*?\\ ]", rb"\\\g<0>", name).replace(b"\n", b"?") for name in new.split(b"\0") if name)
        self._ignored.write_bytes(b"".join(b"/%s\n" % name for name in names))

    def switch_to(self, tree: str) -> None:
        self._git("read-tree", "--reset", "-u", tree)

    def files(self) -> list[str]:
        """Return the names of the files that are there and are not ignored."""
        listed = self._git("ls-files", "-z", "--cached", "--others", "--exclude-standard").decode(errors="replace")
        return sorted(name for name in listed.split("\0") if name and os.path.lexists(self.folder / name))

    def snapshot(self) -> str:
        """Return the tree of all that is not ignored. Nested repositories stay out: git would run in them."""
        staged = (line.split(b"\t", 1) for line in self._git("ls-files", "-z", "--stage").split(b"\0") if line)
        nested = [path for facts, path in staged if facts.startswith(SUBMODULE.encode())]
        untracked = self._git("ls-files", "-z", "--others", "--exclude-standard").split(b"\0")
        nested += [path for path in untracked if path.endswith(b"/")]
        paths = b"\0".join([b".", *(b":(exclude,literal)" + path for path in nested)])
        self._git("add", "--all", "--pathspec-from-file=-", "--pathspec-file-nul", given=paths)
        return self._git("write-tree").decode().strip()

    def _git(self, *args: str, given: bytes = b"") -> bytes:
        return self.mirror.git(*args, given=given, env=self._env, cwd=self.folder)


class WorkingCopy(ExitStack):
    """A base commit with a patch on it. `keep` is called with the new patch after each change."""

    def __init__(
        self, repo: RepoSpec, branch: str, base: str, patch: bytes, keep: Callable[[bytes], None] | None = None
    ) -> None:
        super().__init__()
        self.repo, self.branch, self.base, self.patch, self._keep = repo, branch, base, patch, keep
        self.mirror = Mirror(repo)
        self._checkout: Checkout | None = None
        self._is_set_up = False
        self._lock = threading.RLock()

    @property
    def checkout(self) -> Checkout:
        """The files, which exist only inside `using`."""
        assert self._checkout
        return self._checkout

    @contextmanager
    def using(
        self, call: Call, *, to_run: bool = False, to_change: bool = False, secrets: Collection[str] = ()
    ) -> Iterator[Workplace]:
        """Give one tool call the folder. If the block raises, what it changed is thrown away.

        The repository's setup is a command, so it is run first only for a call that is itself `to_run` one.
        """
        with self._lock:
            if call.abandoned.is_set():  # Nobody is left to clear away a folder made now.
                raise NothingHappened
            discard = True
            try:
                checkout = self._prepare(call, set_up=to_run and bool(self.repo.setup))
                discard = to_run  # A file tool that refuses has changed nothing.
                yield Workplace(checkout.folder, self.repo.sandbox.access)
                discard = True
                if to_change:
                    self._take_changes(checkout, secrets)
                discard = False
            finally:
                if discard:
                    self.close()

    def __exit__(self, *error: object) -> None:
        with self._lock:  # A tool that the walk has stopped waiting for may still be ending its command.
            self._checkout, self._is_set_up = None, False
            super().__exit__(None, None, None)

    def _take_changes(self, checkout: Checkout, secrets: Collection[str]) -> None:
        if self._keep and (patch := self.mirror.patch(self.base, checkout.snapshot())) != self.patch:
            if any(secret.encode() in patch for secret in secrets):
                raise ToolError("The worker wrote its key into a file, so its changes were thrown away.")
            self._keep(patch)
            self.patch = patch

    def _prepare(self, call: Call, *, set_up: bool) -> Checkout:
        if self._checkout and (self._is_set_up or not set_up):
            return self._checkout
        self.close()
        self.mirror.ensure(self.branch, self.base)
        checkout = Checkout(self.mirror, self.enter_context(folders.disposable_folder()))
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
            ran = run_for_call(self.repo.setup or "", place, self.repo.seconds, call)
        except OutcomeUnknown:
            raise NothingHappened from None  # A setup runs again for every copy anyway.
        if ran.cut_short == "disk":
            folders.remove(cache)  # It counts towards the limit, so it could fail every later setup too.
        if ran.exit_code:
            raise ToolError(f"The setup of {self.repo.name} exited with {ran.exit_code}. {ran.output[-2000:]}")


@contextmanager
def in_use(copy: WorkingCopy, run: int, path: str) -> Iterator[None]:
    """Let the tools that the run calls beneath this path of its journal find the copy."""
    _in_use[run, f"{path}/"] = copy
    try:
        with copy:
            yield
    finally:
        if _in_use.get((run, f"{path}/")) is copy:
            del _in_use[run, f"{path}/"]


def _find(call: Call) -> WorkingCopy | None:
    """Return the copy of the innermost `working_copy` step around the call, if there is one."""
    ours = {
        path: copy for (run, path), copy in list(_in_use.items()) if run == call.run_id and call.path.startswith(path)
    }
    return ours[max(ours, key=len)] if ours else None


def for_call(call: Call) -> WorkingCopy:
    if copy := _find(call):
        return copy
    raise ToolError("There is no working copy here. Use this tool inside a `working_copy` step.")


def workplace(call: Call) -> AbstractContextManager[Workplace] | None:
    """Give a command the working copy that it is called in, if there is one."""
    return copy.using(call, to_run=True, to_change=True) if (copy := _find(call)) else None
