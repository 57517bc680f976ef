"""What API operations are built from: routers that name who may call them, request bodies and pages of lists."""

from collections.abc import Callable, Iterable
from functools import cache
from importlib import import_module
from typing import Annotated, Any, TypeVar, get_type_hints

from django.conf import settings
from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from ninja import Field, NinjaAPI, Query, Router, Schema
from ninja.errors import HttpError, ValidationError
from ninja.openapi.schema import REF_TEMPLATE, OpenAPISchema
from ninja.operation import Operation
from ninja.parser import Parser
from ninja.security import HttpBearer
from pydantic import ConfigDict

from console.api.guard import TokenRequest
from console.api.schemas import Error, Page, error, refusal
from console.api.throttling import LIMIT
from loops.engine import values
from rulings.base.errors import Refused
from rulings.people import tokens
from rulings.people.access import require
from rulings.people.models import Role, Scope

T = TypeVar("T")
KEY_HEADER = {
    "in": "header",
    "name": "Idempotency-Key",
    "schema": {"type": "string", "maxLength": 200},
    "description": "Sent again with the same request, it gets the first answer.",
}
ERROR_SHAPE = Error.model_json_schema()
ERRORS = {"default": {"description": "An error", "content": {"application/json": {"schema": ERROR_SHAPE}}}}


class Body(Schema):
    """A misspelt field is refused, not dropped."""

    model_config = ConfigDict(extra="forbid")


class StrictJson(Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        return values.parse(request.body.decode("utf-8-sig"))


class BearerToken(HttpBearer):
    """The scope and role that an operation needs. They are checked before the body is read."""

    def __init__(self, scope: Scope, role: Role) -> None:
        super().__init__()
        self.scope, self.role = scope, role

    def authenticate(self, request: Any, token: str) -> Any:
        tokens.require_scope(request.token, self.scope)
        require(request.actor, self.role, f"{request.method} {request.path}")
        return request.token


class ScopedRouter(Router):
    def __init__(self, prefix: str, tag: str, reading: BearerToken, writing: BearerToken) -> None:
        super().__init__()
        self.prefix, self.tag, self.reading, self.writing = prefix, tag, reading, writing

    def add_api_operation(self, path: str, methods: list[str], view_func: Callable[..., Any], **options: Any) -> None:
        needs = self.reading if methods == ["GET"] else self.writing
        extra: dict[str, Any] = {"x-scope": needs.scope.value, "x-role": needs.role.value, "responses": ERRORS}
        if methods != ["GET"]:
            extra["parameters"] = [KEY_HEADER]
        options |= {"auth": needs, "tags": [self.tag], "openapi_extra": extra | (options.get("openapi_extra") or {})}
        options["operation_id"] = f"{self.prefix}_{view_func.__name__}"
        options["response"] = get_type_hints(view_func)["return"]
        # One router holds them all, or the methods of one path could not have different scopes.
        api.default_router.add_api_operation(path, methods, view_func, **options)


api = NinjaAPI(title="Loopcourt", description=LIMIT, version="1", parser=StrictJson(), docs_url=None, openapi_url=None)


def routes(
    prefix: str,
    tag: str,
    scope: str,
    role: Role = Role.OPERATOR,
    *,
    reads: str = Scope.READ,
    read_role: Role = Role.VIEWER,
) -> Router:
    """Return a router whose writes take `scope` and `role`, and whose GETs take `reads` and `read_role`.

    An operation's id is `prefix` and its function's name, which generated clients rely on. Its return annotation is
    the schema of its answer, and `tag` is the heading that the reference lists it under.
    """
    return ScopedRouter(prefix, tag, BearerToken(Scope(reads), read_role), BearerToken(Scope(scope), role))


@api.exception_handler(Refused)
def _refused(request: HttpRequest, raised: Refused) -> HttpResponse:
    return refusal(raised)


@api.exception_handler(Http404)
def _not_found(request: HttpRequest, raised: Http404) -> HttpResponse:
    return error(404, f"There is nothing at {request.path}.", "Check the name or id against its list.")


@api.exception_handler(ValidationError)
def _invalid(request: HttpRequest, raised: ValidationError) -> HttpResponse:
    problems = [f"{'.'.join(map(str, each['loc'][1:]))[:100]}: {each['msg']}." for each in raised.errors[:10]]
    cause = " ".join(problem.removeprefix("body.") for problem in problems)
    return error(400, cause, "See the operation's fields at /api/.")


@api.exception_handler(HttpError)
def _unreadable(request: HttpRequest, raised: HttpError) -> HttpResponse:
    return error(raised.status_code, f"{raised}. {raised.__cause__ or ''}".strip(), "Send one JSON object, in UTF-8.")


class ApiDocument(OpenAPISchema):
    """The OpenAPI document, with the choices of each enum written out where it is used.

    django-ninja files every class under its bare name and keeps the last, and many of our enums are called `State`.
    """

    def operation_details(self, operation: Operation) -> dict[str, Any]:
        details = super().operation_details(operation)
        names = [name for name, part in self.schemas.items() if "enum" in part]
        if enums := {REF_TEMPLATE.format(model=name): self.schemas.pop(name) for name in names}:
            _write_out(enums, [details, self.schemas])
        return details


def _write_out(enums: dict[str, Any], part: Any) -> None:
    if isinstance(part, dict) and part.get("$ref") in enums:
        enum = enums[part.pop("$ref")]
        part |= {"type": enum["type"], "enum": enum["enum"]}
    elif isinstance(part, dict | list):
        for inner in part.values() if isinstance(part, dict) else part:
            _write_out(enums, inner)


@cache
def schema() -> dict[str, Any]:
    """Return the OpenAPI document."""
    import_module(settings.API_URLCONF)
    return dict(ApiDocument(api, "/api/v1/"))


class Window(Schema):
    limit: int = Field(50, ge=1, le=200)
    offset: int = Field(0, ge=0, le=10**9)


Paging = Annotated[Window, Query(...)]


def page(request: TokenRequest, window: Window, rows: Any, describe: Callable[[Any], T]) -> Page[T]:
    """Return the page of a query set or list that `window` asks for, with each row described."""
    return page_of(request, window, rows, lambda some: map(describe, some))


def page_of(request: TokenRequest, window: Window, rows: Any, describe: Callable[[Any], Iterable[T]]) -> Page[T]:
    """Return one page of a query set or list whose rows are cheaper to describe together than one by one."""
    count, end = Paginator(rows, window.limit).count, window.offset + window.limit
    query = request.GET.copy()
    query["offset"] = str(end)
    following = f"{request.path}?{query.urlencode()}" if end < count else None
    return Page(items=list(describe(rows[window.offset : end])), count=count, next=following)
