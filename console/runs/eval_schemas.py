"""The JSON of evaluations and trials."""

from dataclasses import asdict
from datetime import datetime
from typing import Any, Literal, Self

from pydantic import Field

from console.api.schemas import Id, Schema, Usd
from loops.evals import figures, models, trials


class Spread(Schema):
    median: int | float
    min: int | float
    max: int | float


class CostSpread(Schema):
    median: Usd
    min: Usd
    max: Usd


class Figures(Schema):
    runs: int
    passed: int
    failed: int
    errors: int
    pass_rate: float | None = Field(description="From 0 to 1. Like the spreads, it leaves out runs with an error.")
    spent_usd: Usd
    cost_usd: CostSpread | None
    seconds: Spread | None
    fresh_tokens: Spread | None = Field(description="Uncached input, and output.")

    @classmethod
    def of(cls, found: figures.Figures, **more: Any) -> Self:
        return cls.from_row(
            found,
            pass_rate=found.passed / found.rate.of if found.rate.of else None,
            spent_usd=found.spent,
            cost_usd=found.cost and {name: round(nano) for name, nano in asdict(found.cost).items()},
            **more,
        )


class EvalCheck(Schema):
    name: str
    mandatory: bool
    reasons: list[str] = Field(description="With none, the check passed.")


class CaseRun(Schema):
    run: Id
    outcome: models.Outcome
    reasons: list[str] = Field(description="Why it failed, or what the error was.")
    checks: list[EvalCheck]


class CaseHeading(Schema):
    name: str
    held_out: bool
    outcome: models.Outcome


class EvalCase(Figures, CaseHeading):
    results: list[CaseRun]

    @classmethod
    def of_case(cls, case: figures.CaseFigures) -> Self:
        results = [CaseRun.from_row(result, run=result.run_id) for result in case.results]
        return cls.of(case.figures, name=case.name, held_out=case.held_out, results=results)


class Evaluation(Schema):
    id: Id
    eval: str
    eval_version: int
    loop: str
    version: int = Field(description="The loop's version.")
    outcome: models.Outcome = Field(description="Ask again while it is `pending`.")
    total: Figures = Field(description="The figures of the cases that are not held out.")
    held_out: Figures
    cases: list[EvalCase]

    @classmethod
    def of(cls, evaluation: models.Evaluation) -> Self:
        report = figures.EvalFigures(evaluation.results.all())
        return cls.from_row(
            evaluation,
            eval=evaluation.name,
            eval_version=evaluation.eval_version.number,
            loop=evaluation.loop_version.definition.name,
            version=evaluation.loop_version.number,
            outcome=report.overall.outcome,
            total=Figures.of(report.total),
            held_out=Figures.of(report.held_out),
            cases=[EvalCase.of_case(case) for case in report.cases],
        )


class ListedEvaluation(Schema):
    id: Id
    name: str = Field(description="The eval's name.")
    repeats: int
    started_by: str
    created_at: datetime


class Trial(Schema):
    id: Id
    rule: trials.Rule
    verdict: trials.Recommendation
    clauses: list[trials.Clause]
    baseline: Evaluation
    candidate: Evaluation

    @classmethod
    def of(cls, trial: models.Trial) -> Self:
        verdict = trials.verdict(trial)
        baseline, candidate = Evaluation.of(trial.baseline), Evaluation.of(trial.candidate)
        return cls.from_row(
            trial, verdict=verdict.finding, clauses=verdict.clauses, baseline=baseline, candidate=candidate
        )


class ListedTrial(Schema):
    id: Id
    baseline: Id = Field(description="The id of an evaluation.")
    candidate: Id = Field(description="The id of an evaluation.")
    started_by: str
    created_at: datetime
    decision: models.Trial.Decision | Literal[""] = Field(description="Blank until an owner decides.")
    decided_by: str

    @classmethod
    def of(cls, trial: models.Trial) -> Self:
        return cls.from_row(trial, baseline=trial.baseline_id, candidate=trial.candidate_id)
