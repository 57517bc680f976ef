"""The built-in server on a real socket, with a few views and a gateway that only show how they were called."""

import asyncio
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import httpx2
import pytest
from django.http import JsonResponse, StreamingHttpResponse
from django.urls import include, path
from starlette import responses

from console.processes import application, serving
from loops.gateway import hosting
from rulings.law import guards
from tests.support.processes import wait_until

pytestmark = pytest.mark.slow
go_on, happened = threading.Event(), []


def echo(request):
    happened.append("echo")
    seen = {"body": request.read().decode(), "secure": request.is_secure(), "machine": guards.is_machine()}
    return JsonResponse({**seen, "host": request.get_host()})


def download(request):
    def lines():
        happened.append(threading.get_ident())
        yield "first\n"
        go_on.wait(60)
        yield "last\n"

    return StreamingHttpResponse(lines())


urlpatterns = [path("echo", echo), path("download", download), path("", include("console.urls"))]


class Gateway:
    async def __call__(self, scope, receive, send):
        await responses.JSONResponse({"machine": await asyncio.to_thread(guards.is_machine)})(scope, receive, send)

    async def aclose(self):
        happened.append("closed")


class EndlessGateway(Gateway):
    async def __call__(self, scope, receive, send):
        await send({"type": "http.response.start", "status": 200})
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.05)
            happened.append("charged")


@pytest.fixture
def serve(settings, monkeypatch, db):
    settings.ROOT_URLCONF, settings.MIDDLEWARE = __name__, []
    go_on.clear()
    happened.clear()

    @contextmanager
    def serve(gateway=Gateway):
        monkeypatch.setattr(hosting, "import_string", lambda name: gateway)
        with serving.listen("127.0.0.1", 0) as listener, serving.answering(listener):
            try:
                with httpx2.Client(base_url=f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=60) as client:
                    yield client
            finally:
                go_on.set()

    return serve


def begin_request(client, start):
    connection = socket.create_connection((client.base_url.host, client.base_url.port), timeout=60)
    connection.sendall(start)
    return connection


def upload(length):
    return b"POST /echo HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\nhalf" % length


def test_a_page_is_a_persons_and_the_gateway_is_not_even_on_one_connection(serve):
    with guards.other_threads_as_machines(), serve() as client:
        marks = [client.post(path, content="x" * 200_000).json()["machine"] for path in ["/echo", "/gateway/v1"] * 2]
    assert marks == [False, True, False, True]


def test_a_chunked_body_is_read_whole(serve):
    with serve() as client:
        assert client.post("/echo", content=iter([b"a" * 400_000, b"b" * 400_000])).json()["body"] == (
            "a" * 400_000 + "b" * 400_000
        )


def test_a_body_past_the_limit_is_refused_before_the_rest_is_sent(serve, monkeypatch):
    monkeypatch.setattr(application, "LARGEST_REQUEST", 10)
    chunked = b"POST /echo HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\nb\r\n12345678901\r\n"
    with serve() as client:
        for start in (upload(11), chunked):
            with begin_request(client, start) as connection:
                assert connection.recv(12) == b"HTTP/1.1 413"
        assert not happened
        assert client.post("/echo", content="1234567890").status_code == 200


def test_an_unfinished_upload_holds_no_thread_and_never_reaches_a_view(serve, caplog):
    with serve() as client, ExitStack() as uploads:
        for _ in range(application.PAGE_THREADS + 1):
            uploads.enter_context(begin_request(client, upload(8)))
        assert client.get("/echo").status_code == 200
    assert happened == ["echo"] and not caplog.records


def test_downloads_stream_from_a_bounded_pool_while_the_gateway_answers(serve):
    many = application.PAGE_THREADS + 3
    with serve() as client, ThreadPoolExecutor(many) as readers, client.stream("GET", "/download") as first:
        lines = first.iter_lines()
        assert next(lines) == "first"
        others = readers.map(client.get, ["/download"] * many)
        wait_until(lambda: len(happened) >= application.PAGE_THREADS)
        assert client.get("/gateway/v1").status_code == 200
        go_on.set()
        assert list(lines) == ["last"] and {each.text for each in others} == {"first\nlast\n"}
        assert len(set(happened)) == application.PAGE_THREADS


@pytest.mark.parametrize(
    ("believed", "header", "secure"),
    [(True, "X-Forwarded-Proto", True), (True, "X_Forwarded_Proto", False), (False, "X-Forwarded-Proto", False)],
)
def test_only_the_settings_say_which_header_of_a_proxy_is_believed(serve, settings, believed, header, secure):
    settings.SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https") if believed else None
    with serve() as client:
        assert client.get("/echo", headers={header: "https"}).json()["secure"] is secure


def test_a_page_is_refused_under_another_hosts_name(serve):
    with serve() as client:
        assert client.get("/echo", headers={"Host": "elsewhere.example"}).status_code == 400


def test_stopping_cuts_an_open_stream_and_lets_it_record_that_before_the_gateway_closes(serve, monkeypatch, caplog):
    monkeypatch.setattr(serving, "DRAIN_SECONDS", 0)
    with serve(EndlessGateway) as client:
        stream = begin_request(client, b"GET /gateway/v1 HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert stream.recv(1000).startswith(b"HTTP/1.1 200")
    with stream:
        assert stream.recv(1000) == b""  # Not the last chunk, which would pass for a whole reply.
    assert happened == ["charged", "closed"] and "Traceback" not in caplog.text
