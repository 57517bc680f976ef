"""The entry point for an ASGI server other than the built-in one. It serves the pages, the API and the gateway."""

import os
from concurrent.futures import ThreadPoolExecutor

import django
from django.db import connection

from console.processes.startup import open_console

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "console.settings")


def _start() -> object:
    django.setup(set_prefix=False)
    from console.processes.application import Application

    open_console()
    connection.close()
    return Application()


# A server may import this module inside its event loop, where Django refuses to use the database.
with ThreadPoolExecutor(1) as thread:
    application = thread.submit(_start).result()
