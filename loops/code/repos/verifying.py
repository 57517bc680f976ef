"""The verifier is code: a repository's real checks, run on a clean copy that the implementer never touched."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple, TypedDict

from pathspec import GitIgnoreSpec

from loops.code.repos import candidates
from loops.code.repos.gates import DEPENDENCIES
from loops.code.repos.git import GitError, Mirror
from loops.code.repos.models import Candidate, Finding
from loops.code.repos.rule_kinds import GitLine
from loops.code.repos.spec import RepoSpec
from loops.code.repos.working_copies import WorkingCopy
from loops.engine.definitions import store
from loops.engine.values import digest, safe_text, shorten
from loops.sandbox import bubblewrap
from loops.sandbox.bubblewrap import Ran
from loops.sandbox.tools import Workplace, seen_out
from loops.tools import Call
from rulings.base import formats

# MERGED check_files: Which of a change's files could sway the checks. The verifier takes those from the base.


RUNNER_FILES = """
    conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini noxfile.py setup.cfg pyproject.toml .coveragerc
    sitecustomize.py usercustomize.py *.pth /*.dist-info/ /*.egg-info/ /pytest.py /pytest/ /_pytest/ /unittest.py
    /unittest/ ruff.toml .ruff.toml mypy.ini .mypy.ini .flake8 Makefile makefile GNUmakefile justfile Rakefile .rspec
    package.json .npmrc jest.config.* vitest.config.* vite.config.* .mocharc* eslint.config.* .eslintrc* tsconfig.json
    .cargo/ phpunit.xml* pom.xml build.gradle* .gitattributes
""".split()  # noqa: SIM905
"""Whatever a repository lists, these can tell a runner to run nothing."""

SCRIPT = re.compile(
    r"(?:^|[;&|\n])\s*(?:\w+=\S*\s+)*(?:(?:\S*/)?(?:\w*sh|python[\d.]*|node|ruby|perl)\s+(?:-\w\s+)*)?(\S+)"
)


def scripts_of(checks: Iterable[str]) -> set[str]:
    """What the checks run, such as `./ci.sh` or `python run.py`, as against what they are run on."""
    return {word.strip("\"';").removeprefix("./") for check in checks for word in SCRIPT.findall(check)}


def among(repo: RepoSpec, paths: Iterable[str], ignored: str = "") -> list[str]:
    """`ignored` is the base's .gitignore. What it covers is the setup's to make, such as an installed runner."""
    lists = repo.check_files, RUNNER_FILES, ignored.splitlines()
    specs = [GitIgnoreSpec.from_lines(lines, GitLine) for lines in lists]
    scripts = scripts_of(repo.checks)
    return [path for path in paths if path in scripts or any(spec.match_file(path) for spec in specs)]


def steers_the_runner(path: str) -> bool:
    return GitIgnoreSpec.from_lines(RUNNER_FILES).match_file(path)


def names_dependencies(path: str) -> bool:
    return GitIgnoreSpec.from_lines(DEPENDENCIES.split()).match_file(path)


# MERGED verifying: The verifier is code: a repository's real checks, run on a clean copy that the implementer never
# touched.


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
    listed = [change["path"] for change in candidate.changes if names_dependencies(change["path"])]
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
    if altered := [path for path in undone if status.get(path) != "A" or steers_the_runner(path)]:
        spots.append(f"It changes the checks themselves: {', '.join(altered[:10])}.")
    if repo.setup and (listed := list(filter(names_dependencies, status))):
        spots.append(f"It changes {', '.join(listed[:10])}, and the checks ran with the base's dependencies.")
    return spots


def _check_files_changed(candidate: Candidate, mirror: Mirror) -> list[str]:
    changes = mirror.changes(candidate.base, candidate.tree)
    ignored = ""
    with suppress(GitError):
        ignored = mirror.text("cat-file", "blob", f"{candidate.base}:.gitignore")
    added = among(mirror.repo, [change.path for change in changes if change.status == "A"], ignored)
    return sorted(added + among(mirror.repo, [change.path for change in changes if change.status != "A"]))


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


# MERGED findings: A reviewer's finding counts only when its reproduction fails, and fails because of the code.


COULD_NOT_RUN = {124: "ran out of time", 126: "could not be run", 127: "needs a command that is not there"}
ENDS_IN_FAILURE = re.compile(r"(?<![|&])[;\n]\s{0,100}(exit\s+[1-9]\d*|false)[;\s]*+\Z")


class Verdict(NamedTuple):
    stands: bool
    why: str


def weigh(script: str, on_candidate: Ran, on_base: Callable[[], Ran], on_nothing: Callable[[], Ran]) -> Verdict:
    """Failing on the base too refutes nothing, since a repair can be incomplete. The controls run only if needed."""
    if not on_candidate.exit_code:
        return Verdict(False, "Its reproduction passes on the candidate.")
    if not on_base().exit_code:
        return Verdict(True, "Its reproduction fails on the candidate, and passes on the base.")
    if trouble := COULD_NOT_RUN.get(on_candidate.exit_code):
        return Verdict(False, f"Its reproduction {trouble}.")
    if (end := ENDS_IN_FAILURE.search(script)) and not re.search(r"\b(exit|exec)\b", script[: end.start()]):
        return Verdict(False, "Its reproduction has no way to pass.")
    if _gist(on_nothing()) == _gist(on_candidate):
        return Verdict(False, "Its reproduction fails just the same with no code there at all.")
    return Verdict(True, "Its reproduction fails on the candidate, as on the base.")


def tried(claim: str, script: str, candidate: Candidate, repo: RepoSpec, call: Call) -> Finding:
    """Each run has a clean copy, so that one reproduction cannot prepare the ground for another."""

    def on(patch: bytes) -> Ran:
        with WorkingCopy(repo, candidate.branch, candidate.base, patch) as copy, copy.using(call, to_run=True) as place:
            return seen_out(script, place, repo.seconds, call)

    def on_nothing() -> Ran:
        with bubblewrap.disposable() as folder:
            return seen_out(script, Workplace(folder, repo.sandbox.access), repo.seconds, call)

    ran = on(bytes(candidate.patch))
    stands, why = weigh(script, ran, lambda: on(b""), on_nothing)
    return Finding(claim=claim, reproduction=script, stands=stands, why=why, output=kept(ran.output))


def _gist(ran: Ran) -> tuple[int, str]:
    return ran.exit_code, re.sub(r"(?<!\d)\d+\.\d+", "", ran.output)  # Runners print how long they took.
