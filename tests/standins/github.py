"""GitHub's REST API on loopback, for the repository octo/calc. Logs and artifacts come from a second host."""

import hashlib
import io
import json
import re
import subprocess
import threading
import zipfile
from datetime import UTC, datetime, timedelta
from http.server import ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest

from loops.code.github import client
from tests.standins import web

TOKEN = "ghp_standInTokenForTests"
NAME = "octo/calc"
HOME = f"https://github.example/{NAME}"
REPOSITORY = {"full_name": NAME, "html_url": HOME, "default_branch": "main"}
ROUTES = []


class Rejected(Exception):
    pass


def route(method, pattern):
    """Register a handler of the API. Its keyword arguments are all that the query or the body may hold."""
    return lambda handler: ROUTES.append((method, pattern, handler)) or handler


def expect(condition, message, status=422):
    if not condition:
        raise Rejected(status, message)


def zipped(files):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        for name, content in files.items():
            file.writestr(name, content)
    return archive.getvalue()


class Handler(web.Handler):
    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        given = json.loads(body) if body else dict(parse_qsl(url.query))
        path = url.path.removeprefix(f"/repos/{NAME}").removeprefix("/")
        trouble = next((each for each in server.troubles if re.search(each[0], f"{self.command} {self.path}")), None)
        if trouble:
            server.troubles.remove(trouble)
        status, value, headers = trouble[1] if trouble and trouble[1] else self.work(path, given)
        content = b"" if value is None else json.dumps(value).encode()
        if self.command == "GET" and status == 200:
            headers["ETag"] = f'W/"{hashlib.sha256(content).hexdigest()}"'
            if self.headers["If-None-Match"] == headers["ETag"]:
                status, content, headers = 304, b"", {}
        server.requests.append((self.command, path, status))
        if not trouble or trouble[1]:
            self.answer(content, status, {"Content-Length": len(content), **headers})

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def work(self, path, given):
        try:
            expect(self.headers["Authorization"] == f"Bearer {TOKEN}", "Bad credentials", 401)
            expect(self.headers["User-Agent"] and self.headers["X-GitHub-Api-Version"], "A header is missing", 400)
            found = [
                (handler, m) for how, at, handler in ROUTES if how == self.command and (m := re.fullmatch(at, path))
            ]
            expect(found, "Not Found", 404)
            (handler, match), query = found[0], dict(given)
            size, page = min(int(given.pop("per_page", 30)), self.server.page_size), int(given.pop("page", 1))
            value = handler(
                self.server, *(int(p) if p.isdigit() and len(p) < 20 else p for p in match.groups()), **given
            )
        except Rejected as rejection:
            return rejection.args[0], {"message": rejection.args[1]}, {}
        except TypeError as error:
            return 422, {"message": "Validation Failed", "errors": [{"message": str(error)}]}, {}
        if isinstance(value, str):
            return 302, None, {"Location": value}
        if self.command != "GET" or isinstance(value, dict):
            return 201 if self.command == "POST" else 200, value, {}
        under, entries = value if isinstance(value, tuple) else (None, value)
        link = f'<{self.server.url}/repos/{NAME}/{path}?{urlencode({**query, "page": page + 1})}>; rel="next"'
        shown = entries[(page - 1) * size : page * size]
        headers = {"Link": link} if page * size < len(entries) else {}
        return 200, {"total_count": len(entries), under: shown} if under else shown, headers


