"""Where links in mail point."""

import ipaddress
from contextlib import suppress
from urllib.parse import urlsplit

from django.conf import settings

DEFAULT_URL = "http://127.0.0.1:8000"
ADDRESS_FILE = "served-at"


def absolute(path: str) -> str:
    """Return a path's URL at the public address, or else where this machine last served the console."""
    return (settings.LOOPCOURT_URL or _remembered_address()) + path


def remember_address(url: str) -> None:
    """Save where the console is served. It goes in a file, since a worker or a command may write the mail."""
    with suppress(OSError):
        (settings.LOOPCOURT_HOME / ADDRESS_FILE).write_text(url)


def links_are_local() -> bool:
    return not settings.LOOPCOURT_URL or is_loopback(urlsplit(settings.LOOPCOURT_URL).hostname or "")


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.lower().rstrip(".").rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified


def _remembered_address() -> str:
    try:
        return (settings.LOOPCOURT_HOME / ADDRESS_FILE).read_text() or DEFAULT_URL
    except OSError:
        return DEFAULT_URL
