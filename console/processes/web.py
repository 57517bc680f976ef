"""The HTTP server."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.core.handlers.wsgi import WSGIHandler

from rulings.errors import Refused
from rulings.law import guards

LARGEST_REQUEST = 50_000_000  # Bytes.


class PersonMarkingHandler(WSGIHandler):
    """A handler that marks each request's thread as a person's.

    Under `serve`, tools run in this process too, and only the threads that answer requests may record a ruling.
    """

    def __call__(self, environ: Any, start_response: Any) -> Any:
        guards.mark_as_person()
        return super().__call__(environ, start_response)


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise Refused(
            f"Cannot listen on port {port} of {host}: {cause}.", "Choose another with --port (0 picks a free one)."
        ) from None


@contextmanager
def answering(listener: socket.socket) -> Iterator[None]:
    """Answer HTTP requests on the socket while the block lasts."""
    from waitress import create_server

    server = create_server(
        PersonMarkingHandler(),
        sockets=[listener],
        threads=8,
        ident="Loopcourt",
        asyncore_use_poll=True,
        max_request_body_size=LARGEST_REQUEST,
        clear_untrusted_proxy_headers=False,  # The settings say which of them Django believes.
    )
    threading.Thread(target=server.run, name="web", daemon=True).start()
    try:
        yield
    finally:
        server.task_dispatcher.shutdown()  # Waits up to five seconds for open requests.
