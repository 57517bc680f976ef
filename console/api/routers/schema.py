"""The API's description of itself."""

from typing import Any

from console.api.guard import TokenRequest
from console.api.root import routes, schema
from console.api.schemas import Schema
from rulings.people.models import Scope

router = routes("schema", "OpenAPI", Scope.ADMIN)


class OpenApiDocument(Schema):
    """The OpenAPI specification defines what each part holds."""

    openapi: str
    info: dict[str, str]
    paths: dict[str, Any]
    components: dict[str, Any]
    servers: list[Any]


@router.get("/openapi.json")
def describe_the_api(request: TokenRequest) -> OpenApiDocument:
    return OpenApiDocument(**schema())
