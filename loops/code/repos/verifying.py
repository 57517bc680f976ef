"""The verifier: a repository's checks and reviewers' reproductions, run on a clean copy of a candidate."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import TypedDict

from pathspec import GitIgnoreSpec

from loops.code.repos import candidates
from loops.code.repos.gates import DEPENDENCIES
from loops.code.repos.git import GitError, Mirror
from loops.code.repos.models import Candidate, Finding
from loops.code.repos.rule_kinds import GitLine
from loops.code.repos.spec import RepoSpec
from loops.code.repos.working_copies import WorkingCopy
from loops.engine import store
from loops.engine.values import digest, safe_text, shorten
from loops.sandbox import folders
from loops.sandbox.bubblewrap import CommandResult
from loops.sandbox.tools import Workplace, run_for_call
from loops.tools import Call
from rulings.base import formats

RUNNER_FILES = """
    conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini noxfile.py setup.cfg pyproject.toml .coveragerc
    sitecustomize.py usercustomize.py *.pth /*.dist-info/ /*.egg-info/ /pytest.py /pytest/ /_pytest/ /unittest.py
    /unittest/ ruff.toml .ruff.toml mypy.ini .mypy.ini .flake8 Makefile makefile GNUmakefile justfile Rakefile .rspec
    package.json .npmrc jest.config.* vitest.config.* vite.config.* .mocharc* eslint.config.* .eslintrc* tsconfig.json
    .cargo/ phpunit.xml* pom.xml build.gradle* .gitattributes
""".split()  # noqa: SIM905
"""Files that can tell a test runner to run nothing, and so are check files whatever a repository lists."""

SCRIPT = re.compile(
    r"(?:^|[;&|\n])\s*(?:\w+=\S*\s+)*(?:(?:\S*/)?(?:\w*sh|python[\d.]*|node|ruby|perl)\s+(?:-\w\s+)*)?(\S+)"
)
COULD_NOT_RUN = {
    124: "ran out of time",
    126: "could not be run",
    127: "needs a command that is not there",
    137: "was killed, as at a limit of the sandbox",
}
ENDS_IN_FAILURE = re.compile(r"(?<![|&])[;\n]\s{0,100}(exit\s+[1-9]\d*|false)[;\s]*+\Z")
LONGEST_OUTPUT = 20_000  # Characters, of one check.
LONGEST_FEEDBACK = 4_000


class Result(TypedDict):
    command: str
    exit_code: int
    output: str
    from_the_base: list[str]
    """The check files whose changes were undone for it."""


def run_checks(repo: RepoSpec, branch: str, base: str, call: Call, patch: bytes = b"") -> list[Result]:
    """Run the repository's checks on the base with the patch on it."""
    with WorkingCopy(repo, branch, base, patch) as copy, copy.using(call, to_run=True) as place:
        ran = [(check, run_for_call(check, place, repo.seconds, call)) for check in repo.checks]
    return [
        Result(command=check, exit_code=end.exit_code, output=_trim(end.output), from_the_base=[]) for check, end in ran
    ]


def verify(candidate: Candidate, call: Call) -> None:
    """Run and record a candidate's checks, first with the base's check files and then as it would land."""
    repo = store.named(RepoSpec, candidate.item.repo)
    mirror = Mirror(repo)
    candidates.confirm_unchanged(candidate, mirror)
    results: list[Result] = []
    where = repo, candidate.branch, candidate.base, call
    if undone := _check_files_changed(candidate, mirror):
        results = run_checks(*where, mirror.patch(candidate.base, _tree_without(undone, candidate, mirror)))
        for result in results:
            result["from_the_base"] = undone
    if not any(result["exit_code"] for result in results):
        results += run_checks(*where, bytes(candidate.patch))
    candidate.checks, candidate.checked_by = results, fingerprint(repo)
    candidate.save(update_fields=["checks", "checked_by"])


def fingerprint(repo: RepoSpec) -> str:
    """Return a digest that changes whenever the repository's checks do."""
    return digest(repo.git, repo.setup, repo.checks, repo.check_files)


def failures(results: list[Result]) -> list[str]:
    """Describe each check that failed, as feedback for the next attempt."""
    feedback = []
    for result in (each for each in results if each["exit_code"]):
        undone, output = result["from_the_base"], shorten(result["output"], LONGEST_FEEDBACK)
        how = f", with {formats.count(len(undone), 'file')} as in the base ({', '.join(undone[:10])})" if undone else ""
        feedback.append(f"`{result['command']}` exited with {result['exit_code']}{how}:\n{output}")
    return feedback


def dependency_warning(candidate: Candidate) -> str:
    """Return a warning if the checks may have failed for lack of a new dependency, or else ""."""
    listed = _dependency_files(candidate)
    if not (listed and candidate.checks) or candidate.passed:
        return ""
    return (
        f"It changes {', '.join(listed[:10])}, but a new dependency is never installed for the checks. "
        f"Do without it, or a person must first add it to {candidate.branch}."
    )


