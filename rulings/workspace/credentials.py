"""Loopcourt's own credentials, which are kept from tool files and from definitions.

This imports no model, because the child process that describes tool files uses it before Django is set up.
"""

import ctypes
import os
import sys

from django.conf import settings

CREDENTIALS = {
    "DATABASE_URL",
    "REDIS_URL",
    "LOOPCOURT_SECRET_KEY",
    "LOOPCOURT_TOKEN",
    "PGPASSWORD",
    "PGPASSFILE",
    "PGSERVICEFILE",
    "PGSSLKEY",
}
PR_SET_DUMPABLE = 4


def is_credential(variable: str) -> bool:
    """Return whether this environment variable would let its holder into the console's database or API."""
    password = settings.DATABASES["default"].get("PASSWORD")
    return variable in CREDENTIALS or bool(password and os.environ.get(variable) == password)


def hide_from_children() -> None:
    """Keep the user's other processes from reading this one's environment and memory, as Linux would let them."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
