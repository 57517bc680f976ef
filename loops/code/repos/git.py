"""Running git outside the sandbox: mirroring a repository, and landing a candidate on its branch.

Git only ever uses Loopcourt's own git folder here, since a command can plant things in a working copy's `.git`.
"""

import base64
import fcntl
import os
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from django.conf import settings

from loops.code.repos.models import Candidate
from loops.code.repos.spec import RepoSpec
from loops.sandbox import folders
from loops.tools import ToolError
from rulings.base.database import release_connection
from rulings.base.text import one_line
from rulings.workspace import secrets

LARGEST_PATCH = 5_000_000
SECONDS = 600
SYMLINK, SUBMODULE = "120000", "160000"
# With no settings but these, a .gitattributes can name a filter or a diff driver and there is none to run.
NO_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "LC_ALL": "C.UTF-8"}


class GitError(ToolError):
    """Git could not be run, or it failed."""


class Change(NamedTuple):
    """What became of one file. A rename is a deletion and an addition, so that rules see both names."""

    path: str
    status: str
    """Git's letter for the change: A, D, M, or T for a change of type."""
    mode: str
    target: str = ""
    """The path that the file leads to, if it is a symlink."""


class Mirror:
    """Loopcourt's own bare copy of a repository. It is a cache: delete it, and it is fetched again."""

    def __init__(self, repo: RepoSpec, seconds: float = SECONDS) -> None:
        self.repo, self.seconds = repo, seconds
        self.folder = Path(settings.LOOPCOURT_HOME) / "repos" / repo.name
        self.git_dir = self.folder / "git"

    def git(self, *args: str, given: bytes = b"", env: Mapping[str, str] = NO_CONFIG, cwd: Path | None = None) -> bytes:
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

    def text(self, *args: str, env: Mapping[str, str] = NO_CONFIG) -> str:
        return self.git(*args, env=env).decode(errors="replace").strip()

    def remote(self, *args: str) -> str:
        """Run git against the repository's server, with the owner's own git settings and ssh agent."""
        env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_") or "SSH" in name}
        env["GIT_TERMINAL_PROMPT"] = "0"
        if self.repo.github and (token := secrets.read(self.repo.github.token_env)):
            header = f"Authorization: Basic {base64.b64encode(f'x-access-token:{token}'.encode()).decode()}"
            key = f"http.{self.repo.git}.extraHeader" if self.repo.git.startswith("http") else "loopcourt.unused"
            env |= {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": key, "GIT_CONFIG_VALUE_0": header}
        with self._locked():
            return self.text(*args, env=env)

    def fetch(self, branch: str | None = None) -> tuple[str, str]:
        """Fetch a branch, by default the one where changes land. Return its name and its latest commit."""
        branch = branch or self.repo.branch or self.default_branch()
        self.remote("fetch", "--quiet", "--no-tags", "--", self.repo.git, f"+refs/heads/{branch}:refs/heads/{branch}")
        return branch, self.text("rev-parse", "--verify", f"refs/heads/{branch}^{{commit}}")

    def default_branch(self) -> str:
        head = self.remote("ls-remote", "--symref", "--", self.repo.git, "HEAD")
        if not head.startswith("ref: refs/heads/"):
            raise GitError(f"The repository {self.repo.name} has no default branch. Commit to it, or name a 'branch'.")
        return head.split()[1].removeprefix("refs/heads/")

    def ensure(self, branch: str, commit: str) -> None:
        """Fetch the branch if this worker has not seen the commit yet."""
        if not self.git_dir.exists() or b"missing" in self.git("cat-file", "--batch-check", given=commit.encode()):
            self.fetch(branch)

    def tree_of(self, base: str, patch: bytes) -> str:
        """Return the id of the tree that the patch makes of the base."""
        if not patch:
            return self.text("rev-parse", "--verify", f"{base}^{{tree}}")
        return self.edit_tree(base, "apply", "--cached", "--whitespace=nowarn", given=patch)

    def edit_tree(self, base: str, *command: str, given: bytes) -> str:
        """Return the tree that a git command makes of `base`, in an index that nothing else uses."""
        with TemporaryDirectory() as folder:
            env = {**NO_CONFIG, "GIT_INDEX_FILE": f"{folder}/index"}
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
    def _locked(self) -> Iterator[None]:
        """Lock the mirror, and make it if need be. Two fetches at once would fight over a ref."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with folders.locked(self.folder, fcntl.LOCK_EX):
            if not (self.git_dir / "HEAD").exists():
                self.git("init", "--quiet", "--bare", "--template=")
            yield


def commit_title(candidate: Candidate) -> str:
    return one_line(candidate.title)[:72] or f"Repair {candidate.item.key}"


def commit_of(candidate: Candidate, mirror: Mirror) -> str:
    """Make the candidate's commit of its frozen parts alone, so that every worker makes the same one."""
    date = f"{int(candidate.frozen_at.timestamp())} +0000"
    person = {"NAME": "Loopcourt", "EMAIL": "loopcourt@localhost", "DATE": date}
    env = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in person.items()}
    message = f"{commit_title(candidate)}\n\nItem: {candidate.item.key}\nCandidate: {candidate.name}\n"
    made = mirror.git("commit-tree", candidate.tree, "-p", candidate.base, given=message.encode(), env=NO_CONFIG | env)
    return made.decode().strip()


