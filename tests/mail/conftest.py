import pytest

from loops.mail.sending import Letter, send
from rulings import notices
from rulings.people.accounts import change_email


@pytest.fixture
def mail(owner, teammate):
    """Sends a letter to the teammate."""
    change_email(owner, teammate, "Seller@example.org")

    def send_one(key="monday", subject="Cards", text="Three cards.", html=""):
        return send(Letter(key, "cards", subject, text, html), "seller@example.org")

    return send_one


@pytest.fixture
def mail_notices():
    return lambda: [notice for notice in notices.current() if notice.topic == "mail"]


@pytest.fixture
def noticed_states(mail_notices):
    return lambda: [notice.key.split(":")[1] for notice in mail_notices()]
