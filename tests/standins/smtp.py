"""A real SMTP server on loopback. Ask for the `smtp` fixture, and the console sends through it."""

import asyncio
import email
import email.policy
import threading
from contextlib import contextmanager

import pytest
from aiosmtpd.smtp import SMTP, AuthResult

USERNAME, PASSWORD, SENDER = "console", "smtp-stand-in-password", "Loopcourt <loops@example.org>"


class SmtpServer:
    def __init__(self):
        self.messages = []
        """The mails that it took, each an `EmailMessage` with the envelope's `recipients`."""
        self.unknown = set()
        """The addresses that it refuses."""
        self.busy = {}
        """The 4xx reply with which it turns mail away for now, by command (MAIL, RCPT or DATA)."""
        self.turned_away = 0
        self.then = "answer"
        """What it does once it has kept a mail: "answer", "hang" or "hang up"."""

    @property
    def env(self):
        given = {"SERVICE": "smtp", "SENDER": SENDER, "HOST": "127.0.0.1", "PORT": self.port, "SECURITY": "none"}
        given |= {"USERNAME": USERNAME, "SECRET": PASSWORD}
        return {f"LOOPCOURT_MAIL_{name}": str(value) for name, value in given.items()}

    @property
    def recipients(self):
        return [address for message in self.messages for address in message.recipients]

    def _busy_at(self, command):
        self.turned_away += command in self.busy
        return self.busy.get(command)

    async def handle_MAIL(self, server, session, envelope, address, options):
        if reply := self._busy_at("MAIL"):
            return reply
        envelope.mail_from = address
        return "250 OK"

    async def handle_RCPT(self, server, session, envelope, address, options):
        if not session.authenticated:
            return "530 5.7.0 Authentication required"
        if address in self.unknown:
            return "550 5.1.1 No such user"
        if reply := self._busy_at("RCPT"):
            return reply
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if reply := self._busy_at("DATA"):
            return reply
        message = email.message_from_bytes(envelope.content.replace(b"\r\n", b"\n"), policy=email.policy.default)
        message.recipients = envelope.rcpt_tos
        self.messages.append(message)
        if self.then == "hang":
            await asyncio.Event().wait()
        if self.then == "hang up":
            server.transport.abort()
        return "250 Queued"


def _authenticate(server, session, envelope, mechanism, given):
    return AuthResult(success=(given.login.decode(), given.password.decode()) == (USERNAME, PASSWORD), handled=False)


@contextmanager
def running_smtp():
    server, loop = SmtpServer(), asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()

    def session():
        return SMTP(server, hostname="stand-in", authenticator=_authenticate, auth_require_tls=False, loop=loop)

    async def close():
        listener.close()
        for task in (others := asyncio.all_tasks() - {asyncio.current_task()}):
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)

    listener = asyncio.run_coroutine_threadsafe(loop.create_server(session, "127.0.0.1", 0), loop).result()
    server.port = listener.sockets[0].getsockname()[1]
    try:
        yield server
    finally:
        asyncio.run_coroutine_threadsafe(close(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@pytest.fixture
def smtp(monkeypatch):
    """Make the console send through a server on loopback. For real processes, add `smtp.env` to `console.env`."""
    with running_smtp() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server
