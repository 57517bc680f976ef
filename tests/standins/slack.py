"""Slack on loopback: chat.postMessage, which refuses what Slack refuses, and the signed events that Slack sends."""

import hashlib
import hmac
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import pytest
from django.test import Client

SECRET, TOKEN, TEAM, BOT = "standinsigningsecret", "xoxb-stand-in-token", "T001", "UBOT"
PAGE = "<html>Try again later.</html>"
ARGUMENTS = {"channel", "text", "thread_ts", "parse", "link_names", "mrkdwn", "unfurl_links", "unfurl_media"}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        given = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, error = self.server.troubles.pop(0) if self.server.troubles else (200, self.fault(given))
        if status >= 500 or error in (None, "internal_error", "fatal_error"):  # These can follow a post.
            self.server.posted.append(given)
        self.send_response(status)
        self.send_header("Content-Type", "text/html" if error == PAGE else "application/json")
        if status == 429:
            self.send_header("Retry-After", "20")
        self.end_headers()
        answer = {"ok": False, "error": error} if error else {"ok": True}
        self.wfile.write((PAGE if error == PAGE else json.dumps(answer)).encode())

    def fault(self, given):
        threads = self.server.threads.get(given.get("channel"))
        faults = {
            "unknown_method": self.path != "/api/chat.postMessage",
            "invalid_auth": self.headers["Authorization"] != f"Bearer {TOKEN}",
            "invalid_arguments": given.keys() - ARGUMENTS or given.get("parse") not in (None, "none", "full"),
            "channel_not_found": threads is None,
            "no_text": not given.get("text"),
            "invalid_thread_ts": "thread_ts" in given and given["thread_ts"] not in (threads or ()),
        }
        return next((name for name, applies in faults.items() if applies), None)

    def log_message(self, *args):
        pass


class Slack(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/api/"
        self.posted, self.threads, self.serial = [], {}, count(1)
        self.troubles = []
        """The next answers, each a status and an error, or `PAGE` for a proxy's HTML."""

    @property
    def texts(self):
        return [message["text"] for message in self.posted]

    @property
    def pings(self):
        return [ping for text in self.texts for ping in re.findall(r"<[@!][^>]*>|@(?:here|channel|everyone)", text)]

    def event(self, text, user="U001", channel="D001", **more):
        """Return the event of a direct message or, in a channel, of a mention."""
        number = next(self.serial)
        kind = {"type": "message", "channel_type": "im"} if channel[0] == "D" else {"type": "app_mention"}
        text = text if channel[0] == "D" else f"<@{BOT}> {text}"
        event = {**kind, "user": user, "channel": channel, "text": text, "ts": f"1700000000.{number:06}", **more}
        self.threads.setdefault(channel, set()).add(event.get("thread_ts", event["ts"]))
        return {"type": "event_callback", "team_id": TEAM, "event_id": f"Ev{number}", "event": event}

    def signed(self, payload, secret=SECRET, age=0):
        body, at = payload if isinstance(payload, bytes) else json.dumps(payload).encode(), int(time.time() - age)
        digest = hmac.new(secret.encode(), f"v0:{at}:".encode() + body, hashlib.sha256).hexdigest()
        return body, {"X-Slack-Request-Timestamp": str(at), "X-Slack-Signature": f"v0={digest}"}

    def deliver(self, payload, **signing):
        body, headers = self.signed(payload, **signing)
        return Client(enforce_csrf_checks=True).post("/slack/events", body, "application/json", headers=headers)

    def say(self, text, **more):
        payload = self.event(text, **more)
        assert self.deliver(payload).status_code == 200
        return payload["event"]


@pytest.fixture
def slack(monkeypatch, settings):
    with Slack() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        settings.LOOPCOURT_SLACK_API = server.url
        monkeypatch.setenv("SLACK_SIGNING_SECRET", SECRET)
        monkeypatch.setenv("SLACK_BOT_TOKEN", TOKEN)
        yield server
        server.shutdown()
