"""The operations. The guard resolves against these, so they are no part of the console's own addresses."""

import pkgutil
from importlib import import_module

from django.urls import path

from console.api import routers
from console.api.root import api

for module in pkgutil.iter_modules(routers.__path__):
    import_module(f"{routers.__name__}.{module.name}")

urlpatterns = [path("api/v1/", api.urls)]