def blind_spots(candidate: Candidate, repo: RepoSpec) -> list[str]:
    """Return what in the candidate its passing checks cannot vouch for. A new test is no such thing."""
    status = {change["path"]: change["status"] for change in candidate.changes}
    undone: list[str] = next((check["from_the_base"] for check in candidate.checks), [])
    spots = []
    if altered := [
        path for path in undone if status.get(path) != "A" or GitIgnoreSpec.from_lines(RUNNER_FILES).match_file(path)
    ]:
        spots.append(f"It changes the checks themselves: {', '.join(altered[:10])}.")
    if repo.setup and (listed := _dependency_files(candidate)):
        spots.append(f"It changes {', '.join(listed[:10])}, and the checks ran with the base's dependencies.")
    return spots


def try_finding(claim: str, script: str, candidate: Candidate, repo: RepoSpec, call: Call) -> Finding:
    """Run a reviewer's reproduction. The finding stands only if that fails, and fails because of the code."""

    def run_on(
        patch: bytes,
    ) -> CommandResult:  # On a copy of its own, so that one run cannot prepare the ground for another.
        with WorkingCopy(repo, candidate.branch, candidate.base, patch) as copy, copy.using(call, to_run=True) as place:
            return run_for_call(script, place, repo.seconds, call)

    def run_on_nothing() -> CommandResult:
        with folders.disposable_folder() as folder:
            return run_for_call(script, Workplace(folder, repo.sandbox.access), repo.seconds, call)

    ran = run_on(bytes(candidate.patch))
    if not ran.exit_code:
        stands, how = False, "passes on the candidate"
    elif not run_on(b"").exit_code:
        stands, how = True, "fails on the candidate, and passes on the base"
    elif trouble := COULD_NOT_RUN.get(ran.exit_code):
        stands, how = False, trouble
    elif (end := ENDS_IN_FAILURE.search(script)) and not re.search(r"\b(exit|exec)\b", script[: end.start()]):
        stands, how = False, "has no way to pass"
    elif _gist(run_on_nothing()) == _gist(ran):
        stands, how = False, "fails just the same with no code there at all"
    else:  # Failing on the base too refutes nothing, since a repair can be incomplete.
        stands, how = True, "fails on the candidate, as on the base"
    why = f"Its reproduction {how}."
    return Finding(claim=claim, reproduction=script, stands=stands, why=why, output=_trim(ran.output))


def check_files_among(repo: RepoSpec, paths: Iterable[str], ignored: str = "") -> list[str]:
    """Return those of the paths that could sway the checks.

    `ignored` is the base's .gitignore. What it covers is for the setup to make, such as an installed test runner.
    """
    lists = repo.check_files, RUNNER_FILES, ignored.splitlines()
    specs = [GitIgnoreSpec.from_lines(lines, GitLine) for lines in lists]
    scripts = _scripts_of(repo.checks)
    return [path for path in paths if path in scripts or any(spec.match_file(path) for spec in specs)]


def _scripts_of(checks: Iterable[str]) -> set[str]:
    """Return the files that the checks run, such as `./ci.sh`, as against the files that they are run on."""
    return {word.strip("\"';").removeprefix("./") for check in checks for word in SCRIPT.findall(check)}


def _dependency_files(candidate: Candidate) -> list[str]:
    paths = (change["path"] for change in candidate.changes)
    return list(filter(GitIgnoreSpec.from_lines(DEPENDENCIES.split()).match_file, paths))


def _check_files_changed(candidate: Candidate, mirror: Mirror) -> list[str]:
    changes = mirror.changes(candidate.base, candidate.tree)
    ignored = ""
    with suppress(GitError):
        ignored = mirror.text("cat-file", "blob", f"{candidate.base}:.gitignore")
    added = check_files_among(mirror.repo, [change.path for change in changes if change.status == "A"], ignored)
    return sorted(added + check_files_among(mirror.repo, [change.path for change in changes if change.status != "A"]))


def _tree_without(paths: list[str], candidate: Candidate, mirror: Mirror) -> str:
    """Return the candidate's tree with these paths as the base has them."""
    fields = mirror.git("diff-tree", "-r", "-z", "--no-renames", candidate.base, candidate.tree).split(b"\0")
    undone, entries = set(paths), []
    for facts, path in zip(fields[:-1:2], fields[1::2], strict=True):
        if path.decode(errors="replace") in undone:
            mode, _, blob, *_ = facts.removeprefix(b":").split()  # A mode of zeros removes the path.
            entries.append(b"%s %s\t%s\0" % (mode, blob, path))
    command = "update-index", "--add", "--replace", "-z", "--index-info"
    return mirror.edit_tree(candidate.tree, *command, given=b"".join(entries))


def _gist(ran: CommandResult) -> tuple[int, str]:
    return ran.exit_code, re.sub(r"(?<!\d)\d+\.\d+", "", ran.output)  # Runners print how long they took.


def _trim(output: str) -> str:
    return shorten(safe_text(output), LONGEST_OUTPUT)
