"""Which hosts a sandboxed command may reach, and connecting to one on its behalf."""

import errno
import socket
from contextlib import suppress
from ipaddress import ip_address

import anyio
from anyio.abc import SocketStream
from django.conf import settings
from django.db import connection
from httpx2 import URL

from loops.tools import Call
from loops.tools.web import CONNECT_SECONDS, HOST_GUARDS, endpoint, hostname, is_listed, is_public

ELSEWHERE = (errno.EADDRNOTAVAIL, errno.ENETUNREACH, errno.EAFNOSUPPORT, errno.EINVAL)


class NotAllowed(Exception):
    """A command may not connect there. The message says why."""


async def connect(url: URL, call: Call) -> SocketStream:
    """Connect to the URL's host and port, at the very address that was checked. Raise `NotAllowed` or `OSError`."""
    await anyio.to_thread.run_sync(_ask_guards, hostname(url), call)
    answers = await anyio.getaddrinfo(url.raw_host, None, type=socket.SOCK_STREAM)
    addresses = [answer[4][0] for answer in answers]
    _check(url, addresses)
    for address in addresses:
        with suppress(OSError), anyio.move_on_after(CONNECT_SECONDS):
            return await anyio.connect_tcp(address, url.port or 80)
    raise OSError("Nothing answers there")


def _ask_guards(host: str, call: Call) -> None:
    try:
        for guard in HOST_GUARDS.values():
            guard(host, call)
    except Exception as veto:
        raise NotAllowed(str(veto)) from veto
    finally:
        connection.close()  # The thread is borrowed.


def _check(url: URL, addresses: list[str]) -> None:
    if endpoint(url) in settings.LOOPCOURT_PRIVATE_HOSTS:
        return
    # A bare `127.0.0.1` that was listed for a feed must not open the database to commands.
    if any(map(_is_this_machine, addresses)):
        why = "It is this machine, whose ports must be listed one by one."
    elif is_listed(url) or all(is_public(ip_address(address)) for address in addresses):
        return
    else:
        why = "It is a private address."
    raise NotAllowed(f"{why} To allow it, the owner adds {endpoint(url)} to LOOPCOURT_PRIVATE_HOSTS.")


def _is_this_machine(address: str) -> bool:
    """Return whether this machine can send from the address. A list of its interfaces would miss routed ranges."""
    plain = getattr(ip_address(address), "ipv4_mapped", None) or ip_address(address)
    try:
        with socket.socket(socket.AF_INET if plain.version == 4 else socket.AF_INET6, socket.SOCK_DGRAM) as probe:
            probe.bind((str(plain), 0))
            probe.connect(probe.getsockname())  # Nothing is sent. With ip_nonlocal_bind, only this step fails.
    except OSError as error:
        return error.errno not in ELSEWHERE
    return True
