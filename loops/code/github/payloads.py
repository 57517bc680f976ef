"""The parts of GitHub's objects that are used here. Its API and its webhooks give the same shapes."""

from typing import Annotated, Any

from pydantic import AfterValidator, AliasChoices, AliasPath, AwareDatetime, BaseModel, BeforeValidator, Field

FAILED = {"failure", "timed_out", "startup_failure", "error"}

Text = Annotated[str, BeforeValidator(lambda given: "" if given is None else given)]
Link = Annotated[Text, AfterValidator(lambda link: link if link.startswith(("https://", "http://")) else "")]
Commit = Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")]
Number = Annotated[int, Field(ge=1, lt=2**31)]
Label = Annotated[str, BeforeValidator(lambda given: given.get("name") if isinstance(given, dict) else given)]


def _nested(*path: str, default: Any = "") -> Any:
    return Field(default, validation_alias=AliasPath(*path))


class Repository(BaseModel):
    full_name: str
    html_url: Link = ""
    default_branch: Text = ""
    allow_squash_merge: bool = True
    allow_merge_commit: bool = True


class Issue(BaseModel):
    number: Number
    title: Text
    body: Text = ""
    state: str
    html_url: Link = ""
    author: Text = _nested("user", "login")
    labels: list[Label] = []
    created_at: AwareDatetime
    updated_at: AwareDatetime
    closed_at: AwareDatetime | None = None
    pull_request: dict[str, Any] | None = None
    """To GitHub every pull request is an issue, and only this tells them apart."""

    @property
    def kind(self) -> str:
        return "issue" if self.pull_request is None else "pull"

    @property
    def key(self) -> str:
        return f"{self.kind}:{self.number}"

    @property
    def facts(self) -> dict[str, Any]:
        return {
            "number": self.number,
            "author": self.author,
            "labels": sorted(self.labels),
            "opened_at": self.created_at.isoformat(),
        }


class PullBranch(BaseModel):
    ref: str
    sha: Commit
    repository: Text = _nested("repo", "full_name")
    """The branch's repository, which is empty once a fork has been deleted."""


class Pull(Issue):
    head: PullBranch
    base: PullBranch
    draft: bool = False
    merged_at: AwareDatetime | None = None
    merge_commit_sha: Commit | None = None
    """Until it is merged, this is only GitHub's trial merge."""
    mergeable: bool | None = None
    """This is None in lists, and until GitHub has worked it out."""

    @property
    def kind(self) -> str:
        return "pull"

    @property
    def facts(self) -> dict[str, Any]:
        return {
            **super().facts,
            "branch": self.head.ref,
            "head": self.head.sha,
            "base": self.base.ref,
            "fork": self.head.repository != self.base.repository,
            "draft": self.draft,
            "merged": self.merged_at is not None,
            **({} if self.mergeable is None else {"conflicts": not self.mergeable}),
        }


class Comment(BaseModel):
    author: Text = _nested("user", "login")
    body: Text = ""
    html_url: Link = ""
    state: Text = ""
    """A review's decision, such as APPROVED."""
    path: Text = ""
    """The file, for a comment on a line."""


class PullNumber(BaseModel):
    number: Number


class Check(BaseModel):
    """A check run, a job, a workflow run, or the commit status that other CI services often set."""

    id: int = Field(ge=0, lt=2**63)
    name: Text = Field("", validation_alias=AliasChoices("name", "context"))
    conclusion: str | None = Field(None, validation_alias=AliasChoices("conclusion", "state"))
    link: Link = Field("", validation_alias=AliasChoices("html_url", "target_url"))

    @property
    def passed(self) -> bool | None:
        """Whether it passed. This is None while it runs, and if it was skipped or cancelled."""
        return True if self.conclusion == "success" else False if self.conclusion in FAILED else None


class CheckRun(Check):
    head_sha: Commit


class WorkflowRun(Check):
    workflow_id: int
    run_attempt: int = 1
    status: Text
    head_branch: Text
    head_sha: Commit
    updated_at: AwareDatetime
    pull_requests: list[PullNumber | None] | None = None
    repository_name: Text = _nested("repository", "full_name")
    head_repository_name: Text = _nested("head_repository", "full_name")


class Artifact(BaseModel):
    id: int
    name: str
    size_in_bytes: int
    expired: bool = False
