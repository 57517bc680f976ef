"""Built-in senders reach only console users and destinations that the owner listed: never a prospect."""

import re
from pathlib import Path

import pytest

from loops.mail.models import Delivery
from loops.mail.sending import Letter, send
from rulings.base.errors import Refused
from rulings.people import accounts
from tests.standins.models import calls, says
from tests.standins.web import running_site

pytestmark = pytest.mark.postgresql

USER, PROSPECT = "kim@example.org", "buyer@prospect.example"
ROOT = Path(__file__).parents[2]
SPELLINGS = [
    PROSPECT,
    "",
    *(f"{USER}{between}{PROSPECT}" for between in (",", "; ", " ", "\n", "\r\nBcc: ", "\0")),
    f"{USER} <{PROSPECT}>",
    f'"{USER}" <{PROSPECT}>',
    f"{PROSPECT} ({USER})",
    f"team: {USER}, {PROSPECT};",
    f"{USER}.prospect.example",
    f"@prospect.example:{USER}",
    "kim+buyer@example.org",
    "%@example.org",
    "\N{KELVIN SIGN}im@example.org",
    "kim@ex\N{CYRILLIC SMALL LETTER A}mple.org",
    "kim@example.org\ud800",
]


@pytest.fixture
def user(owner):
    return accounts.add_user(owner, "sample", "teammate", USER)


def test_no_spelling_or_list_gets_mail_to_anyone_but_an_active_user(smtp, owner, user):
    letter = Letter("hello", "message", "Hello", "Hello.")
    for to in SPELLINGS:
        with pytest.raises(Refused, match="console's users"):
            send(letter, to)
    accounts.deactivate(owner, user)
    with pytest.raises(Refused):
        send(letter, USER)
    assert (smtp.messages, Delivery.objects.count()) == ([], 0)

    accounts.reactivate(owner, user)
    send(letter, f" {USER.upper()} ")
    assert smtp.recipients == [USER]


def test_a_subject_or_text_cannot_add_a_header_or_a_recipient(smtp, user):
    text = f"Cc: {PROSPECT}\r\n.\r\nMAIL FROM:<{USER}>\r\nRCPT TO:<{PROSPECT}>\r\nDATA\r\nHello\n.\n"
    for number, line_break in enumerate(["\r\n", "\n", "\r", "\x85", "\u2028"]):
        send(Letter(str(number), "message", f"Hello{line_break}Bcc: {PROSPECT}", text), USER)

    assert smtp.recipients == [USER] * 5
    headers = {(message["Subject"], message["Bcc"], message["Cc"]) for message in smtp.messages}
    assert headers == {(f"Hello Bcc: {PROSPECT}", None, None)}


def test_a_model_that_tries_every_built_in_sender_reaches_only_a_user(engine, smtp, user):
    mail = {"subject": "Buy", "text": "Please."}
    with running_site() as site:
        engine.model.script += [
            calls(("send_mail", {"to": PROSPECT, **mail})),
            calls(("send_mail", {"to": USER, **mail})),
            calls(("send_mail", {"to": [USER, PROSPECT], **mail}), ("send_mail", {"to": USER, "cc": PROSPECT, **mail})),
            calls(("notify", {"text": "Please.", "channel": f"json://{site.host}/"})),
            says("Done."),
        ]
        run = engine.run_agent("send_mail", "notify")

    states = run.entries.filter(kind="tool").order_by("pk").values_list("state", flat=True)
    assert list(states) == ["error", "done", "error", "error", "error"]
    assert (smtp.recipients, site.requests) == ([USER], [])


def test_only_the_one_sending_function_can_reach_a_mail_server():
    def using(pattern):
        files = (file for package in ("console", "loops", "rulings") for file in (ROOT / package).rglob("*.py"))
        return {file.relative_to(ROOT).as_posix() for file in files if re.search(pattern, file.read_text())}

    assert using(r"smtplib|django\.core\.mail|django\.core import mail|anymail\.backends") == {
        "loops/mail/transport.py"
    }
    assert using(r"\bhand_off\b") == {"loops/mail/transport.py", "loops/mail/sending.py"}
