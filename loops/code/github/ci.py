"""A commit's checks, and a workflow run's logs and test reports."""

import io
import re
import zipfile
import zlib

from loops.code.github.client import LARGEST_ANSWER, GitHub, GitHubError, ignoring
from loops.code.github.payloads import Artifact, Check, WorkflowRun
from loops.code.repos.spec import RepoSpec
from loops.engine.values import safe_text
from loops.tools import Call

MOST_JOBS, LONGEST_LOG = 5, 8000  # Characters, of each job.
MOST_ARTIFACTS, MOST_MEMBERS, LARGEST_UNPACKED = 20, 5000, 50_000_000
NOISE = re.compile(r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ?|\x1b\[[0-9;]*[A-Za-z]|\r", re.MULTILINE)
LIKE_REPORTS = re.compile(r"test|junit|report|result|surefire", re.IGNORECASE)


def checks(github: GitHub, commit: str) -> list[Check]:
    """Return the latest result of each of a commit's checks, whether it is a check run or a commit status."""
    runs = github.listing(Check, f"commits/{commit}/check-runs", under="check_runs")
    return runs.entries + github.listing(Check, f"commits/{commit}/status", under="statuses").entries


def get_run(repo: RepoSpec, run_id: int, call: Call | None = None) -> WorkflowRun:
    """Return a workflow run as its latest attempt stands."""
    return GitHub(repo, call).get(WorkflowRun, f"actions/runs/{run_id}")


def rerun(repo: RepoSpec, run_id: int, call: Call | None = None) -> None:
    """Run the jobs that failed again, on the same commit."""
    GitHub(repo, call).write("POST", f"actions/runs/{run_id}/rerun-failed-jobs", {})


def logs(repo: RepoSpec, run_id: int, call: Call | None = None, *, attempt: int | None = None) -> str:
    """Return what led up to the error in each job that failed."""
    github = GitHub(repo, call)
    path = f"actions/runs/{run_id}/attempts/{attempt}/jobs" if attempt else f"actions/runs/{run_id}/jobs"
    failed = [job for job in github.listing(Check, path, under="jobs").entries if job.passed is False]
    parts = [f"== {job.name} ==\n{_log_of(github, job)}" for job in failed[:MOST_JOBS]]
    if more := failed[MOST_JOBS:]:
        parts.append(f"[These failed too: {', '.join(job.name for job in more)}]")
    return "\n\n".join(parts)


def junit_files(repo: RepoSpec, run_id: int, call: Call | None = None) -> dict[str, bytes]:
    """Return the JUnit XML in a run's artifacts, by `ARTIFACT-ID/PATH`."""
    github = GitHub(repo, call)
    listed = github.listing(Artifact, f"actions/runs/{run_id}/artifacts", under="artifacts").entries
    usable = [each for each in listed if not each.expired and each.size_in_bytes <= LARGEST_ANSWER]
    found: dict[str, bytes] = {}
    for artifact in sorted(usable, key=lambda each: not LIKE_REPORTS.search(each.name))[:MOST_ARTIFACTS]:
        room = LARGEST_UNPACKED - sum(map(len, found.values()))
        content = github.download(f"actions/artifacts/{artifact.id}/zip")
        try:
            found |= {f"{artifact.name}-{artifact.id}/{path}": xml for path, xml in _reports(content, room).items()}
        except ValueError as error:
            if LIKE_REPORTS.search(artifact.name):  # A built site with many files is no reason to give up.
                raise GitHubError(f"The artifact {artifact.name!r} {error}. Upload the reports alone.") from None
    return found


def _reports(content: bytes, room: int) -> dict[str, bytes]:
    if content.startswith(b"PK"):
        return _unpack(content, room)
    if not _is_junit(content):  # A single file can be uploaded unzipped, and comes back as it is.
        return {}
    if len(content) > room:
        raise ValueError(f"takes the run's XML over {LARGEST_UNPACKED:,} bytes")
    return {"report.xml": content}


def _is_junit(xml: bytes) -> bool:
    return b"<testsuite" in xml[:8000].replace(b"\0", b"")  # Without its zeros, UTF-16 matches too.


def _unpack(archive: bytes, room: int) -> dict[str, bytes]:
    """Unzip the reports in memory, where a name leads nowhere. Bytes are counted, since a zip's sizes can lie."""
    found = {}
    try:
        with zipfile.ZipFile(io.BytesIO(archive)) as zipped:
            if len(members := zipped.infolist()) > MOST_MEMBERS:
                raise ValueError(f"has more than {MOST_MEMBERS:,} files")
            for member in (each for each in members if each.filename.lower().endswith(".xml")):
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise NotImplementedError  # Python unpacks the other methods without a bound.
                with zipped.open(member) as file:
                    xml = file.read(room + 1)
                if (room := room - len(xml)) < 0:
                    raise ValueError(f"takes the run's XML over {LARGEST_UNPACKED:,} bytes")
                if _is_junit(xml):
                    found[safe_text(member.filename)] = xml
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError):
        raise ValueError("is not a zip file that can be read") from None
    return found


def _log_of(github: GitHub, job: Check) -> str:
    with ignoring(404, 410):
        log = github.download(f"actions/jobs/{job.id}/logs").decode(errors="replace")
        # What follows the last error is only the runner tidying up.
        before, marker, after = log.rpartition("##[error]")
        log = safe_text(NOISE.sub("", before + marker + after.partition("\n")[0] if marker else log))
        return log if len(log) <= LONGEST_LOG else f"[… earlier lines left out …]\n{log[-LONGEST_LOG:]}"
    return "[GitHub no longer has this log.]"
