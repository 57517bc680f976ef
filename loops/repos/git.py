"""Git outside the sandbox. It only ever uses Loopcourt's own git folder, since a command can plant things in `.git`."""

import base64
import fcntl
import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from django.conf import settings

from loops.commands import folders
from loops.repos.spec import RepoSpec
from loops.tools import ToolError
from rulings.connections import release_connection
from rulings.workspace import secrets

LARGEST_PATCH = 5_000_000
SECONDS = 600
SYMLINK, SUBMODULE = "120000", "160000"
# With no settings but these, a .gitattributes can name a filter or a diff driver and there is none to run.
ALONE = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "LC_ALL": "C.UTF-8"}


class GitError(ToolError):
    pass


class Change(NamedTuple):
    """What became of one file. A rename is a deletion and an addition, so that rules see both names."""

    path: str
    status: str
    """A, D, M, or T for a change of type."""
    mode: str
    target: str = ""
    """Of a symlink."""


class Mirror:
    """Loopcourt's own bare copy of a repository. It is a cache: delete it, and it is fetched again."""

    def __init__(self, repo: RepoSpec, seconds: float = SECONDS) -> None:
        self.repo, self.seconds = repo, seconds
        self.folder = Path(settings.LOOPCOURT_HOME) / "repos" / repo.name
        self.git_dir = self.folder / "git"

    def git(self, *args: str, given: bytes = b"", env: Mapping[str, str] = ALONE, cwd: Path | None = None) -> bytes:
        release_connection()
        try:
            done = subprocess.run(
                ["git", f"--git-dir={self.git_dir}", *args],
                input=given,
                capture_output=True,
                cwd=cwd or self.folder,
                env={"PATH": os.environ["PATH"], **env},
                timeout=self.seconds,
                start_new_session=True,  # With no terminal, ssh cannot wait for someone to type.
                check=False,
            )
        except FileNotFoundError:
            raise GitError("Git is not installed on this machine. Install it.") from None
        except subprocess.TimeoutExpired:
            raise GitError(f"git {args[0]} did not finish in {self.repo.name}. Is its server answering?") from None
        if done.returncode:
            raise GitError(f"git {args[0]} failed in {self.repo.name}. {done.stderr.decode(errors='replace')[-1000:]}")
        return done.stdout

    def text(self, *args: str, env: Mapping[str, str] = ALONE) -> str:
        return self.git(*args, env=env).decode(errors="replace").strip()

    def remote(self, *args: str) -> str:
        """With the owner's own git settings and ssh agent. No working copy is anywhere near."""
        env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_") or "SSH" in name}
        env["GIT_TERMINAL_PROMPT"] = "0"
        if self.repo.github and (token := secrets.read(self.repo.github.token_env)):
            header = f"Authorization: Basic {base64.b64encode(f'x-access-token:{token}'.encode()).decode()}"
            key = f"http.{self.repo.git}.extraHeader" if self.repo.git.startswith("http") else "loopcourt.unused"
            env |= {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": key, "GIT_CONFIG_VALUE_0": header}
        with self._to_itself():
            return self.text(*args, env=env)

    def fetch(self, branch: str | None = None) -> tuple[str, str]:
        """A branch, by default the one where changes land, and the commit at its tip."""
        branch = branch or self.repo.branch or self.default_branch()
        self.remote("fetch", "--quiet", "--no-tags", "--", self.repo.git, f"+refs/heads/{branch}:refs/heads/{branch}")
        return branch, self.text("rev-parse", "--verify", f"refs/heads/{branch}^{{commit}}")

    def default_branch(self) -> str:
        head = self.remote("ls-remote", "--symref", "--", self.repo.git, "HEAD")
        if not head.startswith("ref: refs/heads/"):
            raise GitError(f"The repository {self.repo.name} has no default branch. Commit to it, or name a 'branch'.")
        return head.split()[1].removeprefix("refs/heads/")

    def need(self, branch: str, commit: str) -> None:
        """For a worker that has not seen this commit yet."""
        if not self.git_dir.exists() or b"missing" in self.git("cat-file", "--batch-check", given=commit.encode()):
            self.fetch(branch)

    def tree_of(self, base: str, patch: bytes) -> str:
        if not patch:
            return self.text("rev-parse", "--verify", f"{base}^{{tree}}")
        return self.edited(base, "apply", "--cached", "--whitespace=nowarn", given=patch)

    def edited(self, base: str, *command: str, given: bytes) -> str:
        """Return the tree that a git command makes of `base`, in an index that nothing else uses."""
        with TemporaryDirectory() as folder:
            env = {**ALONE, "GIT_INDEX_FILE": f"{folder}/index"}
            self.git("read-tree", base, env=env)
            self.git(*command, given=given, env=env)
            return self.text("write-tree", env=env)

    def patch(self, base: str, tree: str) -> bytes:
        patch = self.git("diff-tree", "-p", "--binary", "--full-index", "--no-renames", base, tree)
        if len(patch) > LARGEST_PATCH:
            raise GitError(
                f"The change is over {LARGEST_PATCH:,} bytes. Remove generated files, or have git ignore them."
            )
        return patch

    def changes(self, base: str, tree: str) -> list[Change]:
        fields = self.git("diff-tree", "-r", "-z", "--no-renames", base, tree).decode(errors="replace").split("\0")
        found = []
        for facts, path in zip(fields[:-1:2], fields[1::2], strict=True):
            _, mode, _, blob, status = facts.split()
            found.append(Change(path, status, mode, self.text("cat-file", "blob", blob) if mode == SYMLINK else ""))
        return found

    @contextmanager
    def _to_itself(self) -> Iterator[None]:
        """Two fetches at once would fight over a ref."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with folders.locked(self.folder, fcntl.LOCK_EX):
            if not (self.git_dir / "HEAD").exists():
                self.git("init", "--quiet", "--bare", "--template=")
            yield


class Checkout:
    """A tree's files in a folder, with their index beside it and so out of any command's reach."""

    def __init__(self, mirror: Mirror, parent: Path) -> None:
        self.mirror, self.folder = mirror, parent / "copy"
        self._env = {**ALONE, "GIT_INDEX_FILE": str(parent / "index"), "GIT_WORK_TREE": str(self.folder)}
        self._ignored = parent / "ignored"
        self._env |= {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "core.excludesFile"}
        self._env |= {"GIT_CONFIG_VALUE_0": str(self._ignored)}
        self.folder.mkdir()

    def begin(self, base: str) -> None:
        """The copy gets a `.git` of its own, for the programs that expect one. It is written now and never read."""
        self.switch_to(base)
        own = f"--git-dir={self.folder / '.git'}"  # The later of two wins.
        for args in (
            ["init", "--quiet", "--template="],
            ["fetch", "--quiet", "--depth=1", "--", str(self.mirror.git_dir), base],
            ["reset", "--quiet", base],
        ):
            self.mirror.git(own, "--work-tree=.", *args, cwd=self.folder)

    def ignore_what_is_new(self) -> None:
        """What a setup leaves is no part of anyone's change, even where .gitignore does not name it."""
        new = self._git("ls-files", "-z", "--others", "--exclude-standard", "--directory", "--no-empty-directory")
        names = (re.sub(rb"[][*?\\ ]", rb"\\\g<0>", name).replace(b"\n", b"?") for name in new.split(b"\0") if name)
        self._ignored.write_bytes(b"".join(b"/%s\n" % name for name in names))

    def switch_to(self, tree: str) -> None:
        self._git("read-tree", "--reset", "-u", tree)

    def files(self) -> list[str]:
        """Those that are there and not ignored."""
        listed = self._git("ls-files", "-z", "--cached", "--others", "--exclude-standard").decode(errors="replace")
        return sorted(name for name in listed.split("\0") if name and os.path.lexists(self.folder / name))

    def snapshot(self) -> str:
        """The tree of all that is not ignored. Git would run `status` in a nested repository, so those stay out."""
        staged = (line.split(b"\t", 1) for line in self._git("ls-files", "-z", "--stage").split(b"\0") if line)
        nested = [path for facts, path in staged if facts.startswith(SUBMODULE.encode())]
        untracked = self._git("ls-files", "-z", "--others", "--exclude-standard").split(b"\0")
        nested += [path for path in untracked if path.endswith(b"/")]
        paths = b"\0".join([b".", *(b":(exclude,literal)" + path for path in nested)])
        self._git("add", "--all", "--pathspec-from-file=-", "--pathspec-file-nul", given=paths)
        return self._git("write-tree").decode().strip()

    def _git(self, *args: str, given: bytes = b"") -> bytes:
        return self.mirror.git(*args, given=given, env=self._env, cwd=self.folder)
