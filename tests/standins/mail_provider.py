"""Postmark's sending API on loopback, and its webhooks. Ask for `mail_provider`, and the console sends through it."""

import json
import threading
import uuid
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from django.test import Client
from django.utils import timezone

TOKEN, WEBHOOK_SECRET = "provider-stand-in-token", "provider-stand-in-webhook-secret"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path.startswith("/mailgun/"):  # Its answer to an address that lacks /v3.
            return self.answer(200, message="Mailgun Magnificent API")
        if self.path != "/email":
            return self.answer(404, ErrorCode=404, Message="Not found")
        mail = json.loads(body)
        if self.headers["X-Postmark-Server-Token"] != TOKEN:
            return self.answer(401, ErrorCode=10, Message="Bad or missing API token")
        if self.server.busy:
            self.server.turned_away += 1
            return self.answer(*self.server.busy, ErrorCode=0, Message="Rate limit exceeded")
        if not (mail.get("From") and mail.get("To") and (mail.get("TextBody") or mail.get("HtmlBody"))):
            return self.answer(422, ErrorCode=300, Message="Invalid email request")
        if mail["To"] in self.server.inactive:
            why = f"Found inactive addresses: {mail['To']}. Inactive recipients have bounced or complained."
            return self.answer(422, ErrorCode=406, Message=why)
        mail["MessageID"] = str(uuid.uuid4())
        self.server.messages.append(mail)
        self.server.before_answering(mail)
        return self.answer(self.server.status, ErrorCode=0, Message="OK", To=mail["To"], MessageID=mail["MessageID"])

    def answer(self, status, retry_after=None, **body):
        self.send_response(status)
        if retry_after is not None:
            self.send_header("Retry-After", retry_after)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *args):
        pass


class MailProvider(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.messages = []
        """The mails as they were posted (To, Subject, TextBody, HtmlBody), each with its MessageID."""
        self.inactive, self.status = set(), 200
        self.busy, self.turned_away = None, 0
        """The status with which it turns mail away, and its Retry-After if any."""
        self.before_answering = lambda mail: None

    @property
    def env(self):
        given = {"SERVICE": "postmark", "SENDER": "loops@example.org", "SECRET": TOKEN}
        given |= {"API_URL": f"http://127.0.0.1:{self.server_port}", "WEBHOOK_SECRET": WEBHOOK_SECRET}
        return {f"LOOPCOURT_MAIL_{name}": value for name, value in given.items()}

    def report(self, mail, what, secret=WEBHOOK_SECRET, **changes):
        """Post "delivered", "bounced", "complained" or "delayed" for one of `messages`, and return the response."""
        event, now = {"MessageID": mail["MessageID"], "Metadata": mail.get("Metadata", {})}, timezone.now().isoformat()
        if what == "delivered":
            event |= {"RecordType": "Delivery", "Recipient": mail["To"], "DeliveredAt": now, "Details": "250 OK"}
        else:
            kind = {"bounced": "HardBounce", "complained": "SpamComplaint", "delayed": "Transient"}[what]
            event |= {"RecordType": kind if what == "complained" else "Bounce", "Type": kind, "ID": 42}
            event |= {"Email": mail["To"], "BouncedAt": now, "Details": "550 No such user" if what == "bounced" else ""}
        headers = (
            {} if secret is None else {"Authorization": f"Basic {b64encode(f'loopcourt:{secret}'.encode()).decode()}"}
        )
        return Client().post("/hooks/mail/postmark/", event | changes, "application/json", headers=headers)


@pytest.fixture
def mail_provider(monkeypatch):
    with MailProvider() as provider:
        threading.Thread(target=provider.serve_forever, args=[0.01], daemon=True).start()
        for name, value in provider.env.items():
            monkeypatch.setenv(name, value)
        yield provider
        provider.shutdown()