def landed_as(candidate: Candidate, mirror: Mirror, tip: str) -> str | None:
    """Return the commit that has the candidate's tree, if a person or a worker that then died has merged it."""
    since = mirror.text("log", "--reverse", "--first-parent", "--format=%T %H", f"{candidate.base}..{tip}")
    return next((line.split()[1] for line in since.splitlines() if line.startswith(candidate.tree)), None)


def land(candidate: Candidate, mirror: Mirror) -> str:
    """Put the candidate on its branch, and return the commit. This fails unless the branch is still at its base."""
    commit, ref = commit_of(candidate, mirror), f"refs/heads/{candidate.branch}"
    if folder := _checked_out_in(mirror, ref):
        _owners_git(folder, "fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--", str(mirror.git_dir), commit)
        if _owners_git(folder, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD").split() != [candidate.base, ref]:
            raise GitError(f"The branch {candidate.branch} moved just now. Resume the run.")
        # This keeps uncommitted work in other files, and refuses if any, even an ignored file, is in the way.
        _owners_git(folder, "merge", "--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore", commit)
    else:
        lease = f"--force-with-lease={ref}:{candidate.base}"
        mirror.remote("push", "--quiet", lease, "--", mirror.repo.git, f"{commit}:{ref}")
    return commit


def rebased_tree(candidate: Candidate, mirror: Mirror, tip: str) -> str | None:
    """Return the tree of the candidate's change on another base, or None if the two conflict."""
    try:
        return mirror.edit_tree(tip, "apply", "--cached", "--3way", "--whitespace=nowarn", given=bytes(candidate.patch))
    except GitError:
        return None


def _checked_out_in(mirror: Mirror, ref: str) -> Path | None:
    """Return the folder on this machine that has the branch checked out. Git refuses a push to it."""
    if not mirror.repo.is_local:
        return None
    address = mirror.repo.git
    folder = Path(address if address.startswith("/") else unquote(urlsplit(address).path))
    for listed in _owners_git(folder, "worktree", "list", "--porcelain").split("\n\n"):
        if f"branch {ref}" in (lines := listed.splitlines()):
            return Path(lines[0].removeprefix("worktree "))
    return None


def _owners_git(folder: Path, *args: str) -> str:
    """Run git in the owner's own checkout. No hook runs, since the candidate could have changed one."""
    done = subprocess.run(
        ["git", "-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false", *args],
        cwd=folder,
        env={name: value for name, value in os.environ.items() if not name.startswith("GIT_")},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=SECONDS,
        check=False,
    )
    if done.returncode:
        said = done.stderr.decode(errors="replace")[-1000:].strip()
        raise GitError(f"Nothing was merged in {folder}. Put this right, then resume the run. {said}")
    return os.fsdecode(done.stdout)
