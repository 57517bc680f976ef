import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import time_machine
from django.db import connection, transaction
from django.utils import timezone

from loops.mail import deliveries, links, sending
from loops.mail.models import Delivery
from rulings.base.errors import NotAllowed, Refused
from rulings.people.accounts import change_email


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def test_smtp_takes_both_parts_once_and_delivery_is_said_to_be_unknowable(smtp, mail, mail_notices):
    first, again = mail(subject="Café", html="<p>Three cards.</p>"), mail()

    (message,) = smtp.messages
    assert (message.recipients, message["Subject"], again) == (["Seller@example.org"], "Café", first)
    assert [part.get_content().strip() for part in message.iter_parts()] == ["Three cards.", "<p>Three cards.</p>"]
    with time_machine.travel(timezone.now() + timedelta(days=2)):
        (row,) = deliveries.summary(first.tried_at, ["cards"])
        assert mail_notices() == []
    assert (row["handed_off"], row["message_id"]) == (True, message["Message-ID"].strip())
    assert row["state"] == "untracked" and "Cannot be known" in row["delivery"]
    assert deliveries.summary(first.tried_at, ["alert"]) == []


@pytest.mark.postgresql
def test_racing_senders_send_one_copy(transactional_db, smtp, mail):
    def race(_):
        try:
            return mail().pk
        finally:
            connection.close()

    with ThreadPoolExecutor(6) as pool:
        assert len(set(pool.map(race, range(6)))) == 1
    assert len(smtp.messages) == 1


@pytest.mark.postgresql
def test_mail_cannot_be_sent_inside_a_transaction(smtp, mail):
    with pytest.raises(RuntimeError, match="durable"), transaction.atomic():
        mail()
    assert smtp.messages == []


def test_with_no_server_send_mail_succeeds_into_the_outbox_and_today_says_so(engine, mail, noticed_states):
    args = {"to": "seller@example.org", "subject": "Hi", "text": "Hello."}
    run = engine.run_steps({"id": "mail", "tool": {"name": "send_mail", "args": args}})

    assert (run.state, run.output["sent"]) == ("succeeded", False)
    assert noticed_states() == ["outbox"]
    assert Delivery.objects.values_list("handoff", "run", "text").get() == ("outbox", run.pk, "Hello.")


@pytest.mark.postgresql
def test_a_refused_mail_can_be_sent_again_to_a_mended_address(smtp, mail, mail_notices, owner, teammate):
    smtp.unknown.add("Seller@example.org")
    refused = mail()
    assert "550 5.1.1 No such user" in mail_notices()[0].detail
    with pytest.raises(NotAllowed):
        sending.send_again(teammate, refused)

    change_email(owner, teammate, "sales@example.org")
    sent = sending.send_again(owner, Delivery.objects.get())

    assert (sent.pk, sent.state, smtp.recipients, mail_notices()) == (
        refused.pk,
        "untracked",
        ["sales@example.org"],
        [],
    )


@pytest.mark.parametrize("name", ["PORT", "SECRET", "SECURITY", "SENDER"])
def test_a_mail_that_a_wrong_setting_held_back_goes_on_the_next_try(smtp, mail, monkeypatch, closed_port, name):
    wrong = {"PORT": str(closed_port), "SECRET": "not the password", "SECURITY": "starttls", "SENDER": "nobody"}
    with monkeypatch.context() as patch:
        patch.setenv(f"LOOPCOURT_MAIL_{name}", wrong[name])
        assert (mail().state, smtp.messages) == ("deferred" if name == "PORT" else "refused", [])
    with time_machine.travel(timezone.now() + timedelta(minutes=1)):
        assert (mail().state, len(smtp.messages)) == ("untracked", 1)


@pytest.mark.postgresql
def test_a_mail_whose_answer_was_lost_is_never_sent_again(smtp, mail, noticed_states, owner):
    smtp.then = "hang up"
    lost = mail()
    smtp.then = "answer"

    assert (lost.state, mail().state, len(smtp.messages)) == ("unknown", "unknown", 1)
    assert noticed_states() == ["unknown"]
    with pytest.raises(Refused, match="not sent again"):
        sending.send_again(owner, lost)


def test_a_providers_refusal_is_certain_and_its_server_error_is_not(mail_provider, mail, monkeypatch, closed_port):
    for name, wrong in [("SECRET", "not the token"), ("API_URL", f"http://127.0.0.1:{closed_port}")]:
        with monkeypatch.context() as patch:
            patch.setenv(f"LOOPCOURT_MAIL_{name}", wrong)
            assert mail(name).state == ("refused" if name == "SECRET" else "deferred")
    mail_provider.inactive.add("Seller@example.org")
    assert (mail().state, mail_provider.messages) == ("refused", [])

    mail_provider.inactive.clear()
    mail_provider.status = 500
    assert (mail().state, mail().state, len(mail_provider.messages)) == ("unknown", "unknown", 1)

    mail_provider.report(mail_provider.messages[0], "delivered")
    assert (mail().state, mail().message_id) == ("delivered", mail_provider.messages[0]["MessageID"])


@pytest.mark.parametrize("service", ["mailgun", "resend", "brevo"])
def test_the_other_providers_are_asked_and_their_refusal_is_read(mail_provider, mail, monkeypatch, service):
    monkeypatch.setenv("LOOPCOURT_MAIL_SERVICE", service)
    assert mail(html="<p>Hello.</p>").handoff_detail.startswith(f"{service.title()} refused it: 404")


def test_a_mail_to_a_wrong_mailgun_address_never_left_although_the_status_is_200(mail_provider, mail, monkeypatch):
    monkeypatch.setenv("LOOPCOURT_MAIL_SERVICE", "mailgun")
    monkeypatch.setenv("LOOPCOURT_MAIL_API_URL", mail_provider.env["LOOPCOURT_MAIL_API_URL"] + "/mailgun")
    assert mail().state == "refused" and "/v3" in mail().handoff_detail


def test_links_point_at_the_public_address_or_else_the_served_one(settings):
    links.remember_address("http://127.0.0.1:8123")
    assert (links.absolute("/a/"), links.links_are_local()) == ("http://127.0.0.1:8123/a/", True)
    for url, local in [("http://localhost:1", True), ("http://[::1]", True), ("https://loops.example.org", False)]:
        settings.LOOPCOURT_URL = url
        assert (links.absolute("/a/"), links.links_are_local()) == (f"{url}/a/", local)


@pytest.mark.postgresql
def test_a_handoff_that_never_ended_is_reported_after_five_minutes(mail, mail_notices):
    Delivery.objects.filter(pk=mail().pk).update(handoff="sending", service="smtp")
    assert mail_notices() == []
    with time_machine.travel(timezone.now() + timedelta(minutes=6)):
        assert "process" in mail_notices()[0].detail and Delivery.objects.get().state == "unknown"
