"""The limit on each token's requests. Each web process counts for itself, in Django's default cache."""

from math import ceil

from django.http import HttpRequest, HttpResponse
from ninja.throttling import SimpleRateThrottle

from console.api.schemas import error
from rulings.people.models import Token

A_MINUTE = 3000
LIMIT = f"A token may make {A_MINUTE:,} requests a minute. Past that, the answer is 429 with `Retry-After`."


class TokenThrottle(SimpleRateThrottle):
    """The throttle of one request. It keeps that request's state on itself, so it cannot be shared."""

    def __init__(self, token: Token) -> None:
        super().__init__(f"{A_MINUTE}/min")
        self.token = token

    def get_cache_key(self, request: HttpRequest) -> str:
        return f"requests:{self.token.pk}:{self.token.start}"


def over_the_limit(request: HttpRequest, token: Token) -> HttpResponse | None:
    """Count the request, and return a 429 if the token has made too many."""
    throttle = TokenThrottle(token)
    if throttle.allow_request(request):
        return None
    seconds = ceil(throttle.wait() or 1)
    cause = f"This token has made {A_MINUTE:,} requests in a minute."
    return error(429, cause, f"Send it again in {seconds}s.", {"Retry-After": str(seconds)})
