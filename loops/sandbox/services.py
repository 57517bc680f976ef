"""Serving a sandbox's own loopback from this process, although the sandbox has a network namespace to itself."""

import socket
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from loops.tools import ToolError

LOOPBACK = "127.0.0.1"

Address = tuple[str, str, int]
"""The protocol, which is "tcp" or "udp", an IPv4 address and a port."""


@dataclass(frozen=True)
class Service:
    """A server of this process that a command finds on its own loopback, even if it is given no network.

        relay = Service(8400, serve, lambda url: {"OPENAI_BASE_URL": f"{url}/v1"})
        bubblewrap.run(script, folder, Access(services=[relay]), seconds=60, call=call)

    Only that sandbox can connect. The socket has no file and no process of its own, so a kill leaves nothing behind.

    Where there is no bubblewrap, the service gets a free port on this machine's loopback instead, to which any
    program here can connect. So tell the command the address through `variables`, and have the server ask for a token.
    """

    port: int
    serve: Callable[[socket.socket], AbstractContextManager[object]]
    """It is given a listening socket, such as uvicorn's `sockets` takes, and serves it in the background.

    The block is entered before the script starts, and left once all the script's processes are gone.
    """
    variables: Callable[[str], Mapping[str, str]]
    """It is given the address, such as `http://127.0.0.1:8400`, and returns variables for the command."""
    extra_seconds: Callable[[], float] = lambda: 0
    """It says how long the service has kept the command waiting, which does not count against the time limit."""
    has_closed: Callable[[], bool] = lambda: False
    """It says that the service will do no more for the command, which is then ended."""


def listen_inside(pid: int, addresses: Sequence[Address]) -> list[socket.socket]:
    """Return a socket for each address, bound in the network namespace of this process."""
    if not addresses:
        return []
    ours, theirs = socket.socketpair()
    words = [":".join(map(str, address)) for address in addresses]
    command = [sys.executable, "-I", "-S", str(Path(__file__).with_name("bind_in_namespace.py")), str(pid), *words]
    with ours:
        with theirs:
            binder = subprocess.Popen(command, stdin=theirs.fileno(), stderr=subprocess.PIPE, text=True, env={})
        sockets = [socket.socket(fileno=fd) for _ in addresses for fd in socket.recv_fds(ours, 1, 1)[1]]
    error = binder.communicate()[1].strip().rpartition("\n")[2]
    if len(sockets) < len(addresses):
        for each in sockets:
            each.close()
        raise ToolError(f"The sandbox could not be connected ({error}). Allow user namespaces on this machine.")
    for each in sockets:
        each.set_inheritable(False)
    return sockets
