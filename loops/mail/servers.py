"""The settings of the mail server, which come from the environment or else from Settings."""

import os
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from email.utils import parseaddr
from secrets import token_urlsafe
from typing import Any
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError
from django.core.validators import URLValidator, validate_email
from django.db import transaction
from django.utils.crypto import salted_hmac
from django.views.decorators.debug import sensitive_variables

from loops.mail import links
from loops.mail.models import SMTP, SavedServer
from rulings.base.errors import Refused, suggest
from rulings.people.access import log, require
from rulings.people.models import Role, User
from rulings.workspace import secrets

# Anymail's name for each, and its own.
PROVIDERS = {"postmark": "Postmark", "mailgun": "Mailgun", "resend": "Resend", "brevo": "Brevo"}
SERVICES = {SMTP: "SMTP", **PROVIDERS}
PORTS = {"starttls": 587, "tls": 465, "none": 25}
FIELDS = ("service", "sender", "host", "port", "security", "username", "secret", "api_url")
PREFIX = "LOOPCOURT_MAIL_"
# No definition can ask for a secret with a colon in its name.
SECRET, WEBHOOK_SECRET = "mail:secret", "mail:webhook"
WEBHOOK_USER = "loopcourt"


@dataclass(frozen=True)
class Server:
    service: str
    sender: str
    host: str = ""
    port: int | None = None
    security: str = ""
    username: str = ""
    api_url: str = ""
    secret: str = field(default="", repr=False)
    """The SMTP password, or the provider's API key."""

    def __str__(self) -> str:
        return f"{self.host}:{self.port}" if self.service == SMTP else SERVICES[self.service]

    @property
    def tracked(self) -> bool:
        return self.service != SMTP

    @property
    def fingerprint(self) -> str:
        return salted_hmac("mail server", repr(asdict(self)), algorithm="sha256").hexdigest()


def current() -> Server | None:
    if from_environment():
        given = {name: os.environ.get(PREFIX + name.upper()) for name in FIELDS}
        try:
            return parse(given | {"secret": secrets.read(f"{PREFIX}SECRET", even_a_credential=True)})
        except Refused as refusal:
            raise Refused(f"The {PREFIX}* variables cannot be used. {refusal.cause}", refusal.fix) from None
    saved = SavedServer.objects.first()
    return Server(**saved.fields, secret=secrets.read(SECRET) or "") if saved else None


def from_environment() -> bool:
    return bool(os.environ.get(f"{PREFIX}SERVICE", "").strip())


def is_set_up() -> bool:
    return from_environment() or SavedServer.objects.exists()


@sensitive_variables()
def parse(given: Mapping[str, Any]) -> Server:
    typed = {name: str(given.get(name) or "").strip() for name in FIELDS}
    for name, value in typed.items():
        if len(value) > 1000 or not value.isprintable():
            raise Refused(f"The {name} must be one line of at most 1,000 characters.", "Type it again.")
    service, sender = typed["service"].lower(), typed["sender"]
    if service not in SERVICES:
        raise Refused(f"There is no mail service '{service}'.", suggest(service, SERVICES))
    try:
        validate_email(parseaddr(sender)[1] if sender.count("@") == 1 else "")
    except ValidationError:
        raise Refused("The sender must be one address.", "Write it like Loopcourt <loops@example.org>.") from None
    if not (typed["secret"] + typed["username"]).isascii():
        raise Refused("Mail servers take only ASCII in a username, password or key.", "Paste it again.")
    return _parse_smtp(typed) if service == SMTP else _parse_provider(service, typed)


