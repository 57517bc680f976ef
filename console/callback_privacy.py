"""Keeps runs' callback addresses from those who may only read.

An address turns up wherever a loop has put it: in arguments, prompts, results, errors and a child's input. So it is
blanked in the one place that every page, API answer and MCP result passes through.
"""

from typing import Any

from django.http import HttpResponse
from django.http.response import HttpResponseBase
from django.utils.deprecation import MiddlewareMixin

from loops.engine import callbacks


class HideCallbackTokensMiddleware(MiddlewareMixin):
    def process_response(self, request: Any, response: HttpResponseBase) -> HttpResponseBase:
        if isinstance(response, HttpResponse) and b"callbacks" in response.content:
            reader = getattr(request, "actor", request.user)  # The API names an actor, for whom a token speaks.
            if not (reader.is_authenticated and callbacks.may_know(reader)):
                response.content = callbacks.without_tokens(response.content.decode("latin-1")).encode("latin-1")
                del response["Content-Length"]
        return response
