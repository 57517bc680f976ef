"""Every error of the API has one shape: a name for programs, and the cause and the fix for people."""

from http import HTTPStatus

from django.http import JsonResponse

from rulings.base.errors import NotAllowed, Refused

NAMES = {400: "refused", 403: "not_allowed", 409: "in_progress", 413: "too_large", 422: "key_reused"}


def error(status: int, cause: str, fix: str, headers: dict[str, str] | None = None) -> JsonResponse:
    name = NAMES.get(status) or HTTPStatus(status).name.lower()
    return JsonResponse({"error": name, "cause": cause, "fix": fix}, status=status, headers=headers)


def refusal(refused: Refused) -> JsonResponse:
    fix = refused.fix or "Correct the request, and send it again."
    return error(403 if isinstance(refused, NotAllowed) else 400, refused.cause, fix)


def database_failure(advice: str) -> JsonResponse:
    return error(503, advice, "Send it again later, once you have seen whether it took effect.")
