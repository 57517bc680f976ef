import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from loops.engine.models import Pulse
from loops.mail import going_live, servers
from loops.mail.models import Delivery, SavedServer
from rulings.base.errors import Refused
from rulings.workspace.models import Secret
from tests.standins.mail_provider import TOKEN
from tests.standins.smtp import PASSWORD, running_smtp
from tests.standins.web import running_site
from tests.support.operating import client_of

SMTP = {"service": "smtp", "sender": "loops@example.org", "host": "smtp.example.org"}


def done():
    return {item.name: item.done for item in going_live.checklist()}


def test_the_owner_sets_up_smtp_and_sends_what_waited_in_the_outbox(owner, mail):
    client, waiting = client_of(owner), mail()
    outbox = client.get("/deliveries/?state=outbox")
    assert [row["mail"] for row in outbox.context["rows"]] == [waiting] and "only on this machine" in outbox.text

    with running_smtp() as smtp:
        typed = SMTP | {"host": "127.0.0.1", "port": smtp.port, "security": "none", "username": "console"}
        client.post("/settings/mail/?by=smtp", typed | {"secret": PASSWORD})
        assert client.post("/settings/mail/?by=smtp", typed).status_code == 302  # The password is kept,
        moved = client.post("/settings/mail/?by=smtp", typed | {"username": "other"})
        assert moved.status_code == 200 and "another server" in moved.text  # but is not sent anywhere new.
        assert PASSWORD not in f"{client.get('/settings/mail/').text}{SavedServer.objects.get().fields}"

        assert "you have no address" in client.post("/go-live/mail/", follow=True).text
        client.post(f"/people/{owner.pk}/email/", {"email": "owner@example.org"})
        assert not done()["mail"]
        client.post("/go-live/mail/")
        assert done()["mail"]
        for _ in range(2):
            client.post(f"/deliveries/{waiting.pk}/send/")
        assert smtp.recipients == ["owner@example.org", "Seller@example.org"]

    client.post("/settings/mail/?by=smtp", typed | {"sender": "other@example.org"})
    assert not done()["mail"]
    client.post("/settings/mail/off/")
    assert (servers.current(), Secret.objects.count()) == (None, 0)


def test_a_provider_is_live_once_it_has_reported_on_a_test(owner, mail_provider, monkeypatch):
    client = client_of(owner)
    typed = {"service": "postmark", "sender": "loops@example.org", "secret": TOKEN}
    typed["api_url"] = mail_provider.env["LOOPCOURT_MAIL_API_URL"]
    assert client.post("/settings/mail/", typed).context["from_environment"]
    assert not SavedServer.objects.exists()
    for name in mail_provider.env:
        monkeypatch.delenv(name)
    client.post("/settings/mail/", typed)
    client.post(f"/people/{owner.pk}/email/", {"email": "owner@example.org"})
    old, new = (re.search(r"loopcourt:(\S+)@", client.post("/settings/mail/webhook/").text)[1] for _ in range(2))
    client.post("/go-live/mail/")

    assert mail_provider.report(mail_provider.messages[0], "delivered", old).status_code == 401
    assert done() == {"address": False, "mail": True, "reports": False, "scheduler": False}
    mail_provider.report(mail_provider.messages[0], "delivered", new)
    Pulse.objects.bulk_create(Pulse(job, timezone.now()) for job in ("scheduler", "worker"))
    assert done() == {"address": False, "mail": True, "reports": True, "scheduler": True}
    assert client.get("/go-live/").context["left"] == 1


def test_the_public_address_must_lead_to_this_very_console(owner, settings, live_server, monkeypatch):
    settings.LOOPCOURT_URL = live_server.url
    assert going_live.try_address(owner).problem == ""
    assert not done()["address"]  # It works, but only on this machine.
    with running_site() as site:
        monkeypatch.setattr(going_live, "token_hex", lambda size: "abc")
        site.serve("/go-live/proof/?challenge=abc", "Welcome")
        settings.LOOPCOURT_URL = f"http://{site.host}"
        problem = going_live.try_address(owner).problem
        assert "status 200" in problem and "this console" in problem


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"service": "postmrk"}, "Did you mean 'postmark'"),
        ({"service": "resend"}, "needs its API key"),
        ({"service": "resend", "secret": "k", "api_url": "http://example.org"}, "must start with https"),
        ({"sender": "a@example.org\nBcc: b@example.org"}, "one line"),
        ({"sender": "a@example.org, b@example.org"}, "one address"),
        ({"host": "smtp://example.org"}, "name alone"),
        ({"port": "99999"}, "1 to 65535"),
        ({"username": "a", "secret": "b", "security": "none"}, "unencrypted"),
    ],
)
def test_a_server_that_cannot_work_is_refused_with_the_cause(changes, why):
    with pytest.raises(Refused, match=why):
        servers.parse(SMTP | changes)


def test_only_its_recipient_and_owners_read_a_mail_and_it_stays_text(mail, owner, operator, teammate):
    sent = mail(subject="<b>Cards</b>", text="<i>signed-link</i>", html="<p>signed-link</p>")
    page, whole = sent.get_absolute_url(), f"{sent.get_absolute_url()}as-sent/"
    for reader in (owner, teammate):
        text = client_of(reader).get(page).text
        assert "&lt;i&gt;signed-link" in text and "<b>" not in text
        policy = client_of(reader).get(whole)["Content-Security-Policy"]
        assert "sandbox allow-popups allow-popups-to-escape-sandbox" in policy  # Or a note box could not post.
    other = client_of(operator)
    assert "signed-link" not in other.get(page).text
    assert {other.get(path).status_code for path in (whole, "/settings/mail/", "/go-live/")} == {403}
    assert other.post(f"/people/{operator.pk}/email/", {"email": "a@example.org"}).status_code == 403


@pytest.mark.postgresql
def test_a_bounce_is_on_today_until_dismissed_and_in_deliveries_for_good(mail_provider, mail, operator, mail_notices):
    client = client_of(operator)

    def queries():
        with CaptureQueriesContext(connection) as made:
            client.get("/deliveries/")
        return len(made)

    mail()
    mail_provider.report(mail_provider.messages[0], "bounced")
    few = queries()
    mail("two"), mail("three")
    assert queries() <= few
    assert mail_notices()[0].key in client.get("/").text

    client.post("/today/dismiss/", {"key": mail_notices()[0].key})

    assert "mail:bounced" not in client.get("/").text
    assert "550 No such user" in client.get("/deliveries/?state=trouble&q=seller").text
    assert Delivery.objects.filter(dismissed=True).count() == 1
