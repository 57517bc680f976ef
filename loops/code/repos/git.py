"""Git outside the sandbox. It only ever uses Loopcourt's own git folder, since a command can plant things in `.git`."""

import base64
import fcntl
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from django.conf import settings

from loops.code.repos.models import Candidate
from loops.code.repos.spec import RepoSpec
from loops.engine import applying
from loops.engine.definitions import store
from loops.sandbox import bubblewrap
from loops.tools import ToolError
from rulings.base.database import release_connection
from rulings.base.errors import Refused
from rulings.people.access import require
from rulings.people.models import Role, User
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
        with bubblewrap.locked(self.folder, fcntl.LOCK_EX):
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


# MERGED landing: Putting a candidate on its branch with git: on its very base, or not at all.


NAME, ADDRESS = "Loopcourt", "loopcourt@localhost"


def title(candidate: Candidate) -> str:
    return " ".join(candidate.title.split())[:72] or f"Repair {candidate.item.key}"


def commit_of(candidate: Candidate, mirror: Mirror) -> str:
    """Made only of what was frozen, so that every worker makes the very commit that was approved."""
    person = {"NAME": NAME, "EMAIL": ADDRESS, "DATE": f"{int(candidate.frozen_at.timestamp())} +0000"}
    env = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in person.items()}
    message = f"{title(candidate)}\n\nItem: {candidate.item.key}\nCandidate: {candidate.name}\n"
    made = mirror.git("commit-tree", candidate.tree, "-p", candidate.base, given=message.encode(), env=ALONE | env)
    return made.decode().strip()


def landed_as(candidate: Candidate, mirror: Mirror, tip: str) -> str | None:
    """The commit since its base that has its tree, if a worker that then died, or a person, has merged it."""
    since = mirror.text("log", "--reverse", "--first-parent", "--format=%T %H", f"{candidate.base}..{tip}")
    return next((line.split()[1] for line in since.splitlines() if line.startswith(candidate.tree)), None)


def land(candidate: Candidate, mirror: Mirror) -> str:
    commit, ref = commit_of(candidate, mirror), f"refs/heads/{candidate.branch}"
    if folder := _checked_out_in(mirror, ref):
        _theirs(folder, "fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--", str(mirror.git_dir), commit)
        if _theirs(folder, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD").split() != [candidate.base, ref]:
            raise GitError(f"The branch {candidate.branch} moved just now. Resume the run.")
        # This keeps uncommitted work in other files, and refuses if any, even an ignored file, is in the way.
        _theirs(folder, "merge", "--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore", commit)
    else:
        lease = f"--force-with-lease={ref}:{candidate.base}"
        mirror.remote("push", "--quiet", lease, "--", mirror.repo.git, f"{commit}:{ref}")
    return commit


def rebased(candidate: Candidate, mirror: Mirror, tip: str) -> str | None:
    """The tree of the same change on another base. None if the two conflict."""
    try:
        return mirror.edited(tip, "apply", "--cached", "--3way", "--whitespace=nowarn", given=bytes(candidate.patch))
    except GitError:
        return None


def _checked_out_in(mirror: Mirror, ref: str) -> Path | None:
    if not mirror.repo.is_local:
        return None
    address = mirror.repo.git
    folder = Path(address if address.startswith("/") else unquote(urlsplit(address).path))
    for listed in _theirs(folder, "worktree", "list", "--porcelain").split("\n\n"):
        if f"branch {ref}" in (lines := listed.splitlines()):
            return Path(lines[0].removeprefix("worktree "))
    return None


def _theirs(folder: Path, *args: str) -> str:
    """In the owner's own checkout. No hook runs, since hooks are often files that the candidate could have changed."""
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


# MERGED connecting: Connecting a repository from a form. Unlike `apply`, this tries its address first.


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
