"""The verifier is code: a repository's real checks, run on a clean copy that the implementer never touched."""

from contextlib import suppress
from typing import TypedDict

from loops.commands.tools import seen_out
from loops.engine.definitions import store
from loops.engine.values import digest, safe_text, shorten
from loops.repos import candidates, check_files
from loops.repos.copies import WorkingCopy
from loops.repos.git import GitError, Mirror
from loops.repos.models import Candidate
from loops.repos.spec import RepoSpec
from loops.tools import Call
from rulings import formats

KEPT = 20_000  # Characters of one check's output.
TOLD = 4_000


class Result(TypedDict):
    command: str
    exit_code: int
    output: str
    from_the_base: list[str]
    """The check files whose changes were undone for it."""


def run_checks(repo: RepoSpec, branch: str, base: str, call: Call, patch: bytes = b"") -> list[Result]:
    """On the base, with the patch as it is."""
    with WorkingCopy(repo, branch, base, patch) as copy, copy.using(call, to_run=True) as place:
        ran = [(check, seen_out(check, place, repo.seconds, call)) for check in repo.checks]
    return [
        Result(command=check, exit_code=end.exit_code, output=kept(end.output), from_the_base=[]) for check, end in ran
    ]


def verify(candidate: Candidate, call: Call) -> None:
    """With the base's check files. If those differ, then also as it is, since that is what would land."""
    repo = store.named(RepoSpec, candidate.item.repo)
    mirror = Mirror(repo)
    candidates.confirm_unchanged(candidate, mirror)
    results: list[Result] = []
    where = repo, candidate.branch, candidate.base, call
    if undone := _check_files_changed(candidate, mirror):
        results = run_checks(*where, mirror.patch(candidate.base, _without(undone, candidate, mirror)))
        for result in results:
            result["from_the_base"] = undone
    if not any(result["exit_code"] for result in results):
        results += run_checks(*where, bytes(candidate.patch))
    candidate.checks, candidate.checked_by = results, fingerprint(repo)
    candidate.save(update_fields=["checks", "checked_by"])


def fingerprint(repo: RepoSpec) -> str:
    return digest(repo.git, repo.setup, repo.checks, repo.check_files)


def kept(output: str) -> str:
    return shorten(safe_text(output), KEPT)


def failures(results: list[Result]) -> list[str]:
    """As feedback for the next attempt."""

    def told(result: Result) -> str:
        undone = result["from_the_base"]
        how = f", with {formats.count(len(undone), 'file')} as in the base ({', '.join(undone[:10])})" if undone else ""
        return f"`{result['command']}` exited with {result['exit_code']}{how}:\n{shorten(result['output'], TOLD)}"

    return [told(result) for result in results if result["exit_code"]]


def lacking_dependencies(candidate: Candidate) -> str:
    """The likely cause of failed checks, where their own output would not give it. Otherwise empty."""
    listed = [change["path"] for change in candidate.changes if check_files.names_dependencies(change["path"])]
    if not (listed and candidate.checks) or candidate.passed:
        return ""
    return (
        f"It changes {', '.join(listed[:10])}, but a new dependency is never installed for the checks. "
        f"Do without it, or a person must first add it to {candidate.branch}."
    )


def blind_spots(candidate: Candidate, repo: RepoSpec) -> list[str]:
    """What passing the checks cannot vouch for. A new test is no such thing."""
    status = {change["path"]: change["status"] for change in candidate.changes}
    undone: list[str] = next((check["from_the_base"] for check in candidate.checks), [])
    spots = []
    if altered := [path for path in undone if status.get(path) != "A" or check_files.steers_the_runner(path)]:
        spots.append(f"It changes the checks themselves: {', '.join(altered[:10])}.")
    if repo.setup and (listed := list(filter(check_files.names_dependencies, status))):
        spots.append(f"It changes {', '.join(listed[:10])}, and the checks ran with the base's dependencies.")
    return spots


def _check_files_changed(candidate: Candidate, mirror: Mirror) -> list[str]:
    changes = mirror.changes(candidate.base, candidate.tree)
    ignored = ""
    with suppress(GitError):
        ignored = mirror.text("cat-file", "blob", f"{candidate.base}:.gitignore")
    added = check_files.among(mirror.repo, [change.path for change in changes if change.status == "A"], ignored)
    return sorted(added + check_files.among(mirror.repo, [change.path for change in changes if change.status != "A"]))


def _without(paths: list[str], candidate: Candidate, mirror: Mirror) -> str:
    """The candidate's tree, with these paths as the base has them."""
    fields = mirror.git("diff-tree", "-r", "-z", "--no-renames", candidate.base, candidate.tree).split(b"\0")
    undone, entries = set(paths), []
    for facts, path in zip(fields[:-1:2], fields[1::2], strict=True):
        if path.decode(errors="replace") in undone:
            mode, _, blob, *_ = facts.removeprefix(b":").split()  # A mode of zeros removes the path.
            entries.append(b"%s %s\t%s\0" % (mode, blob, path))
    command = "update-index", "--add", "--replace", "-z", "--index-info"
    return mirror.edited(candidate.tree, *command, given=b"".join(entries))
