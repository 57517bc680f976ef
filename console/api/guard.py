"""The checks that every request with an API token passes, and the one view behind /api/v1/."""

import hmac
import logging
from base64 import urlsafe_b64encode
from collections.abc import Callable
from datetime import timedelta
from functools import wraps
from http import HTTPStatus
from math import ceil
from typing import cast

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.db import IntegrityError, transaction
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import Resolver404, re_path, resolve
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from ninja.throttling import SimpleRateThrottle

from rulings import outages
from rulings.base.errors import NotAllowed, Refused
from rulings.people import tokens
from rulings.people.models import Receipt, Token, User
from rulings.workspace.models import zone

# MERGED errors: Every error has one shape: a name for programs, and the cause and the fix for people.


NAMES = {400: "refused", 403: "not_allowed", 409: "in_progress", 413: "too_large", 422: "key_reused"}


def error(status: int, cause: str, fix: str, headers: dict[str, str] | None = None) -> JsonResponse:
    name = NAMES.get(status) or HTTPStatus(status).name.lower()
    return JsonResponse({"error": name, "cause": cause, "fix": fix}, status=status, headers=headers)


def refusal(refused: Refused) -> JsonResponse:
    fix = refused.fix or "Correct the request, and send it again."
    return error(403 if isinstance(refused, NotAllowed) else 400, refused.cause, fix)


def database_failure(advice: str) -> JsonResponse:
    return error(503, advice, "Send it again later, once you have seen whether it took effect.")


# MERGED receipts: Idempotency keys. The key is claimed by a unique row before the work begins, so one of any racers
# does it.


KEPT_FOR = timedelta(hours=24)
LONGEST_KEY = 200


def once(request: HttpRequest, token: Token, secret: str, work: Callable[[], HttpResponse]) -> HttpResponse:
    """Do the work for the first request with this key, and give later ones the same answer.

    An answer may hold a sign-in link, so it is sealed with the token's text, which the database does not have.
    """
    from cryptography.fernet import Fernet

    key = request.headers["Idempotency-Key"]
    if not (0 < len(key) <= LONGEST_KEY and key.isascii() and key.isprintable()):
        return error(400, f"An Idempotency-Key is 1 to {LONGEST_KEY} printable ASCII characters.", "Use a UUID.")
    asked = f"{request.method} {request.get_full_path()}\n".encode() + request.body
    digest = hmac.digest(secret.encode(), asked, "sha256").hex()
    seal = Fernet(urlsafe_b64encode(hmac.digest(secret.encode(), b"receipts", "sha256")))
    Receipt.objects.filter(at__lt=timezone.now() - KEPT_FOR).delete()
    try:
        with transaction.atomic():
            receipt = token.receipts.create(key=key, request_digest=digest)
    except IntegrityError:
        first = token.receipts.filter(key=key).first()
        if first and first.request_digest != digest:
            return error(422, "That Idempotency-Key was used for another request.", "Use a new key for each request.")
        if first is None or first.status is None:
            cause = "The first request with that Idempotency-Key is still at work, or was cut off."
            fix = "Send it again shortly. If this lasts, see whether it took effect."
            return error(409, cause, fix, {"Retry-After": "1"})
        replayed = {"Idempotent-Replayed": "true"}
        return HttpResponse(seal.decrypt(first.answer), "application/json", first.status, headers=replayed)
    response = work()
    answer = seal.encrypt(response.content).decode()
    Receipt.objects.filter(pk=receipt.pk).update(status=response.status_code, answer=answer)
    return response


# MERGED guard: The checks that every request with an API token passes, and the one view behind /api/v1/.


LARGEST_BODY = 2_000_000
LONGEST_ADDRESS = 2000
SEE_THE_LIST = "See the operations at /api/."

logger = logging.getLogger(__name__)


class TokenRequest(HttpRequest):
    """A request that has passed `token_required`. Give its `actor` to services."""

    token: Token
    actor: User


