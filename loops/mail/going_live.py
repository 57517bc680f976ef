"""The Go live checklist: what must be true before mail with links in it is any use."""

from collections.abc import Iterator
from datetime import datetime
from secrets import token_hex
from typing import Literal, NamedTuple

from django.conf import settings
from django.utils import timezone
from django.utils.crypto import salted_hmac

from loops.engine.models import Pulse
from loops.engine.notices import SILENT_AFTER
from loops.mail import deliveries, links, sending, servers
from loops.mail.models import Delivery, Kind, Probe, State
from rulings.base.database import release_connection
from rulings.base.errors import Refused
from rulings.people.access import log, require
from rulings.people.models import Role, User

PROOF_PATH = "/go-live/proof/"
TIMEOUT = 10  # Seconds.
TITLES = {"address": "Public address", "mail": "Mail", "reports": "Delivery reports", "scheduler": "Scheduler"}


class ChecklistItem(NamedTuple):
    name: Literal["address", "mail", "reports", "scheduler"]
    done: bool
    sentence: str
    at: datetime | None = None
    can_test: bool = False

    @property
    def title(self) -> str:
        return TITLES[self.name]


def checklist() -> list[ChecklistItem]:
    return [_address(), *_mail(), _processes()]


def _address() -> ChecklistItem:
    if links.links_are_local():
        why = (
            f"Links in mail point at {links.absolute('/')}, which opens only on this machine. "
            "Set `LOOPCOURT_URL` to an address that your team's phones can reach, and restart."
        )
        return ChecklistItem("address", False, why)
    url = settings.LOOPCOURT_URL
    if (probe := Probe.objects.filter(name="address", of=url).first()) is None:
        return ChecklistItem("address", False, f"{url} has not been tested.", can_test=True)
    sentence = probe.problem or f"{url} reaches this console."
    return ChecklistItem("address", not probe.problem, sentence, probe.at, can_test=True)


def _mail() -> Iterator[ChecklistItem]:
    try:
        server, why = servers.current(), "Mail is not set up, so it stays in the outbox."
    except Refused as refusal:
        server, why = None, str(refusal)
    if server is None:
        yield ChecklistItem("mail", False, why)
        return
    probe = Probe.objects.filter(name="mail", of=server.fingerprint).first()
    if test := probe.delivery if probe else None:
        sentence = f"Test to {test.address}: {deliveries.handoff_in_words(test)}"
        if test.state in (State.UNTRACKED, State.BOUNCED):
            sentence += " It bounced." if test.fate else " Look in that inbox: plain SMTP does not report delivery."
        done = test.state in (State.UNTRACKED, State.AWAITED, State.UNCONFIRMED, State.DELIVERED)
        yield ChecklistItem("mail", done, sentence, test.tried_at, can_test=True)
    else:
        yield ChecklistItem("mail", False, f"No test has been sent through {server} as it is now set.", can_test=True)
    if server.tracked:
        yield _reports(server, test)


def _reports(server: servers.Server, test: Delivery | None) -> ChecklistItem:
    if not servers.webhook_secret():
        return ChecklistItem("reports", False, f"Make the webhook's address in Settings, and give it to {server}.")
    if test and test.fate:
        return ChecklistItem("reports", True, f"{server} reported on the test mail.", test.fate_at)
    return ChecklistItem("reports", False, f"{server} has not reported on a test mail. Send one, then reload.")


def _processes() -> ChecklistItem:
    pulses = dict(Pulse.objects.values_list("job", "at"))
    for job in ("scheduler", "worker"):
        if job not in pulses or timezone.now() - pulses[job] > SILENT_AFTER:
            fix = f"No {job} is answering. Keep `loopcourt serve`, or `loopcourt {job}`, running."
            return ChecklistItem("scheduler", False, fix, pulses.get(job))
    return ChecklistItem("scheduler", True, "The scheduler and a worker are answering.", pulses["scheduler"])


def proof(challenge: str) -> str:
    """Answer a challenge with the secret key, so that another site at the public address cannot pass the test."""
    return salted_hmac("go live", challenge, algorithm="sha256").hexdigest()


def try_address(by: User) -> Probe:
    require(by, Role.OWNER, "test the public address")
    if not (url := settings.LOOPCOURT_URL):
        raise Refused("There is no public address to test.", "Set `LOOPCOURT_URL`, and restart.")
    log(by, "tested the public address")
    release_connection()
    return Probe.objects.update_or_create(name="address", defaults={"of": url, "problem": _problem_at(url)})[0]


def _problem_at(url: str) -> str:
    import httpx2

    challenge = token_hex(16)
    try:
        with httpx2.stream("GET", url + PROOF_PATH, params={"challenge": challenge}, timeout=TIMEOUT) as response:
            answer = next(response.iter_bytes(100), b"")
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        return f"{url} cannot be reached from this machine: {str(error).rstrip('.')}. Check its DNS and the proxy."
    if response.is_redirect:
        return f"{url} redirects. Set `LOOPCOURT_URL` to the final address, with no sign-in of its own before it."
    if answer != proof(challenge).encode():
        status = response.status_code
        return f"{url} answers with status {status}, but not as this console. Check where the proxy leads."
    return ""


def try_mail(by: User) -> Delivery:
    require(by, Role.OWNER, "send a test mail")
    if (server := servers.current()) is None:
        raise Refused("Mail is not set up, so there is nothing to test.", "Set it up in Settings.")
    if not by.email:
        raise Refused("The test goes to you, and you have no address.", "Give yourself one on the People page.")
    log(by, "sent a test mail", "mail:server")
    text = f"Mail from Loopcourt reaches you. To test links too, open this on your phone:\n\n{links.absolute('/')}\n"
    delivery = sending.send(sending.Letter(f"test:{token_hex(8)}", Kind.TEST, "A test from Loopcourt", text), by.email)
    Probe.objects.update_or_create(name="mail", defaults={"of": server.fingerprint, "delivery": delivery})
    return delivery