class GitHubServer(ThreadingHTTPServer):
    def __init__(self, storage):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.storage, self.page_size = f"http://127.0.0.1:{self.server_port}", storage, 100
        self.field = f"github: {{repository: {NAME}, api_url: '{self.url}'}}\n"
        """The line that connects a repository's definition to this server."""
        self.folder = None
        """The git repository, if a test sets one, whose branches pull requests are of and are merged into."""
        self.issues, self.comments, self.reviews, self.runs, self.checks, self.statuses = {}, {}, {}, {}, {}, {}
        self.jobs, self.artifacts, self.downloads, self.on_rerun = {}, {}, {}, {}
        self.requests, self.troubles, self.ids = [], [], count(1001)
        self.began = datetime.now(UTC) - timedelta(hours=1)

    # What a test sets up.

    def issue(self, title="Adding is wrong", body="", labels=(), **more):
        number, now = max(self.issues, default=0) + 1, self.now()
        self.issues[number] = {
            **{"number": number, "title": title, "body": body or None, "state": "open", "user": {"login": "sample"}},
            **{"labels": [{"name": name} for name in labels], "html_url": f"{HOME}/issues/{number}"},
            **{"created_at": now, "updated_at": now, "closed_at": None, **more},
        }
        return self.issues[number]

    def pull(self, title="Mend adding", branch="mend", head="a" * 40, base="main", fork=False, **more):
        sides = {
            "head": {"ref": branch, "sha": head, "repo": {"full_name": "other/calc" if fork else NAME}},
            "base": {"ref": base, "sha": "b" * 40, "repo": REPOSITORY},
        }
        return self.issue(title, **{**sides, "draft": False, "merged_at": None, "mergeable": True, **more})

    def change(self, number, **fields):
        self.issues[number] |= {"updated_at": self.now(), **fields}
        return self.issues[number]

    def close(self, number):
        return self.change(number, state="closed", closed_at=self.now())

    def check(self, head, conclusion="failure", name="tests"):
        status = "completed" if conclusion else "in_progress"
        check = {"id": next(self.ids), "name": name, "head_sha": head, "status": status, "conclusion": conclusion}
        self.checks.setdefault(head, {})[name] = check
        return check

    def run(self, conclusion="failure", branch="main", head="b" * 40, log="", junit=None, rerun=None, **more):
        """Add a workflow run.

        `junit` maps file names to XML. `rerun` is what a rerun gives: a dict of `conclusion`, `log` and `junit`.
        """
        id = next(self.ids)
        self.runs[id] = {
            **{"id": id, "name": "CI", "workflow_id": 7, "head_branch": branch, "head_sha": head, "run_attempt": 0},
            **{"html_url": f"{HOME}/actions/runs/{id}", "repository": REPOSITORY, "head_repository": REPOSITORY},
            **{"pull_requests": None, **more},
        }
        self.on_rerun[id] = rerun or {"conclusion": conclusion, "log": log, "junit": junit}
        self.runs[id]["run_attempt"] += 1
        return self.finish(id, conclusion, log, junit)

    def finish(self, id, conclusion="failure", log="", junit=None):
        """End a run's current attempt. With no conclusion, it is still going."""
        run, job = self.runs[id], next(self.ids)
        run |= {"status": "completed" if conclusion else "in_progress", "conclusion": conclusion}
        run["updated_at"] = self.now()
        self.jobs[id, run["run_attempt"]] = [{"id": job, "name": "tests", "conclusion": conclusion}]
        self.downloads[job] = "".join(f"2026-01-05T10:00:00.0000000Z {line}\n" for line in log.splitlines())
        if junit:
            self.artifact(id, zipped(junit))
        return run

    def artifact(self, run, archive, name="test-results", **more):
        self.downloads[id := next(self.ids)] = archive
        facts = {"id": id, "name": name, "size_in_bytes": len(archive), "expired": False, "created_at": self.now()}
        self.artifacts.setdefault(run, []).append(facts | more)

    def fail(self, matching, status, message="", headers=None, value=None):
        """Answer the next request that matches, as in `POST .*comments`, with this."""
        self.troubles.append((matching, (status, {"message": message} if value is None else value, headers or {})))

    def lose_answer(self, matching):
        """Do what the next such request asks, and hang up."""
        self.troubles.append((matching, None))

    @property
    def writes(self):
        return [(method, path) for method, path, _ in self.requests if method != "GET"]

    def now(self):
        return f"{self.began + timedelta(seconds=next(self.ids) - 1000):%Y-%m-%dT%H:%M:%SZ}"

    def git(self, *args):
        who = ["-c", "user.name=Sample", "-c", "user.email=sample@example.com"]
        done = subprocess.run(["git", *who, *args], cwd=self.folder, capture_output=True, text=True, check=False)
        expect(done.returncode == 0, done.stderr)
        return done.stdout.strip()

    # The API.

    @route("GET", "")
    def _repository(self):
        return REPOSITORY

    @route("GET", "issues")
    def _issues(self, *, state="open", sort="created", direction="desc"):
        expect(state in ("open", "closed", "all") and sort in ("created", "updated"), "Validation Failed")
        found = [self._issue(number) for number, each in self.issues.items() if state in (each["state"], "all")]
        return sorted(found, key=lambda each: each[f"{sort}_at"], reverse=direction == "desc")

    @route("GET", r"issues/(\d+)")
    def _issue(self, number, /):
        expect(issue := self.issues.get(number), "Not Found", 404)
        plain = {name: value for name, value in issue.items() if name not in ("head", "base", "mergeable")}
        return plain | ({"pull_request": {}} if "head" in issue else {})

    @route("GET", "pulls")
    def _pulls(self, *, head=None, **query):
        expect(head is None or head.startswith("octo:"), "head is user:ref-name")
        pulls = [self._pull(each["number"]) for each in self._issues(**query) if "pull_request" in each]
        return [each | {"mergeable": None} for each in pulls if head in (None, f"octo:{each['head']['ref']}")]

    @route("GET", r"pulls/(\d+)")
    def _pull(self, number, /):
        expect("head" in (pull := self.issues.get(number, {})), "Not Found", 404)
        for side in (pull["head"], pull["base"]) if self.folder and pull["state"] == "open" else ():
            side["sha"] = self.git("for-each-ref", "--format=%(objectname)", f"refs/heads/{side['ref']}") or side["sha"]
        return pull

    @route("POST", "pulls")
    def _open_pull(self, *, title, head, base, body=""):
        expect(title.strip() and len(title) <= 256 and len(body) <= 65_536, "Validation Failed")
        expect(not self._pulls(head=f"octo:{head}"), f"A pull request already exists for octo:{head}.")
        self.git("rev-parse", "--verify", f"refs/heads/{base}")
        return self.pull(title, head, self.git("rev-parse", "--verify", f"refs/heads/{head}"), base, body=body)

    @route("PATCH", r"pulls/(\d+)")
    def _close_pull(self, number, /, *, state):
        expect(state == "closed", "Validation Failed")
        return self.close(self._pull(number)["number"])

    @route("PUT", r"pulls/(\d+)/merge")
    def _merge(self, number, /, *, sha, merge_method="merge"):
        pull = self._pull(number)
        expect(merge_method in ("merge", "squash", "rebase"), "Validation Failed")
        expect(pull["state"] == "open" and pull["mergeable"], "Pull Request is not mergeable", 405)
        expect(sha == pull["head"]["sha"], "Head branch was modified. Review and try the merge again.", 409)
        base = pull["base"]
        tree = self.git("merge-tree", "--write-tree", base["sha"], sha)
        commit = self.git("commit-tree", tree, "-p", base["sha"], "-m", f"{pull['title']} (#{number})")
        self.git("update-ref", f"refs/heads/{base['ref']}", commit)
        self.close(number).update(merged_at=self.now(), merge_commit_sha=commit)
        return {"sha": commit, "merged": True, "message": "Pull Request successfully merged"}

    @route("GET", r"pulls/(\d+)/(reviews|comments)")
    def _reviews(self, number, what, /):
        listed = self.reviews.get(self._pull(number)["number"], [])
        return [each for each in listed if ("path" in each) == (what == "comments")]

    @route("GET", r"issues/(\d+)/comments")
    def _comments(self, number, /):
        return self.comments.get(self._issue(number)["number"], [])

    @route("POST", r"issues/(\d+)/comments")
    def _comment(self, number, /, *, body):
        expect(isinstance(body, str) and body.strip() and len(body) <= 65_536, "Validation Failed")
        link = f"{self._issue(number)['html_url']}#issuecomment-{next(self.ids)}"
        self.comments.setdefault(number, []).append({"body": body, "user": {"login": "bot"}, "html_url": link})
        self.change(number)
        return self.comments[number][-1]

    @route("POST", r"issues/(\d+)/labels")
    def _label(self, number, /, *, labels):
        expect(isinstance(labels, list) and labels and all(0 < len(name) <= 50 for name in labels), "Validation Failed")
        names = dict.fromkeys([*(label["name"] for label in self._issue(number)["labels"]), *labels])
        return self.change(number, labels=[{"name": name} for name in names])["labels"]

    @route("GET", r"commits/([0-9a-f]{40})/check-runs")
    def _checks(self, commit, /):
        return "check_runs", list(self.checks.get(commit, {}).values())

    @route("GET", r"commits/([0-9a-f]{40})/status")
    def _statuses(self, commit, /):
        return "statuses", self.statuses.get(commit, [])

    @route("GET", "actions/runs")
    def _runs(self, *, branch=None):
        return "workflow_runs", [run for run in reversed(self.runs.values()) if branch in (None, run["head_branch"])]

    @route("GET", r"actions/runs/(\d+)")
    def _run(self, id, /):
        expect(id in self.runs, "Not Found", 404)
        return self.runs[id]

    @route("GET", r"actions/runs/(\d+)/jobs")
    @route("GET", r"actions/runs/(\d+)/attempts/(\d+)/jobs")
    def _jobs(self, id, attempt=None, /):
        expect(jobs := self.jobs.get((id, attempt or self._run(id)["run_attempt"])), "Not Found", 404)
        return "jobs", jobs

    @route("GET", r"actions/runs/(\d+)/artifacts")
    def _artifacts(self, id, /):
        return "artifacts", self.artifacts.get(self._run(id)["id"], [])

    @route("GET", r"actions/jobs/(\d+)/logs")
    @route("GET", r"actions/artifacts/(\d+)/zip")
    def _download(self, id, /):
        expect(id in self.downloads, "Gone", 410)
        return self.storage.serve(f"/blob/{id}", self.downloads[id], "application/octet-stream")

    @route("POST", r"actions/runs/(\d+)/rerun-failed-jobs")
    def _rerun(self, id, /):
        expect(self._run(id)["conclusion"] == "failure", "This workflow run cannot be retried", 403)
        self.runs[id]["run_attempt"] += 1
        self.finish(id, **self.on_rerun[id])
        return {}


@pytest.fixture
def github(monkeypatch, settings):
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
    monkeypatch.setattr(client, "BETWEEN_WRITES", timedelta())
    with web.running_site() as storage, GitHubServer(storage) as server:
        settings.LOOPCOURT_PRIVATE_HOSTS = [*settings.LOOPCOURT_PRIVATE_HOSTS, storage.host]
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
