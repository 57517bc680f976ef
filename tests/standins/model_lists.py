"""`GET /v1/models` of OpenAI and of Anthropic. Every entry is checked against the type in that provider's SDK."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit


def openai_entry(name, shutdown_date=None):
    from openai.types import Model

    entry = Model(id=name, created=1_790_000_000, object="model", owned_by="system", shutdown_date=shutdown_date)
    return entry.model_validate(entry.to_dict()).to_dict(mode="json")


def anthropic_entry(name, retires_at=None):
    from anthropic.types import ModelInfo

    fields = {"id": name, "type": "model", "display_name": name, "created_at": "2026-09-01T00:00:00Z"}
    stage = {"lifecycle": "deprecated" if retires_at else "active", "retires_at": retires_at}
    return ModelInfo.model_validate(fields | stage).to_dict(mode="json")


class ModelListServer(ThreadingHTTPServer):
    """A provider's list of models. Given `instead` (a status, headers and a body), it answers everything with that."""

    def __init__(self, protocol, entries=(), *, key=None, instead=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.protocol, self.entries, self.key, self.instead = protocol, list(entries), key, instead
        self.url, self.headers = f"http://127.0.0.1:{self.server_port}/v1", []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, path, query, headers):
        if path != "/v1/models":
            return 404, _error("not_found_error", "Not found")
        if self.protocol == "openai":
            if self.key and headers.get("authorization") != f"Bearer {self.key}":
                return 401, _error("invalid_request_error", f"Incorrect API key: {headers.get('authorization')}")
            return 200, {"object": "list", "data": self.entries}
        from anthropic._constants import ANTHROPIC_API_VERSION

        if headers.get("x-api-key") != self.key:
            return 401, _error("authentication_error", "invalid x-api-key")
        limit = int(query.get("limit", ["20"])[0])
        if headers.get("anthropic-version") not in (ANTHROPIC_API_VERSION, "2023-06-01") or not 1 <= limit <= 1000:
            return 400, _error("invalid_request_error", "anthropic-version or limit is not valid")
        page = self.entries[:limit]
        ends = {"first_id": page[0]["id"], "last_id": page[-1]["id"]}
        return 200, {"data": page, "has_more": len(self.entries) > limit, **ends}


def _error(kind, message):
    return {"type": "error", "error": {"type": kind, "message": message}}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        address, headers = urlsplit(self.path), {name.lower(): value for name, value in self.headers.items()}
        self.server.headers.append(headers)
        status, body = self.server.answer(address.path, parse_qs(address.query), headers)
        status, extra, text = self.server.instead or (status, {}, json.dumps(body))
        self.send_response(status)
        for name, value in {"content-type": "application/json", **extra}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
