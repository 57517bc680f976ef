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


@dataclass(frozen=True)
class Figures:
    """The totals of some results. The rate and the spreads leave out those that are errors or still pending."""

    passed: int
    failed: int
    errors: int
    pending: int
    spent: int
    """What all of the runs cost, in nano-dollars."""
    cost: Spread | None
    seconds: Spread | None
    fresh_tokens: Spread | None

    @property
    def rate(self) -> Rate:
        return Rate(self.passed, self.passed + self.failed)

    @property
    def runs(self) -> int:
        return self.passed + self.failed + self.errors + self.pending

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


@dataclass(frozen=True)
class EvalFigures:
    cases: list[CaseFigures]
    total: Figures
    """The figures of the cases that are not held out."""
    held_out: Figures
    overall: Figures


def of(results: Sequence[Result]) -> Figures:
    outcomes, counted = Counter(result.outcome for result in results), [each for each in results if each.counts]
    return Figures(
        passed=outcomes[Outcome.PASSED],
        failed=outcomes[Outcome.FAILED],
        errors=outcomes[Outcome.ERROR],
        pending=outcomes[Outcome.PENDING],
        spent=sum(result.cost for result in results),
        cost=_spread([result.cost for result in counted]),
        seconds=_spread([result.seconds for result in counted]),
        fresh_tokens=_spread([result.fresh_tokens for result in counted]),
    )


def by_case(results: Iterable[Result]) -> dict[str, list[Result]]:
    grouped: dict[str, list[Result]] = {}
    for result in results:
        grouped.setdefault(result.case, []).append(result)
    return grouped


def report(results: Iterable[Result]) -> EvalFigures:
    """Add up the results of one evaluation."""
    results = list(results)
    return EvalFigures(
        cases=[CaseFigures(name, own[0].held_out, of(own), own) for name, own in by_case(results).items()],
        total=of([result for result in results if not result.held_out]),
        held_out=of([result for result in results if result.held_out]),
        overall=of(results),
    )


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
    total = of(results)
    return {
        "tests": str(total.runs),
        "failures": str(total.failed),
        "errors": str(total.errors + total.pending),
        "time": f"{sum(result.seconds for result in results):.3f}",
    }
