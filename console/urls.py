"""Every address of the console. Each area lists its own pages, in its `urls.py`."""

from django.urls import include, path, re_path

from console.api.guard import authenticate_and_route
from console.mcp_server.web import mcp
from console.web import status

handler500 = status.server_error

urlpatterns = [
    path("", include("console.ops.urls")),
    path("", include("console.runs.urls")),
    path("", include("console.gateway.urls")),
    path("", include("console.law.urls")),
    path("", include("console.sales.urls")),
    path("", include("console.code.urls")),
    path("", include("console.workspace.urls")),
    path("counts/", status.counts, name="counts"),
    path("signed-in/", status.signed_in, name="signed-in"),
    path("healthz", status.healthz, name="healthz"),
    path("metrics", status.metrics, name="metrics"),
    re_path(r"^api/v1/", authenticate_and_route),
    re_path(r"^mcp/?$", mcp, name="mcp"),
]
