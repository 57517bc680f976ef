"""One handoff to a mail server. It says "refused" or "deferred" only when the mail certainly did not leave."""

import smtplib
import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parseaddr
from typing import Any

from django.core.mail import EmailMultiAlternatives, get_connection
from django.utils import timezone
from django.utils.http import parse_http_date_safe

from loops.mail.deliveries import Answer
from loops.mail.models import RETRY_FOR, Delivery, Handoff
from loops.mail.servers import Server

TIMEOUT = 20  # Seconds, for each exchange with the server.
REFERENCE = "loopcourt"


def hand_off(server: Server, delivery: Delivery, to: str) -> Answer:
    # Auto-Submitted keeps out-of-office replies away.
    headers = {"Auto-Submitted": "auto-generated"}
    message = EmailMultiAlternatives(delivery.subject, delivery.text, server.sender, [to], headers=headers)
    if delivery.html:
        message.attach_alternative(delivery.html, "text/html")
    return (_by_provider if server.tracked else _by_smtp)(server, message, delivery.reference.hex)


def _by_smtp(server: Server, message: EmailMultiAlternatives, reference: str) -> Answer:
    domain = parseaddr(server.sender)[1].rpartition("@")[2].encode("idna").decode()
    message.extra_headers["Message-ID"] = message_id = f"<{reference}@{domain}>"
    backend = get_connection(
        "django.core.mail.backends.smtp.EmailBackend",
        host=server.host,
        port=server.port,
        username=server.username,
        password=server.secret,
        use_tls=server.security == "starttls",
        use_ssl=server.security == "tls",
        timeout=TIMEOUT,
    )
    connected = False
    try:
        backend.open()
        connected = True
        backend.send_messages([message])
    except smtplib.SMTPRecipientsRefused as error:
        return _smtp_refusal(server, *next(iter(error.recipients.values())))
    except (OSError, ValueError) as error:
        if isinstance(error, smtplib.SMTPResponseException) and error.smtp_code >= 400:
            return _smtp_refusal(server, error.smtp_code, error.smtp_error)
        # A ValueError is an address that cannot be encoded, which is found before anything is sent.
        return _unanswered(server) if connected and isinstance(error, OSError) else _not_reached(server, error)
    finally:
        with suppress(OSError):  # A rude goodbye changes nothing.
            backend.close()
    return Answer(Handoff.ACCEPTED, message_id=message_id)


def _by_provider(server: Server, message: Any, reference: str) -> Answer:
    from anymail.exceptions import AnymailAPIError, AnymailError, AnymailRecipientsRefused

    options = {"server_token" if server.service == "postmark" else "api_key": server.secret}
    options |= {"api_url": server.api_url} if server.api_url else {}
    backend = get_connection(f"anymail.backends.{server.service}.EmailBackend", False, timeout=TIMEOUT, **options)
    message.metadata = {REFERENCE: reference}
    try:
        backend.send_messages([message])
    except AnymailRecipientsRefused:
        return Answer(Handoff.REFUSED, f"{server} will not send to this address: it is invalid, or bounced before.")
    except AnymailAPIError as error:
        not_before = _retry_after(error.response.headers.get("Retry-After", "")) if error.status_code else None
        # A bare 503 can come from a gateway that lost the answer to a mail which it had passed on.
        if error.status_code in (408, 429) or (error.status_code == 503 and not_before):
            return _deferred(server, error.status_code, error.response.text, not_before)
        if error.status_code and 400 <= error.status_code < 500:
            return _refused(server, error.status_code, error.response.text)
        if error.status_code == 200 and "Mailgun Magnificent API" in error.response.text:  # Its "no such address".
            return Answer(Handoff.REFUSED, f"{server} has no API at that address. Give one that ends in /v3.")
        cause = _failure_to_connect(error)
        return _not_reached(server, cause) if cause else _unanswered(server)
    except AnymailError as error:  # From building the request.
        return Answer(Handoff.REFUSED, f"{server} cannot take this mail: {error}")
    return Answer(Handoff.ACCEPTED, message_id=str(message.anymail_status.message_id or ""))


def _failure_to_connect(error: BaseException | None) -> BaseException | None:
    from urllib3.exceptions import ConnectTimeoutError  # A refused connection and an unknown name are kinds of it.

    while error and not isinstance(error, ConnectTimeoutError | ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error and (error.__cause__ or error)


def _retry_after(header: str) -> datetime | None:
    """Read a Retry-After header, which gives either a number of seconds or a date."""
    if (seconds := header.strip()).isdecimal():
        return timezone.now() + timedelta(seconds=min(float(seconds), 2 * RETRY_FOR.total_seconds()))
    moment = parse_http_date_safe(header)
    return datetime.fromtimestamp(moment, UTC) if moment else None


def _smtp_refusal(server: Server, code: int, words: bytes | str) -> Answer:
    """Read an SMTP error, in which a code from 400 to 499 means that the same mail may be taken later."""
    words = words.decode(errors="replace") if isinstance(words, bytes) else words
    return (_deferred if code < 500 else _refused)(server, code, words)


def _deferred(server: Server, code: int, words: str, not_before: datetime | None = None) -> Answer:
    said = f"{code} {words}".strip().rstrip(".")
    return Answer(Handoff.DEFERRED, f"{server} turned it away for now: {said}.", not_before=not_before)


def _refused(server: Server, code: int, words: str) -> Answer:
    return Answer(Handoff.REFUSED, f"{server} refused it: {code} {words}")


def _not_reached(server: Server, error: BaseException) -> Answer:
    why = str(getattr(error, "strerror", None) or error).rstrip(".")
    wrong_setting = isinstance(error, ValueError | ssl.SSLError | smtplib.SMTPException)
    may_pass = not wrong_setting or isinstance(error, smtplib.SMTPServerDisconnected)
    handoff = Handoff.DEFERRED if may_pass else Handoff.REFUSED
    return Answer(handoff, f"{server} could not be used: {why}. Check mail in Settings.")


def _unanswered(server: Server) -> Answer:
    return Answer(Handoff.UNKNOWN, f"{server} did not say whether it took the mail.")
