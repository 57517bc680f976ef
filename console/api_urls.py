"""Every module of API operations. The API's guard resolves against this URLconf, so `urls.py` does not include it."""

from django.urls import path

from console.api.root import api
from console.api.routers import (  # noqa: F401
    calibrations,
    definitions,
    evals,
    hunting,
    law,
    leads,
    ledger,
    mail,
    outside,
    repos,
    runs,
    schema,
    workspace,
)

urlpatterns = [path("api/v1/", api.urls)]
