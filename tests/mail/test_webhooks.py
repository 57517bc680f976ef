from base64 import b64encode
from datetime import timedelta

import pytest
import time_machine
from django.db import connection
from django.utils import timezone

from loops.mail import deliveries, servers
from loops.mail.models import Delivery, EarlyReport
from rulings.base.errors import NotAllowed
from tests.standins.mail_provider import WEBHOOK_SECRET

SIGNED = {"Authorization": "Basic " + b64encode(f"loopcourt:{WEBHOOK_SECRET}".encode()).decode()}


@pytest.mark.postgresql
def test_a_late_or_repeated_report_does_not_hide_a_bounce(
    mail_provider, mail, mail_notices, noticed_states, operator, viewer
):
    assert mail().state == "awaited"
    (message,) = mail_provider.messages
    for what in ["delayed", "bounced", "delivered", "bounced"]:
        assert mail_provider.report(message, what).status_code == 200

    (notice,) = mail_notices()
    assert notice.key == f"mail:bounced:{Delivery.objects.get().user_id}" and "teammate" in notice.sentence
    assert "Cards" in notice.detail and "550 No such user" in notice.detail
    with pytest.raises(NotAllowed):
        deliveries.dismiss(viewer, notice.key)
    deliveries.dismiss(operator, notice.key)
    mail_provider.report(message, "bounced")
    assert mail_notices() == []
    mail_provider.report(message, "complained")
    assert noticed_states() == ["complained"]


@pytest.mark.postgresql
@pytest.mark.parametrize("changes", [{}, {"Metadata": {}}])
def test_a_report_that_overtakes_the_providers_answer_counts(transactional_db, mail_provider, mail, changes):
    def report(message):
        mail_provider.report(message, "delivered", **changes)
        connection.close()

    mail_provider.before_answering = report
    sent = mail()

    assert (sent.state, sent.message_id) == ("delivered", mail_provider.messages[0]["MessageID"])
    assert not EarlyReport.objects.exists()


@pytest.mark.postgresql
def test_handoffs_unconfirmed_after_a_day_fold_into_one_notice_until_confirmed(mail_provider, mail, mail_notices):
    mail("one"), mail("two")
    with time_machine.travel(timezone.now() + timedelta(hours=23)):
        assert mail_notices() == []
    with time_machine.travel(timezone.now() + timedelta(hours=25)):
        (notice,) = mail_notices()
        assert notice.key.startswith("mail:unconfirmed:") and notice.sentence.startswith("2 mails")
        for message in mail_provider.messages:
            mail_provider.report(message, "delivered")
        assert mail_notices() == []


def test_no_report_is_taken_without_the_secret_or_while_there_is_none(mail_provider, mail, monkeypatch):
    mail()
    (message,) = mail_provider.messages
    statuses = [mail_provider.report(message, "bounced", secret).status_code for secret in (None, "", "wrong")]
    monkeypatch.delenv("LOOPCOURT_MAIL_WEBHOOK_SECRET")
    statuses += [mail_provider.report(message, "bounced", secret).status_code for secret in (None, "", "None")]

    assert (statuses, mail().state) == ([401] * 6, "awaited")


@pytest.mark.postgresql
@pytest.mark.parametrize("service", servers.PROVIDERS)
def test_a_body_that_is_no_event_changes_nothing_and_breaks_nothing(db, mail_provider, client, service):
    for body in [b"", b"[1]", b"null", b"{}", b"\xff", b"[" * 100_000, b" " * 2_000_001]:
        response = client.post(f"/hooks/mail/{service}/", body, "application/json", headers=SIGNED)
        assert response.status_code in (200, 400, 413)
    assert not EarlyReport.objects.exists()


@pytest.mark.postgresql
@pytest.mark.parametrize(
    ("service", "event"),
    [
        ("resend", {"type": "email.bounced", "created_at": "2026-03-02T08:00:00.000Z", "data": {"email_id": "<m1>"}}),
        ("brevo", {"event": "hard_bounce", "message-id": "<m1>", "ts_event": 1772438400, "reason": "a\0b"}),
        (
            "mailgun",
            {
                "signature": {"token": "t"},
                "event-data": {
                    "event": "failed",
                    "severity": "permanent",
                    "message": {"headers": {"message-id": "m1"}},
                },
            },
        ),
    ],
)
def test_the_other_providers_bounces_are_read(mail_provider, mail, client, service, event):
    mail()
    Delivery.objects.update(service=service, message_id="<m1>")
    response = client.post(f"/hooks/mail/{service}", event, "application/json", headers=SIGNED | {"svix-id": "1"})
    assert (response.json(), Delivery.objects.get().state) == ({"matched": 1}, "bounced")


@pytest.mark.parametrize(("kind", "field"), [("failed", "reason"), ("suppressed", "message")])
def test_a_mail_that_resend_took_and_then_did_not_send_is_reported(mail_provider, mail, client, kind, field):
    mail()
    Delivery.objects.update(service="resend", message_id="m1")
    event = {"type": f"email.{kind}", "data": {"email_id": "m1", kind: {field: "Not for this address"}}}
    client.post("/hooks/mail/resend/", event, "application/json", headers=SIGNED)
    assert (mail().state, mail().fate_detail) == ("bounced", "Not for this address")
