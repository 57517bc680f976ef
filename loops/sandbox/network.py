"""The way out of a sandbox that is given the network. It has only a loopback, so this process makes each connection.

A program that obeys the proxy variables asks an HTTP proxy, for any port. For one that does not, such as Maven or ssh,
a name server gives every name a loopback address of its own. A connection to that address is taken for one to the name.
"""

import os
import re
import socket
import struct
from collections.abc import AsyncIterable, AsyncIterator, Iterator, Sequence
from contextlib import contextmanager, suppress
from ipaddress import IPv4Address

import anyio
from anyio.abc import ByteStream, SocketStream, TaskGroup, TaskStatus, UDPSocket
from anyio.streams.buffered import BufferedByteStream
from django.conf import settings
from httpx2 import URL

from loops.providers.event_loop import portal
from loops.sandbox import outbound
from loops.sandbox.services import LOOPBACK, Address
from loops.tools import Call, addresses
from loops.tools.web import endpoint, hostname

# A command cannot bind a port under 1024, so these are never in the way of its own servers.
NAME_SERVER, PROXY = ("127.0.0.2", 53), ("127.0.0.2", 888)
DIRECT_PORTS = (22, 80, 443)
FIRST_STAND_IN = IPv4Address("127.1.0.1")

# Each takes two of this process's file descriptors. More are refused: idle ones could keep them waiting for ever.
MOST_CONNECTIONS = min(1024, os.sysconf("SC_OPEN_MAX") // 4)
MOST_NAMES = 10_000
MOST_REFUSALS = 10
LONGEST_HEAD = 65_536

NAME_FILES = {
    "hosts": f"{LOOPBACK} localhost {socket.gethostname()}\n::1 localhost\n",
    "nsswitch.conf": "hosts: files dns\n",
    "resolv.conf": f"nameserver {NAME_SERVER[0]}\n",
}
PROXY_VARIABLES = {
    **dict.fromkeys(["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"], f"http://{PROXY[0]}:{PROXY[1]}"),
    **dict.fromkeys(["no_proxy", "NO_PROXY"], f"localhost,{LOOPBACK},0.0.0.0,::1,{socket.gethostname()}"),
}

REQUEST_LINE = re.compile(r"([A-Z-]+) (\S+) (HTTP/1\.[01])")
HOP_HEADERS = (b"connection:", b"keep-alive:", b"proxy-")
DNS_QUERY = re.compile(rb"(?P<id>..).{10}(?P<question>(?P<name>[^\0]{1,255})\0(?P<type>..)..)", re.DOTALL)
BROKEN = (OSError, anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.IncompleteRead, anyio.DelimiterNotFound)


class Network:
    """The connections of one command."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self.refusals: list[str] = []
        """A sentence for each of the first hosts that were refused or failed, since few programs show a proxy's."""
        self._connections = 0
        self._stand_ins: dict[str, str] = {}
        self._names: dict[str, str] = {}
        self._listed: dict[tuple[str, int], str] = {}

    def addresses(self) -> list[Address]:
        """Return all that must be listened on inside the sandbox."""
        for entry in settings.LOOPCOURT_PRIVATE_HOSTS:
            if (url := addresses.parse(f"http://{entry}")) and ":" not in url.host and entry == endpoint(url):
                self._listed[self._address_of(hostname(url)), url.port or 80] = hostname(url)
        direct = [("0.0.0.0", port) for port in DIRECT_PORTS]
        return [("udp", *NAME_SERVER), *(("tcp", *address) for address in {PROXY, *direct, *self._listed})]

    @contextmanager
    def serving(self, sockets: Sequence[socket.socket]) -> Iterator[None]:
        """Serve the sockets of those addresses, and end every connection with the block."""
        served, scope = portal().start_task(self._serve, sockets)
        try:
            yield
        finally:
            portal().call(scope.cancel)
            served.result()

    async def _serve(self, sockets: Sequence[socket.socket], task_status: TaskStatus[anyio.CancelScope]) -> None:
        async with anyio.create_task_group() as tasks:
            for each in sockets:
                if each.type == socket.SOCK_DGRAM:
                    tasks.start_soon(self._answer_lookups, each)
                else:
                    tasks.start_soon(self._accept, each, tasks)
            task_status.started(tasks.cancel_scope)

    async def _accept(self, listener: socket.socket, tasks: TaskGroup) -> None:
        listener.setblocking(False)
        while True:
            await anyio.wait_readable(listener)
            try:
                accepted, _ = listener.accept()
            except OSError:  # The client has gone, or this process is out of file descriptors for now.
                await anyio.sleep(0.05)
                continue
            if self._connections < MOST_CONNECTIONS:
                self._connections += 1
                tasks.start_soon(self._take, accepted)
            else:
                accepted.close()
                self._note(f"The sandbox allows {MOST_CONNECTIONS:,} connections at once. Open fewer.")

    async def _take(self, accepted: socket.socket) -> None:
        with suppress(*BROKEN, ValueError):
            address, port = accepted.getsockname()
            async with await SocketStream.from_socket(accepted) as client:
                if (address, port) == PROXY:
                    await self._proxy(BufferedByteStream(client))
                else:
                    await self._forward(client, address, port)
        self._connections -= 1

    async def _forward(self, client: ByteStream, address: str, port: int) -> None:
        host = self._listed.get((address, port)) or self._names.get(address, address)
        if url := addresses.parse(f"http://{host}:{port}"):
            try:
                server = await outbound.connect(url, self.call)
            except (outbound.NotAllowed, OSError) as error:
                self._note(_refusal(url, error))
            else:
                async with server:
                    await _join(client, server, server)

    async def _proxy(self, client: BufferedByteStream) -> None:
        line, *headers = (await client.receive_until(b"\r\n\r\n", LONGEST_HEAD)).split(b"\r\n")
        request = REQUEST_LINE.fullmatch(line.decode("latin-1"))
        method, target, version = request.groups() if request else ("", "", "")
        url = addresses.parse(f"http://{target}" if method == "CONNECT" else target)
        if not url or url.scheme != "http":
            await client.send(_reply("400 Bad Request", "Ask this proxy for an http:// address, or CONNECT."))
            return
        try:
            server = await outbound.connect(url, self.call)
        except (outbound.NotAllowed, OSError) as error:
            status = "502 Bad Gateway" if isinstance(error, OSError) else "403 Forbidden"
            await client.send(_reply(status, self._note(_refusal(url, error))))
            return
        async with server:
            if method == "CONNECT":
                await client.send(b"HTTP/1.1 200 OK\r\n\r\n")
                await _join(client, server, server)
            else:
                await server.send(_closing(f"{method} {url.raw_path.decode()} {version}".encode(), *headers))
                await _join(client, server, _closing_response(BufferedByteStream(server)))

    def _note(self, sentence: str) -> str:
        if sentence not in self.refusals and len(self.refusals) < MOST_REFUSALS:
            self.refusals.append(sentence)
        return sentence

    async def _answer_lookups(self, bound: socket.socket) -> None:
        """Answer DNS queries (RFC 1035) without asking anybody, so that a lookup carries nothing out."""
        async with await UDPSocket.from_socket(bound.dup()) as server:
            async for packet, client in server:
                if query := DNS_QUERY.match(packet):
                    answer = b""
                    if query["type"] == b"\0\1" and len(self._names) < MOST_NAMES:
                        address = IPv4Address(self._address_of(_dotted(query["name"])))
                        answer = struct.pack("!HHHIH4s", 0xC00C, 1, 1, 3600, 4, address.packed)
                    head = struct.pack("!2s5H", query["id"], 0x8180, 1, bool(answer), 0, 0)
                    await server.send((head + query["question"] + answer, client))

    def _address_of(self, host: str) -> str:
        """Return the address at which a command finds the host."""
        with suppress(ValueError):
            return LOOPBACK if host in ("localhost", "0.0.0.0", socket.gethostname()) else str(IPv4Address(host))
        address = self._stand_ins.setdefault(host, str(FIRST_STAND_IN + len(self._stand_ins)))
        self._names[address] = host
        return address


def _dotted(name: bytes) -> str:
    """Spell a name whose labels each follow their length."""
    labels = []
    while name:
        labels.append(name[1 : 1 + name[0]])
        name = name[1 + name[0] :]
    return b".".join(labels).decode(errors="replace").lower()


def _refusal(url: URL, error: Exception) -> str:
    verb = "could not" if isinstance(error, OSError) else "may not"
    why = str(getattr(error, "strerror", None) or error).rstrip(".")
    return f"The sandbox {verb} reach {endpoint(url)[:300]}. {why}."


def _reply(status: str, sentence: str) -> bytes:
    body = f"{sentence}\n".encode()
    return f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n".encode() + body


def _closing(line: bytes, *headers: bytes) -> bytes:
    """Return a head that allows no further request on its connection, since a client's next may be for another host."""
    kept = [header for header in headers if not header.lower().startswith(HOP_HEADERS)]
    return b"\r\n".join([line, *kept, b"Connection: close", b"", b""])


async def _closing_response(server: BufferedByteStream) -> AsyncIterator[bytes]:
    while (head := await server.receive_until(b"\r\n\r\n", LONGEST_HEAD)).startswith(b"HTTP/1.1 1"):
        yield head + b"\r\n\r\n"  # Such as 100 Continue.
    yield _closing(*head.split(b"\r\n"))
    async for chunk in server:
        yield chunk


async def _join(client: ByteStream, server: ByteStream, answer: AsyncIterable[bytes]) -> None:
    """Send the client's bytes to the server and its answer back, until that ends. A client may end first."""

    async def send_up() -> None:
        with suppress(*BROKEN):
            async for chunk in client:
                await server.send(chunk)
        with suppress(*BROKEN):
            await server.send_eof()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(send_up)
        with suppress(*BROKEN):
            async for chunk in answer:
                await client.send(chunk)
        tasks.cancel_scope.cancel()
