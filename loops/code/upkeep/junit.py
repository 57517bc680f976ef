"""How each test of one run of the checks ended, read from JUnit XML as test runners really write it.

Figures come from the cases, since the totals in the attributes often lie.
"""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from loops.code.github import ci
from loops.code.repos import verifying
from loops.code.repos.models import Item
from loops.code.repos.spec import RepoSpec
from loops.engine.values import plain, shorten
from loops.tools import Call
from rulings.base.errors import Refused

LARGEST = 20_000_000  # Bytes.
MOST_ELEMENTS = 300_000
DEEPEST = 50
LONGEST_NAME, LONGEST_MESSAGE = 300, 2000
ROOTS = {"testsuites", "testsuite"}

Outcome = Literal["passed", "failed", "error", "skipped"]
OUTCOMES: dict[str, Outcome] = {"failure": "failed", "error": "error", "skipped": "skipped"}  # The gravest first.
RETRIES = {"flakyFailure", "flakyError"}  # Surefire's failed tries of a test that then passed.

LONGEST_LOG = 8000
MOST_DESCRIBED, LONGEST_EXCERPT = 10, 800


class CaseResult(NamedTuple):
    name: str
    """The test's name with its class. Runners give every variant of a parameterised test the same one."""
    outcome: Outcome
    message: str = ""
    failed_tries: int = 0


def read(content: bytes, source: str = "The report") -> list[CaseResult]:
    if len(content) > LARGEST:
        raise Refused(f"{source} is over {LARGEST:,} bytes.", "Leave the tests' output out of it, or split it.")
    try:
        return _cases(content, source)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise Refused(f"{source} is not well-formed XML: {error}.", "Have the test runner write it again.") from None


def _cases(content: bytes, source: str) -> list[CaseResult]:
    cases: list[CaseResult] = []
    tree, depth, elements = TreeBuilder(), 0, 0

    def start(name: str, attributes: dict[str, str]) -> None:
        nonlocal depth, elements
        tag, depth, elements = name.rpartition(":")[2], depth + 1, elements + 1
        if elements == 1 and tag not in ROOTS:
            raise Refused(f"{source} begins with <{tag[:50]}>, so it is not JUnit XML.", "Ask for that form.")
        if depth > DEEPEST or elements > MOST_ELEMENTS:
            raise Refused(f"{source} nests over {DEEPEST} deep or has over {MOST_ELEMENTS:,} elements.", "Split it.")
        tree.start(tag, attributes)

    def end(name: str) -> None:
        nonlocal depth
        depth -= 1
        if (element := tree.end(name.rpartition(":")[2])).tag == "testcase":
            cases.append(_case(element))
            element.clear()

    def refuse_entities(*declaration: object) -> None:
        raise Refused(f"{source} declares XML entities, which are never expanded.", "Write it without them.")

    # Neither namespaces nor default attributes are applied, since one long one would be copied into every element.
    parser = expat.ParserCreate()
    parser.specified_attributes = parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = start, end, tree.data
    parser.EntityDeclHandler = refuse_entities
    parser.Parse(content.lstrip(), True)
    return cases


def _case(element: Element) -> CaseResult:
    parts = [element.get("classname", "").strip(), element.get("name", "").strip()]
    name = shorten(".".join(dict.fromkeys(filter(None, parts))), LONGEST_NAME)
    for tag, outcome in OUTCOMES.items():
        if (found := element.find(tag)) is not None:
            said = dict.fromkeys([found.get("message", "").strip(), "".join(found.itertext()).strip()])
            return CaseResult(name, outcome, shorten("\n".join(filter(None, said)), LONGEST_MESSAGE))
    if element.get("status") in ("notrun", "disabled"):  # GoogleTest and CTest.
        return CaseResult(name, "skipped")
    return CaseResult(name, "passed", failed_tries=sum(child.tag in RETRIES for child in element))


class Results(NamedTuple):
    """One run's tests by name. A name with any failing case has failed, since the others are its variants."""

    failed: dict[str, str]
    passed: list[str]
    retried: list[str]
    """The tests that passed only when the runner tried again."""

    @classmethod
    def of(cls, cases: Iterable[CaseResult]) -> "Results":
        cases = list(cases)
        failed = {case.name: case.message for case in cases if case.outcome in ("failed", "error")}
        passed = [case for case in cases if case.outcome == "passed" and case.name not in failed]
        retried = sorted({case.name for case in passed if case.failed_tries})
        return cls(failed, sorted({case.name for case in passed}), retried)


class RunOutput(NamedTuple):
    """One run's log, its tests' results, and the names of the reports that those were read from."""

    log: str
    results: Results
    files: Sequence[str] = ()

    def describe(self, tests: list[str] | None = None) -> str:
        """Return for a model these tests' messages, by default those of all that failed, and the log."""
        failed = [(name, said) for name, said in self.results.failed.items() if tests is None or name in tests]
        parts = [f"FAILED {name}\n{shorten(said, LONGEST_EXCERPT)}".strip() for name, said in failed[:MOST_DESCRIBED]]
        if more := failed[MOST_DESCRIBED:]:
            parts.append(f"{len(more):,} more failed.")
        return "\n\n".join([*parts, f"Log:\n{self.log}"])


def of_item(repo: RepoSpec, item: Item, call: Call) -> RunOutput:
    if "run" in item.facts:
        return of_ci_run(repo, item.facts["run"], call)
    return RunOutput(item.text, _by_check(repo, item.facts["failing"]))


def of_ci_run(repo: RepoSpec, run_id: int, call: Call, but: Sequence[str] = ()) -> RunOutput:
    """Read a workflow run's logs and test reports, `but` for the reports of these names."""
    cases, notes = [], [shorten(ci.logs(repo, run_id, call), LONGEST_LOG)]
    files = {name: content for name, content in ci.junit_files(repo, run_id, call).items() if name not in but}
    for name, content in files.items():
        try:
            cases += read(content, name[:200])
        except Refused as refusal:  # A runner that crashed leaves half a report, and the log still says why.
            notes.append(f"[{refusal}]")
    return RunOutput("\n".join(notes[:MOST_DESCRIBED]), Results(*plain(list(Results.of(cases)))), list(files))


def of_checks(repo: RepoSpec, branch: str, commit: str, call: Call) -> RunOutput:
    results = verifying.run_checks(repo, branch, commit, call)
    log = shorten("\n\n".join(verifying.failures(results)), LONGEST_LOG)
    return RunOutput(log, _by_check(repo, [result["command"] for result in results if result["exit_code"]]))


def _by_check(repo: RepoSpec, failing: list[str]) -> Results:
    """Return results in which each check counts as one test."""
    return Results(dict.fromkeys(failing, ""), [check for check in repo.checks if check not in failing], [])
