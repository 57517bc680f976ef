"""Putting a candidate on its branch with git: on its very base, or not at all."""

import os
import subprocess
from pathlib import Path
from urllib.parse import unquote, urlsplit

from loops.repos.git import ALONE, SECONDS, GitError, Mirror
from loops.repos.models import Candidate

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
