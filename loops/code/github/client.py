"""A client of GitHub's REST API that keeps to its rate limits. The token goes only to the definition's `api_url`."""

import re
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

import httpx2
from django.db import transaction
from django.utils import timezone
from pydantic import BaseModel, ValidationError

from loops.code.github.models import Allowance, Answer
from loops.code.github.payloads import Repository
from loops.code.repos.spec import RepoSpec
from loops.engine import values
from loops.engine.case_law import check_host
from loops.providers.transport import ssl_context
from loops.tools import Call, OutcomeUnknown, ToolError, web
from loops.tools.base import NothingHappened
from rulings.base.database import release_connection
from rulings.base.formats import duration
from rulings.base.specs import in_one_line
from rulings.base.text import sha256_of
from rulings.workspace import secrets

LONGEST_HOLD = timedelta(hours=1)  # The primary limit's own period.
BETWEEN_WRITES = timedelta(seconds=1)
PER_PAGE, MOST_PAGES = 100, 30
LARGEST_ANSWER = 20_000_000
SECONDS = 30
LONGEST_WAIT = timedelta(seconds=10)  # A longer wait for a rate limit is an error, so that it holds no worker.
HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28", "User-Agent": "Loopcourt"}
NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)

M = TypeVar("M", bound=BaseModel)


