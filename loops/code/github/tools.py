"""What an agent can do on GitHub. None of it merges, and at L1 none of it writes."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import Field

from loops.code.github import ci
from loops.code.github.client import GitHub
from loops.code.github.payloads import Comment, Issue, Number, Pull
from loops.code.repos import autonomy, candidates, merging
from loops.code.repos.git import SECONDS
from loops.engine.models import Run
from loops.engine.values import shorten
from loops.tools import Call, ToolError, tool

LATEST_COMMENTS = 20
TIMEOUT = 300
# Many repositories have a bot that merges or deploys when it is told to, which would be merging by another hand.
COMMAND = re.compile(r"^[^\S\n]*(/\w|bors\b)|@[\w-]+\s+(r\+|merge|squash|queue|deploy)", re.IGNORECASE | re.MULTILINE)
TRIGGER = re.compile(r"merge|lgtm|approved|deploy|ship", re.IGNORECASE)

Label = Annotated[str, Field(min_length=1, max_length=50)]


def _ask_if_matches(name: str, pattern: re.Pattern[str]) -> Callable[[dict[str, Any], int], str | None]:
    def asks(args: dict[str, Any], run_id: int) -> str | None:
        if pattern.search(str(args[name])) and _level(args["repo"], run_id).number > 1:
            return "A bot could take this as an order to merge or deploy."
        return None

    return asks


@tool(effect="read", timeout=TIMEOUT)
def github_list(
    repo: str, call: Call, kind: Literal["issue", "pull"] = "issue", state: Literal["open", "closed"] = "open"
) -> dict[str, Any]:
    """List a repository's issues or pull requests on GitHub, the latest changed first. `more` says if some are left.

    Args:
        repo: Its name in Loopcourt.
    """
    model, path = (Pull, "pulls") if kind == "pull" else (Issue, "issues")
    listed = _github(repo, call).listing(model, path, pages=1, state=state, sort="updated", direction="desc")
    found = [{"title": each.title, **each.facts} for each in listed.entries if each.kind == kind]
    return {"found": found, "more": not listed.whole}


@tool(effect="read", timeout=TIMEOUT)
def github_read(repo: str, number: Number, call: Call) -> dict[str, Any]:
    """Read an issue or a pull request, with its latest comments, reviews and checks. Anyone may have written them.

    Args:
        repo: Its name in Loopcourt.
    """
    github, more = _github(repo, call), {}
    found = github.get(Issue, f"issues/{number}")
    if found.kind == "pull":
        found = pull = github.get(Pull, f"pulls/{number}")
        checks = ci.checks(github, pull.head.sha)
        more = {
            "checks": [{"name": each.name, "conclusion": each.conclusion or "pending"} for each in checks],
            "reviews": _latest_comments(github, f"pulls/{number}/reviews"),
            "review_comments": _latest_comments(github, f"pulls/{number}/comments"),
        }
    about = {"kind": found.kind, "title": found.title, "state": found.state, "text": shorten(found.body, 8000)}
    return {**about, **found.facts, "comments": _latest_comments(github, f"issues/{number}/comments"), **more}


@tool(effect="read", timeout=TIMEOUT)
def github_logs(repo: str, run: Annotated[int, Field(ge=1)], call: Call) -> str:
    """Read the end of the log of each failed job in a workflow run.

    Args:
        repo: Its name in Loopcourt.
        run: The id of the workflow run.
    """
    return ci.logs(merging.repo_named(repo), run, call) or "No job of this run has failed."


@tool(effect="once", timeout=TIMEOUT, asks=_ask_if_matches("text", COMMAND))
def github_comment(
    repo: str, number: Number, text: Annotated[str, Field(max_length=60_000, pattern=r"\S")], call: Call
) -> str:
    """Comment on an open issue or pull request, and give the comment's address.

    Args:
        repo: Its name in Loopcourt.
        text: In Markdown.
    """
    made = _for_writing(repo, number, call).write("POST", f"issues/{number}/comments", {"body": text})
    return Comment.model_validate(made).html_url


@tool(effect="idempotent", timeout=TIMEOUT, asks=_ask_if_matches("labels", TRIGGER))
def github_label(
    repo: str, number: Number, labels: Annotated[list[Label], Field(min_length=1, max_length=20)], call: Call
) -> list[str]:
    """Add labels to an open issue or pull request, and give all that it then has.

    Args:
        repo: Its name in Loopcourt.
    """
    now = _for_writing(repo, number, call).write("POST", f"issues/{number}/labels", {"labels": labels})
    return [label["name"] for label in now]


@tool(effect="idempotent", timeout=3 * SECONDS, asks=merging.ask_to_publish)
def github_open_pull(candidate: str, call: Call) -> str:
    """Open a pull request for a candidate that has passed its checks, and give its address. This does not merge it.

    Args:
        candidate: Its whole name, as a working_copy step gives it.
    """
    found = candidates.get_open(candidate)
    if link := merging.publish(found, call):
        return link
    raise ToolError(f"The {found} repairs a pull request, so it lands on that one's branch and needs no other.")


def _for_writing(repo: str, number: int, call: Call) -> GitHub:
    github = _github(repo, call)
    if (level := _level(repo, call.run_id)).number == 1:
        raise ToolError(f"At L1 a loop only reports, so nothing was written. {level.why} Say what you would do.")
    if github.get(Issue, f"issues/{number}").state != "open":
        raise ToolError(f"#{number} has been closed, so nothing was written.")
    return github


def _latest_comments(github: GitHub, path: str) -> list[dict[str, str]]:
    comments = github.listing(Comment, path).entries[-LATEST_COMMENTS:]
    shown = (each.model_dump(exclude_defaults=True, exclude={"html_url"}) for each in comments)
    return [{name: shorten(text, 2000) for name, text in each.items()} for each in shown]


def _level(repo: str, run_id: int) -> autonomy.Level:
    return autonomy.level_of(Run.objects.only("lineage").get(pk=run_id).loops, repo)


def _github(repo: str, call: Call) -> GitHub:
    return GitHub(merging.repo_named(repo), call)
