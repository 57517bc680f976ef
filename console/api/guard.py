"""The one view behind /api/v1/. It knows the caller and limits the request before any operation is looked for."""

import logging
from typing import cast

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.urls import Resolver404, re_path, resolve
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt

from console.api import receipts
from console.api.errors import database_failure, error
from rulings import outages
from rulings.people import tokens
from rulings.people.models import Token, User
from rulings.workspace.models import zone

LARGEST_BODY = 2_000_000
LONGEST_ADDRESS = 2000
SEE_THE_LIST = "See the operations at /api/."

logger = logging.getLogger(__name__)


class TokenRequest(HttpRequest):
    """For annotations: a request as the guard hands it on. Name it `request`, and give `actor` to services."""

    token: Token
    actor: User


@login_not_required
@csrf_exempt  # No cookie counts here.
@never_cache
def authenticate_and_route(request: HttpRequest) -> HttpResponse:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    token = tokens.authenticate(secret := secret.strip()) if scheme.lower() == "bearer" else None
    if token is None:
        cause = "That token is unknown, expired or revoked." if secret else "The request has no token."
        response = error(401, cause, "Make one at /tokens/, and send `Authorization: Bearer TOKEN`.")
        response["WWW-Authenticate"] = "Bearer"
        return response
    from console.api.throttling import over_the_limit

    # Before a receipt is made, or a 429 would be the key's answer for good.
    if refusal := over_the_limit(request, token):
        return refusal
    length = request.headers.get("Content-Length", "")
    if length.isdecimal() and int(length) > LARGEST_BODY:
        return error(413, f"The body is larger than {LARGEST_BODY:,} bytes.", "Send it in parts.")
    if "%00" in (address := request.get_full_path()) or len(address) > LONGEST_ADDRESS:
        return error(400, f"The address holds a NUL, or is longer than {LONGEST_ADDRESS} characters.", "Correct it.")
    call = cast(TokenRequest, request)
    call.token, call.actor = token, token.actor
    if request.method != "GET" and "Idempotency-Key" in request.headers:
        return receipts.once(call, token, secret, lambda: _answer(call))
    return _answer(call)


def _answer(call: TokenRequest) -> HttpResponse:
    try:
        operation = resolve(call.path_info.rstrip("/"), "console.api.urls")
    except Resolver404:
        return error(404, f"There is no operation at {call.path}.", SEE_THE_LIST)
    try:
        with timezone.override(zone()):
            response: HttpResponse = operation.func(call, **operation.kwargs)
    except Exception as fault:
        logger.exception("The API failed on %s %r.", call.method, call.path)
        if advice := outages.advice(fault):
            return database_failure(advice)
        return error(500, "The console failed, and its log says how.", "See whether it took effect before repeating.")
    if response.status_code == 405:
        allowed = response["Allow"]
        response = error(405, f"{call.path} takes {allowed}, not {call.method}.", SEE_THE_LIST)
        response["Allow"] = allowed
    return response


urlpatterns = [re_path(r"^api/v1/", authenticate_and_route)]