def bearer_secret(request: HttpRequest) -> str:
    """Return the text of the token that the request carries, or "" if it carries none."""
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


def token_of(request: HttpRequest) -> Token | None:
    return tokens.authenticate(secret) if (secret := bearer_secret(request)) else None


def token_required(view: Callable[[TokenRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """Let a request reach the view only with a live token, within that token's rate, and with a body that fits."""

    @login_not_required
    @csrf_exempt  # No cookie counts here.
    @wraps(view)
    def guarded(request: HttpRequest) -> HttpResponse:
        if not (token := token_of(request)):
            sent_one = bearer_secret(request)
            cause = "That token is unknown, expired or revoked." if sent_one else "The request has no token."
            fix = "Make one at /tokens/, and send `Authorization: Bearer TOKEN`."
            return error(401, cause, fix, {"WWW-Authenticate": "Bearer"})
        # It loads django-ninja, which pages do without.

        # Before a receipt is made, or a 429 would be the key's answer for good.
        if refusal := over_the_limit(request, token):
            return refusal
        length = request.headers.get("Content-Length", "")
        if length.isdecimal() and int(length) > LARGEST_BODY:
            return error(413, f"The body is larger than {LARGEST_BODY:,} bytes.", "Send it in parts.")
        request = cast(TokenRequest, request)
        request.token, request.actor = token, token.actor
        return view(request)

    return guarded


@never_cache
@token_required
def authenticate_and_route(request: TokenRequest) -> HttpResponse:
    """Answer any request under /api/v1/. The token is checked before any operation is looked for."""
    if "%00" in (address := request.get_full_path()) or len(address) > LONGEST_ADDRESS:
        return error(400, f"The address holds a NUL, or is longer than {LONGEST_ADDRESS} characters.", "Correct it.")
    if request.method != "GET" and "Idempotency-Key" in request.headers:
        return once(request, request.token, bearer_secret(request), lambda: _call_operation(request))
    return _call_operation(request)


def _call_operation(request: TokenRequest) -> HttpResponse:
    try:
        operation = resolve(request.path_info.rstrip("/"), settings.API_URLCONF)
    except Resolver404:
        return error(404, f"There is no operation at {request.path}.", SEE_THE_LIST)
    try:
        with timezone.override(zone()):
            response: HttpResponse = operation.func(request, **operation.kwargs)
    except Exception as fault:
        logger.exception("The API failed on %s %r.", request.method, request.path)
        if advice := outages.advice(fault):
            return database_failure(advice)
        return error(500, "The console failed, and its log says how.", "See whether it took effect before repeating.")
    if response.status_code == 405:
        allowed = response["Allow"]
        return error(405, f"{request.path} takes {allowed}, not {request.method}.", SEE_THE_LIST, {"Allow": allowed})
    return response


# MERGED throttling: The limit on each token's requests. Each web process counts for itself, in Django's default
# cache.


A_MINUTE = 3000
LIMIT = f"A token may make {A_MINUTE:,} requests a minute. Past that, the answer is 429 with `Retry-After`."


class TokenThrottle(SimpleRateThrottle):
    """A throttle keeps a request's state on itself, so each request makes its own."""

    def __init__(self, token: Token) -> None:
        super().__init__(f"{A_MINUTE}/min")
        self.token = token

    def get_cache_key(self, request: HttpRequest) -> str:
        return f"requests:{self.token.pk}:{self.token.start}"


def over_the_limit(request: HttpRequest, token: Token) -> HttpResponse | None:
    throttle = TokenThrottle(token)
    if throttle.allow_request(request):
        return None
    seconds = ceil(throttle.wait() or 1)
    cause = f"This token has made {A_MINUTE:,} requests in a minute."
    return error(429, cause, f"Send it again in {seconds}s.", {"Retry-After": str(seconds)})


urlpatterns = [
    re_path(r"^api/v1/", authenticate_and_route),
]
