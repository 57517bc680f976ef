"""What the results of an evaluation add up to, as figures for pages and as JUnit XML for a CI server."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from loops.evals.models import Evaluation, Outcome, Result
from rulings.base import formats

# XML 1.0 cannot hold these even when escaped, and ElementTree writes them regardless.
NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Rate:
    passed: int
    of: int

    def __str__(self) -> str:
        return formats.rate(self.passed, self.of) or "no runs"


@dataclass(frozen=True)
class Spread:
    median: float
    min: float
    max: float


def _spread(values: Sequence[float]) -> Spread | None:
    return Spread(median(values), min(values), max(values)) if values else None


class Figures:
    """The totals of some results. The rate and the spreads leave out those that are errors or still pending."""

    def __init__(self, results: Sequence[Result]) -> None:
        outcomes, counted = Counter(result.outcome for result in results), [each for each in results if each.counts]
        self.passed, self.failed = outcomes[Outcome.PASSED], outcomes[Outcome.FAILED]
        self.errors, self.pending = outcomes[Outcome.ERROR], outcomes[Outcome.PENDING]
        self.runs = len(results)
        self.rate = Rate(self.passed, len(counted))
        self.spent = sum(result.cost for result in results)  # In nano-dollars.
        self.cost = _spread([result.cost for result in counted])
        self.seconds = _spread([result.seconds for result in counted])
        self.fresh_tokens = _spread([result.fresh_tokens for result in counted])

    @property
    def outcome(self) -> Outcome:
        if self.pending or not self.runs:
            return Outcome.PENDING
        return Outcome.FAILED if self.failed else Outcome.ERROR if self.errors else Outcome.PASSED


@dataclass(frozen=True)
class CaseFigures:
    name: str
    held_out: bool
    figures: Figures
    results: list[Result]


class EvalFigures:
    """The figures of one evaluation. `total` leaves out the cases that are held out, and `overall` does not."""

    def __init__(self, results: Iterable[Result]) -> None:
        results = list(results)
        self.cases = [CaseFigures(name, own[0].held_out, Figures(own), own) for name, own in by_case(results).items()]
        self.total = Figures([result for result in results if not result.held_out])
        self.held_out = Figures([result for result in results if result.held_out])
        self.overall = Figures(results)


def by_case(results: Iterable[Result]) -> dict[str, list[Result]]:
    grouped: dict[str, list[Result]] = {}
    for result in results:
        grouped.setdefault(result.case, []).append(result)
    return grouped


def junit_xml(evaluation: Evaluation) -> bytes:
    """Write an evaluation with a test for each run. Held-out cases make a suite of their own."""
    results = list(evaluation.results.all())
    root = Element("testsuites", _totals(results), name=evaluation.name)
    for name, held_out in [(evaluation.name, False), (f"{evaluation.name}.held-out", True)]:
        if own := [result for result in results if result.held_out == held_out]:
            suite = SubElement(root, "testsuite", _totals(own), name=name)
            for result in own:
                title = str(result) if evaluation.repeats > 1 else result.case
                test = SubElement(suite, "testcase", classname=name, name=title, time=f"{result.seconds:.3f}")
                if result.outcome != Outcome.PASSED:
                    reasons = result.reasons or ["Its run has not ended."]
                    fault = SubElement(test, "failure" if result.counts else "error", message=reasons[0])
                    fault.text = "\n".join([*reasons, f"See run {result.run_id}."])
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{NOT_XML.sub(chr(0xFFFD), tostring(root, "unicode"))}\n'.encode()


def _totals(results: list[Result]) -> dict[str, str]:
    total = Figures(results)
    return {
        "tests": str(total.runs),
        "failures": str(total.failed),
        "errors": str(total.errors + total.pending),
        "time": f"{sum(result.seconds for result in results):.3f}",
    }
