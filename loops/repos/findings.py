"""A reviewer's finding counts only when its reproduction fails, and fails because of the code."""

import re
from collections.abc import Callable
from typing import NamedTuple

from loops.commands import folders
from loops.commands.sandbox import Ran
from loops.commands.tools import Workplace, seen_out
from loops.repos.copies import WorkingCopy
from loops.repos.models import Candidate, Finding
from loops.repos.spec import RepoSpec
from loops.repos.verifying import kept
from loops.tools import Call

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
        with folders.disposable() as folder:
            return seen_out(script, Workplace(folder, repo.sandbox.access), repo.seconds, call)

    ran = on(bytes(candidate.patch))
    stands, why = weigh(script, ran, lambda: on(b""), on_nothing)
    return Finding(claim=claim, reproduction=script, stands=stands, why=why, output=kept(ran.output))


def _gist(ran: Ran) -> tuple[int, str]:
    return ran.exit_code, re.sub(r"(?<!\d)\d+\.\d+", "", ran.output)  # Runners print how long they took.
