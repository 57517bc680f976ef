"""Loopcourt's own credentials, which are kept from tool files, and from whatever a definition names."""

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
    """Whether this environment variable would let its holder into the console's database or API."""
    password = settings.DATABASES["default"].get("PASSWORD")
    return variable in CREDENTIALS or bool(password and os.environ.get(variable) == password)


def hide_from_children() -> None:
    """On Linux a program can read the environment and memory of its user's other processes, unless they opt out."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
