"""The JSON of repositories and the work ledger. That of a ledger entry is in `loops`, since agents get it too."""

from datetime import datetime
from typing import Self

from pydantic import Field

from console.api.schemas import Id, Schema
from loops.code.ledger.report import REPORT_DAYS, Summary, high_upkeep
from loops.code.repos import models
from loops.engine.models import Definition


class Repository(Schema):
    name: str
    version: int = Field(description="Of its definition.")

    @classmethod
    def of(cls, repo: Definition) -> Self:
        assert repo.current
        return cls(name=repo.name, version=repo.current.number)


class Item(Schema):
    id: Id
    repo: str
    key: str = Field(description="Begins with its kind, as in `issue:12`.")
    kind: models.Item.Kind
    title: str
    link: str
    closed_at: datetime | None
    attempts: int = Field(description="Since a person last allowed more.")
    escalated_at: datetime | None
    escalation: str = Field(description="Why it needs a person.")


class FileChange(Schema):
    path: str
    status: str = Field(description="A, D, M, or T for a change of type.")
    mode: str
    target: str = Field(description="Of a symlink.")


class CheckResult(Schema):
    command: str
    exit_code: int
    output: str
    from_the_base: list[str] = Field(description="The check files whose changes were undone for it.")


class Candidate(Schema):
    id: Id
    item: Id
    run: Id
    branch: str
    summary: str
    changes: list[FileChange]
    state: models.Candidate.State
    why: str = Field(description="Why it was cancelled.")
    checks: list[CheckResult]
    frozen_at: datetime

    @classmethod
    def of(cls, candidate: models.Candidate) -> Self:
        return cls.from_row(candidate, item=candidate.item_id, run=candidate.run_id)


class ItemReport(Schema):
    id: Id
    item: Id
    run: Id
    loop: str
    priority: models.Report.Priority
    reason: str
    next_action: str
    at: datetime
    right: bool | None = Field(description="Null until a person marks it.")
    marked_by: str
    marked_at: datetime | None

    @classmethod
    def of(cls, report: models.Report) -> Self:
        return cls.from_row(report, item=report.item_id, run=report.run_id)


class LedgerReport(Schema):
    stale: list[str] = Field(description="The keys of the entries that have lain idle.")
    jobs: int = Field(description=f"Of the last {REPORT_DAYS} days. The other figures are of these.")
    restarts: int
    interventions: int
    repairs: int
    tokens: int
    upkeep_tokens: int = Field(description="Those spent on keeping the ledger.")
    upkeep: float | None = Field(description="Their share of all tokens, from 0 to 1.")
    warnings: list[str]

    @classmethod
    def of(cls, report: Summary) -> Self:
        return cls(
            stale=[row.node.key for row in report.stale],
            jobs=len(report.jobs),
            **report.totals,
            upkeep=report.upkeep,
            warnings=[notice.sentence for notice in high_upkeep()],
        )


class RemovedEntry(Schema):
    removed: str


class QueuedRun(Schema):
    run: Id


class MarkdownTable(Schema):
    markdown: str
