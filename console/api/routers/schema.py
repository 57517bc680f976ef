"""The API's description of itself."""

from console.api.guard import TokenRequest
from console.api.paging import Json
from console.api.root import routes, schema
from rulings.people.models import Scope

router = routes("schema", "OpenAPI", Scope.ADMIN)


@router.get("/openapi.json")
def describe_the_api(request: TokenRequest) -> Json:
    return schema()
