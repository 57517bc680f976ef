"""Where links in mail point."""

import ipaddress
import re
from contextlib import suppress
from urllib.parse import urlsplit

from django.conf import settings

DEFAULT_URL = "http://127.0.0.1:8000"
SERVED_AT = "served-at"
NOTE_LINK = re.compile(r"/note/\d+-[\w-]{43}/")
"""Whoever holds one writes notes in the name of the mail's recipient."""


def absolute(path: str) -> str:
    """At the public address, or else where this machine last served the console."""
    return (settings.LOOPCOURT_URL or _served()) + path


def remember_address(url: str) -> None:
    """In the data folder, since a worker or a command may be what writes the mail."""
    with suppress(OSError):
        (settings.LOOPCOURT_HOME / SERVED_AT).write_text(url)


def links_are_local() -> bool:
    return not settings.LOOPCOURT_URL or is_loopback(urlsplit(settings.LOOPCOURT_URL).hostname or "")


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.lower().rstrip(".").rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified


def _served() -> str:
    try:
        return (settings.LOOPCOURT_HOME / SERVED_AT).read_text() or DEFAULT_URL
    except OSError:
        return DEFAULT_URL
