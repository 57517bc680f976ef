"""A web site on loopback, which also takes notifications in the form of apprise's json:// scheme."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers))
        with suppress(ConnectionError):
            self.server.routes.get(self.path, lambda handler: handler.answer(status=404))(self)

    def do_POST(self):
        payload = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.headers["Content-Type"] != "application/json" or not payload.get("message"):
            return self.answer(status=400)
        self.server.posted.append(payload)
        return self.do_GET()

    def answer(self, body=b"", status=200, headers=None):
        """Send a response. `body` is bytes, or an iterator of them, which need not end."""
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.writelines([body] if isinstance(body, bytes) else body)

    def log_message(self, *args):
        pass


class Site(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.routes, self.requests, self.posted = {}, [], []

    def route(self, path, respond):
        self.routes[path] = respond
        return f"http://{self.host}{path}"

    def serve(self, path, body=b"", content_type="text/html; charset=utf-8", status=200, headers=None):
        """Answer `path` with this from now on, and return its address."""
        body = body.encode() if isinstance(body, str) else body
        headers = {"Content-Type": content_type, **(headers or {})}
        return self.route(path, lambda handler: handler.answer(body, status, headers))

    def redirect(self, path, to):
        return self.serve(path, status=302, headers={"Location": to})


@contextmanager
def running_site():
    with Site() as site:
        threading.Thread(target=site.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield site
        finally:
            site.shutdown()