def _parse_smtp(typed: dict[str, str]) -> Server:
    host, security = typed["host"], typed["security"].lower() or ("tls" if typed["port"] == "465" else "starttls")
    if not re.fullmatch(r"[\w.-]+|[0-9a-f]*:[0-9a-f]*:[0-9a-f:]*", host):
        raise Refused("SMTP needs a host.", "Give its name alone, such as smtp.example.org.")
    if security not in PORTS:
        raise Refused(f"There is no security '{security}'.", suggest(security, PORTS))
    port = typed["port"] or str(PORTS[security])
    if not (port.isdecimal() and 0 < int(port) < 65536):
        raise Refused("The port must be from 1 to 65535.", "Leave it empty for the usual one.")
    if bool(typed["username"]) != bool(typed["secret"]):
        raise Refused("SMTP takes a username and a password together.", "Give both, or neither.")
    if typed["secret"] and security == "none" and not links.is_loopback(host):
        raise Refused("The password would cross the network unencrypted.", "Choose STARTTLS or TLS.")
    return Server(SMTP, typed["sender"], host, int(port), security, typed["username"], secret=typed["secret"])


def _parse_provider(service: str, typed: dict[str, str]) -> Server:
    if not typed["secret"]:
        raise Refused(f"{SERVICES[service]} needs its API key as the secret.", "Paste it.")
    if url := typed["api_url"]:
        try:
            URLValidator(["https", "http"])(url)
            if "@" in url or not (url.startswith("https:") or links.is_loopback(urlsplit(url).hostname or "")):
                raise ValidationError("")
        except ValidationError:
            raise Refused(
                "The API address must start with https:// and hold no password.", "Or leave it empty."
            ) from None
    return Server(service, typed["sender"], api_url=url, secret=typed["secret"])


@sensitive_variables()
@transaction.atomic
def save(by: User, **given: Any) -> Server:
    """Save the server. A saved secret is kept only for the same destination, so it cannot be read by redirecting it."""
    require(by, Role.OWNER, "set up mail")
    _refuse_if_from_environment()
    saved = SavedServer.objects.first()
    destination = ("service", "host", "port", "security", "username", "api_url")
    if saved and not given.get("secret"):
        signs_in = given.get("service") != SMTP or given.get("username")
        kept = parse(given | {"secret": secrets.read(SECRET)}) if signs_in else None
        if kept and any(getattr(kept, name) != saved.fields[name] for name in destination):
            raise Refused("The saved password or key is for another server or account.", "Paste the one for this.")
        given["secret"] = kept and kept.secret
    server = parse(given)
    fields = asdict(server)
    if secret := fields.pop("secret"):
        secrets.store(SECRET, secret)
    else:
        secrets.forget(SECRET)
    SavedServer.objects.update_or_create(pk=1, defaults={"fields": fields})
    log(by, f"set mail to go through {server}", "mail:server")
    return server


@transaction.atomic
def remove(by: User) -> None:
    require(by, Role.OWNER, "turn mail off")
    _refuse_if_from_environment()
    if SavedServer.objects.all().delete()[0]:
        secrets.forget(SECRET)
        log(by, "turned mail off", "mail:server")


def _refuse_if_from_environment() -> None:
    if from_environment():
        raise Refused(f"Mail is set by the {PREFIX}* variables.", f"Change those, or unset {PREFIX}SERVICE.")


def webhook_secret() -> str | None:
    return secrets.read(f"{PREFIX}WEBHOOK_SECRET") or secrets.read(WEBHOOK_SECRET)


@transaction.atomic
def new_webhook_address(by: User) -> str:
    """Return an address to paste at the provider. It holds a new secret, so the last one stops working."""
    require(by, Role.OWNER, "make the mail webhook's address")
    if not ((server := current()) and server.tracked):
        raise Refused("Only a provider reports deliveries.", "Choose one first.")
    if secrets.read(f"{PREFIX}WEBHOOK_SECRET"):
        raise Refused(f"The webhook's secret is set by {PREFIX}WEBHOOK_SECRET.", "Change it there.")
    secrets.store(WEBHOOK_SECRET, secret := token_urlsafe(32))
    log(by, "made a new address for the mail webhook", "mail:server")
    return links.absolute(f"/hooks/mail/{server.service}/").replace("://", f"://{WEBHOOK_USER}:{secret}@", 1)