class GitHubError(ToolError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class RateLimited(GitHubError):
    def __init__(self, until: datetime) -> None:
        wait = duration((until - timezone.now()).total_seconds())
        super().__init__(f"GitHub's rate limit is reached. Nothing is sent to it for {wait}. Try again after that.")
        self.until = until


class Listing(NamedTuple, Generic[M]):
    entries: list[M]
    whole: bool
    """Whether every page was read. If not, what is missing here may well exist."""


class GitHub:
    """One repository's API. Paths are relative, as in `issues/12`. With a `call`, its loop's rulings apply."""

    def __init__(self, repo: RepoSpec, call: Call | None = None) -> None:
        if repo.github is None:
            raise GitHubError(f"The repository {repo.name} is not on GitHub. Add 'github' to its definition.")
        self.repo, self.spec, self.call = repo, repo.github, call
        self._abandoned = call.abandoned if call else threading.Event()
        self._token = secrets.read(self.spec.token_env) or ""
        if not re.fullmatch(r"[!-~]*", self._token):
            raise GitHubError(f"{self.spec.token_env} has a space or an odd character in it. Paste the token again.")
        self.root = _address(f"{self.spec.api_url.rstrip('/')}/repos/{self.spec.repository}")
        self.allowance = sha256_of(f"{self.root.netloc!r} {self._token}")

    @cached_property
    def about(self) -> Repository:
        return self.get(Repository, "")

    def get(self, model: type[M], path: str, **query: Any) -> M:
        return _parse(model, self._read(self._url(path, query))[0])

    def listing(self, model: type[M], path: str, *, under: str = "", pages: int = 0, **query: Any) -> Listing[M]:
        """Read a list, page by page. `under` is the key of the list, where the answer is an object."""
        url, entries = self._url(path, {**query, "per_page": PER_PAGE}), []
        for _ in range(pages or MOST_PAGES):
            page, next_page = self._read(url)
            listed = page.get(under) if under and isinstance(page, dict) else page
            if not isinstance(listed, list):
                raise GitHubError(f"GitHub's answer for {path} is not a list. Check github.api_url.")
            entries += [_parse(model, entry) for entry in listed]
            if not next_page:
                return Listing(entries, whole=True)
            if not self._is_ours(url := _address(next_page, url)):
                raise GitHubError(f"The next page is at {url.host}, which is not the API's host. Check github.api_url.")
        return Listing(entries, whole=False)

    def download(self, path: str) -> bytes:
        """Return a log or an artifact. Those are on another host, which is fetched as an untrusted address."""
        url, response = self._follow(self._url(path), {})
        if response is None:
            check_host(url.raw_host.decode(), self.call)
            response = web.fetch(str(url), max_bytes=LARGEST_ANSWER, call=self.call)
        return response.content

    def write(self, method: str, path: str, body: Mapping[str, Any]) -> Any:
        """Send a change. Raise `GitHubError` if it was not made, and `OutcomeUnknown` if there is no telling."""
        if not self._token:
            raise GitHubError(f"Writing to GitHub needs a token. Set {self.spec.token_env}, or paste it in Settings.")
        response = self._send(method, self._url(path), {}, values.plain(dict(body)))
        if response.is_redirect:
            raise GitHubError(f"{self.spec.repository}/{path} has moved. If it was renamed, change github.repository.")
        try:
            return values.parse(response.text) if response.content else None
        except ValueError:
            raise OutcomeUnknown(f"GitHub's answer to {method} {path} could not be read.") from None

    def _read(self, url: httpx2.URL) -> tuple[Any, str]:
        """Return a page's JSON and the address of the next, from the stored answer if GitHub says that it holds."""
        kept = Answer.objects.filter(pk=(digest := sha256_of(str(url)))).first()
        last, response = self._follow(url, {"If-None-Match": kept.etag} if kept else {})
        if response is None:
            raise GitHubError(f"GitHub redirected to {last.host}, which is not the API's host. Check github.api_url.")
        if kept and response.status_code == 304:
            return values.parse(kept.body), kept.next_page
        try:
            page = values.parse(response.text)
        except ValueError:
            raise GitHubError(f"{url.host} did not answer in JSON. Check github.api_url.") from None
        next_page = response.links.get("next", {}).get("url", "")
        # An ETag is of the body alone, so a full last page can gain a successor and still be "not modified".
        may_grow = isinstance(page, list) and len(page) >= PER_PAGE and not next_page
        if (etag := response.headers.get("etag")) and not may_grow:
            fresh = {"etag": etag, "body": values.safe_text(response.text), "next_page": next_page}
            Answer.objects.update_or_create(pk=digest, defaults={**fresh, "at": timezone.now()})
        return page, next_page

    def _follow(self, url: httpx2.URL, headers: Mapping[str, str]) -> tuple[httpx2.URL, httpx2.Response | None]:
        """Follow redirects. Return the last address, and its response unless it is on another host."""
        for _ in range(web.MAX_REDIRECTS + 1):
            response = self._send("GET", url, headers)
            if not response.has_redirect_location:
                return url, response
            if not self._is_ours(url := _address(response.headers["location"], url)):
                return url, None
        raise GitHubError(f"GitHub redirected more than {web.MAX_REDIRECTS} times. Check github.api_url.")

    def _send(self, method: str, url: httpx2.URL, headers: Mapping[str, str], body: Any = None) -> httpx2.Response:
        check_host(url.raw_host.decode(), self.call)
        for _ in range(2):  # A request that a rate limit turned away did nothing, so it is safe to send once more.
            if until := _held_until(self.allowance):
                if until - timezone.now() > LONGEST_WAIT:
                    raise RateLimited(until)
                self._wait(until)
            self._wait(timezone.now() if method == "GET" else reserve_write(self.allowance))
            response = self._exchange(method, url, headers, body)
            said = _message(response) if response.is_error else ""
            refused = _is_rate_limited(response.status_code, response.headers, said)
            _record_limits(self.allowance, response.headers, refused=refused)
            if refused:
                continue
            if response.is_server_error and method != "GET":
                raise OutcomeUnknown(f"GitHub answered {response.status_code}, and may have done it all the same.")
            if response.is_error:
                raise self._error(response.status_code, url, said)
            return response
        raise RateLimited(_held_until(self.allowance) or timezone.now())

    def _exchange(self, method: str, url: httpx2.URL, headers: Mapping[str, str], body: Any) -> httpx2.Response:
        headers = {**HEADERS, **headers, **({"Authorization": f"Bearer {self._token}"} if self._token else {})}
        deadline, content, tls = time.monotonic() + SECONDS, bytearray(), ssl_context()
        try:
            with httpx2.stream(method, url, headers=headers, json=body, timeout=SECONDS, verify=tls) as response:
                for chunk in response.iter_bytes():
                    content += chunk
                    if len(content) > LARGEST_ANSWER or time.monotonic() > deadline:
                        raise httpx2.ReadError(f"it is over {LARGEST_ANSWER:,} bytes or {SECONDS} seconds long")
        except httpx2.HTTPError as error:
            why = secrets.redact(str(error).rstrip(".") or type(error).__name__)
            if method != "GET" and not isinstance(error, NEVER_SENT):
                raise OutcomeUnknown(f"The request went to GitHub, and its answer was lost: {why}.") from None
            raise GitHubError(f"There was no answer from {url.host}: {why}. Try again later.") from None
        decoded = [pair for pair in response.headers.raw if not pair[0].lower().startswith(b"content-")]
        return httpx2.Response(response.status_code, headers=decoded, content=bytes(content))

    def _wait(self, until: datetime) -> None:
        release_connection()
        if self._abandoned.wait(max(0, (until - timezone.now()).total_seconds())):
            raise NothingHappened

    def _error(self, status: int, url: httpx2.URL, said: str) -> GitHubError:
        token = self.spec.token_env
        fixes = {
            401: f"Replace the token in {token}.",
            403: f"Check the permissions of the token in {token}.",
            404: f"Check that it exists, and that {token} {'may see it' if self._token else 'is set'}.",
        }
        fix = "Try again later." if status >= 500 else fixes.get(status, "")
        return GitHubError(" ".join(filter(None, [f"GitHub answered {status} for {url.path}.", said, fix])), status)

    def _url(self, path: str, query: Mapping[str, Any] | None = None) -> httpx2.URL:
        return httpx2.URL(f"{self.root}/{path}".rstrip("/"), params=query or None)

    def _is_ours(self, url: httpx2.URL) -> bool:
        return (url.scheme, url.netloc) == (self.root.scheme, self.root.netloc)


@contextmanager
def ignoring(*statuses: int) -> Iterator[None]:
    """Leave the block quietly if a request in it is answered with one of these statuses."""
    try:
        yield
    except ToolError as error:
        if getattr(error, "status", None) not in statuses:
            raise


def _address(link: str, base: httpx2.URL | None = None) -> httpx2.URL:
    try:
        return base.join(link) if base else httpx2.URL(link)
    except (httpx2.InvalidURL, ValueError):
        raise GitHubError(f"{link[:100]!r} is not a web address. Check github.api_url.") from None


def _parse(model: type[M], given: Any) -> M:
    try:
        return model.model_validate(given)
    except ValidationError as error:
        raise GitHubError(f"GitHub's answer is not what its API describes. {in_one_line(error)[:300]}") from None


def _message(response: httpx2.Response) -> str:
    try:
        said = values.parse(response.text)
        details = [each.get("message") if isinstance(each, dict) else each for each in said.get("errors", [])]
        return ": ".join(filter(None, [said["message"], *details]))[:500].rstrip(".") + "."
    except (ValueError, AttributeError, KeyError, TypeError):
        return ""


def _is_rate_limited(status: int, headers: Mapping[str, str], message: str) -> bool:
    """Return whether a rate limit turned the request away. A 403 can also mean a lack of permission."""
    signs = "retry-after" in headers or headers.get("x-ratelimit-remaining") == "0" or "rate limit" in message.lower()
    return status == 429 or (status == 403 and signs)


def backoff(headers: Mapping[str, str], refusals: int, now: datetime) -> timedelta:
    """Return how long to send nothing after an answer. `refusals` counts those in a row, this one included."""
    waits = []
    if headers.get("x-ratelimit-remaining") == "0" and (reset := _number(headers.get("x-ratelimit-reset"))):
        waits.append(datetime.fromtimestamp(reset + 1, UTC) - now)
    if refusals and (seconds := _number(headers.get("retry-after"))):
        waits.append(timedelta(seconds=seconds))
    wait = max([timedelta(), *waits])
    if refusals > 1 or (refusals and not wait):
        wait = max(wait, timedelta(minutes=2 ** min(refusals - 1, 6)))
    return min(wait, LONGEST_HOLD)


def _held_until(digest: str) -> datetime | None:
    held = Allowance.objects.filter(pk=digest, held_until__gt=timezone.now())
    return held.values_list("held_until", flat=True).first()


def _record_limits(digest: str, headers: Mapping[str, str], *, refused: bool) -> None:
    """Record what an answer says of the rate limit, so that every worker holds back."""
    if not refused and headers.get("x-ratelimit-remaining") != "0":
        if (was_refused := Allowance.objects.filter(pk=digest, refusals__gt=0)).exists():
            was_refused.update(refusals=0)
        return
    with transaction.atomic():
        allowance, now = _lock_allowance(digest), timezone.now()
        allowance.refusals = allowance.refusals + 1 if refused else 0
        allowance.held_until = max(allowance.held_until or now, now + backoff(headers, allowance.refusals, now))
        allowance.save()


@transaction.atomic
def reserve_write(digest: str) -> datetime:
    """Reserve a time for one write, since GitHub asks for a second between writes."""
    allowance = _lock_allowance(digest)
    turn = max(allowance.next_write_at, timezone.now())
    allowance.next_write_at = turn + BETWEEN_WRITES
    allowance.save()
    return turn


def _lock_allowance(digest: str) -> Allowance:
    return Allowance.objects.select_for_update().get_or_create(pk=digest)[0]


def _number(header: str | None) -> int:
    return int(header) if header and header.isdecimal() and len(header) <= 10 else 0
