"""Every server here is the test's own. A "public" address is only ever led to one of them, so nothing leaves."""

import socket
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import anyio
import psutil
import pytest

from loops.sandbox import bubblewrap, network
from loops.sandbox.bubblewrap import Access
from loops.sandbox.services import Service
from loops.tools import Call
from tests.support.needs import skip_without_sandbox

pytestmark = pytest.mark.slow

PYTHON = Path(sys.executable).resolve()
TOOLCHAIN = PYTHON.parent.parent
NAMES = {"public.test": ["93.184.216.34"], "wiki.test": ["10.9.8.7"], "mixed.test": ["93.184.216.34", "10.9.8.7"]}

CLIENT = """
import http.client, os, sys
for way, host, port in (word.split(",") for word in sys.argv[1:]):
    proxy = os.environ.get("http_proxy", "").removeprefix("http://")
    client = http.client.HTTPConnection(f"{host}:{port}" if way == "direct" else proxy)
    if way == "tunnel":
        client.set_tunnel(f"{host}:{port}")
    try:
        client.request("GET", f"http://{host}:{port}/page" if way == "proxy" else "/page")
        print(client.getresponse().status)
    except OSError as error:
        print(403 if "403" in str(error) else "closed")
"""


class Page(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        self.send_response(200)
        self.end_headers()

    def log_message(self, *args):
        pass


@contextmanager
def serve(listener):
    server = ThreadingHTTPServer(listener.getsockname(), Page, bind_and_activate=False)
    server.socket.close()
    server.socket, server.paths = listener, []
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    try:
        yield server
    finally:
        server.shutdown()


@pytest.fixture
def site(monkeypatch, settings):
    """A server to which every allowed connection is led. `dialled` has the addresses that were asked for."""
    skip_without_sandbox()
    settings.LOOPCOURT_PRIVATE_HOSTS = []
    connect_tcp = anyio.connect_tcp

    async def look_up(host, port, **options):
        name = host.decode()
        if name.endswith(".test") and name not in NAMES:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        found = NAMES.get(name) or [socket.getaddrinfo(name, None)[0][4][0]]
        return [(0, 0, 0, "", (address, 0)) for address in found]

    async def dial(address, port):
        server.dialled.append((address, port))
        return await connect_tcp("127.0.0.1", server.port)

    with socket.create_server(("127.0.0.1", 0)) as listener, serve(listener) as server:
        server.port, server.dialled = listener.getsockname()[1], []
        monkeypatch.setattr(anyio, "getaddrinfo", look_up)
        monkeypatch.setattr(anyio, "connect_tcp", dial)
        yield server


def visit(engine, *targets, online=True):
    return run_python(engine, CLIENT, *targets, online=online)


def run_python(engine, code, *targets, online=True):
    """Return how each request of a command ended, and what the sandbox added to its output."""
    script = f"{PYTHON} -S -c '{code}' {' '.join(targets)}"
    step = {"id": "try", "tool": {"name": "command", "args": {"run": script}}}
    output = engine.run_steps(step, sandbox={"read": [str(TOOLCHAIN)], "network": online}).output["output"]
    answers, _, notes = output.partition("\n\n")
    return answers.split(), notes


def test_a_public_host_is_reached_at_the_checked_address_with_or_without_the_proxy(engine, site):
    said = visit(engine, "proxy,public.test,8081", "tunnel,public.test,8443", "direct,public.test,443")

    assert said == (["200"] * 3, "")
    assert site.dialled == [("93.184.216.34", port) for port in (8081, 8443, 443)]
    assert site.paths == ["/page"] * 3


def test_the_proxy_tells_a_client_not_to_send_another_hosts_request_the_same_way(engine, site):
    code = """
import http.client, os
client = http.client.HTTPConnection(os.environ["http_proxy"].removeprefix("http://"))
client.request("GET", "http://public.test/")
print(client.getresponse().headers["Connection"])
"""

    assert run_python(engine, code) == (["close"], "")


def test_without_the_network_not_even_a_listed_host_is_reached(engine, site, settings):
    settings.LOOPCOURT_PRIVATE_HOSTS = [f"127.0.0.1:{site.port}"]

    said = visit(engine, "direct,public.test,443", f"direct,127.0.0.1,{site.port}", online=False)

    assert (said, site.dialled) == ((["closed"] * 2, ""), [])


def test_a_private_host_is_refused_with_the_entry_that_would_allow_it(engine, site):
    targets = "proxy,wiki.test,80", "tunnel,10.9.8.7,5432", "tunnel,mixed.test,443", "direct,wiki.test,443"

    answers, notes = visit(engine, *targets, "proxy,missing.test,80")

    assert (answers, site.dialled) == (["403", "403", "403", "closed", "502"], [])
    assert "adds wiki.test:443 to LOOPCOURT_PRIVATE_HOSTS" in notes
    assert "could not reach missing.test:80" in notes


def test_this_machine_is_refused_by_each_of_its_addresses_even_if_listed_without_a_port(engine, site, settings):
    own = [each for device in psutil.net_if_addrs().values() for each in device if "%" not in each.address]
    hosts = ["localhost", "127.9.9.9", "0.0.0.0", "2130706433", "[::ffff:127.0.0.1]"]
    hosts += [each.address for each in own if each.family == socket.AF_INET]
    hosts += [f"[{each.address}]" for each in own if each.family == socket.AF_INET6]
    settings.LOOPCOURT_PRIVATE_HOSTS = hosts

    answers, notes = visit(engine, *(f"'proxy,{host},{site.port}'" for host in hosts))

    assert (answers, site.dialled) == (["403"] * len(hosts), [])
    assert "It is this machine" in notes


def test_a_listed_host_is_reached_on_its_port_by_a_program_that_knows_no_proxy(engine, site, settings):
    settings.LOOPCOURT_PRIVATE_HOSTS = ["wiki.test:5432", "10.1.2.3:443", f"localhost:{site.port}"]
    listed = "direct,wiki.test,5432", "direct,10.1.2.3,443", f"direct,localhost,{site.port}"

    answers, _ = visit(engine, *listed, "direct,wiki.test,3128", "tunnel,wiki.test,6379")

    assert answers == ["200", "200", "200", "closed", "403"]
    assert site.dialled[:2] == [("10.9.8.7", 5432), ("10.1.2.3", 443)]


def test_too_many_connections_are_refused_at_once_and_those_that_a_server_ended_do_not_count(engine, site, monkeypatch):
    monkeypatch.setattr(network, "MOST_CONNECTIONS", 2)
    code = """
import socket
held = []
for request in [b"GET / HTTP/1.0\\n\\n"] * 3 + [b""] * 3:
    held.append(client := socket.create_connection(("public.test", 80)))
    client.sendall(request)
    if request or len(held) == 6:
        print(client.makefile().read()[9:12] or "closed")
"""

    answers, notes = run_python(engine, code)

    assert (answers, "2 connections at once" in notes) == (["200", "200", "200", "closed"], True)


@pytest.mark.postgresql
def test_a_ruling_on_a_host_binds_a_command(engine, site):
    ruling = engine.rule(rule={"kind": "forbid_host", "host": "public.test"})

    answers, notes = visit(engine, "tunnel,public.test,443", "direct,PUBLIC.test.,443")

    assert (answers, site.dialled) == (["403", "closed"], [])
    assert f"Ruling {ruling.number}" in notes


@pytest.mark.parametrize("boxed", [True, False])
def test_a_service_is_served_to_its_command_for_as_long_as_that_runs(db, tmp_path, monkeypatch, boxed):
    skip_without_sandbox()
    monkeypatch.setattr(bubblewrap, "is_available", lambda: boxed)
    listeners = []
    service = Service(8400, lambda listener: listeners.append(listener) or serve(listener), lambda url: {"URL": url})
    script = f"echo $URL; {PYTHON} -S -c '{CLIENT}' direct,127.0.0.1,${{URL##*:}}"

    ran = bubblewrap.run(
        script, tmp_path, Access(read=[TOOLCHAIN], services=[service]), seconds=60, call=Call(0, "", "")
    )

    url, status = ran.output.split()
    assert (url == "http://127.0.0.1:8400", status, listeners[0].fileno()) == (boxed, "200", -1)


def test_a_command_does_not_start_if_its_service_cannot(db, tmp_path):
    skip_without_sandbox()

    def broken(listener):
        raise RuntimeError("No relay.")

    with pytest.raises(RuntimeError):
        access = Access(services=[Service(8400, broken, lambda url: {})])
        bubblewrap.run("touch ran", tmp_path, access, seconds=60, call=Call(0, "", ""))

    assert not (tmp_path / "ran").exists()
