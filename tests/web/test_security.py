import json
import os
import subprocess
import sys
from datetime import timedelta

import pytest
import time_machine
from django.db import OperationalError, connection
from django.test import Client
from django.utils import timezone

from rulings.people import links
from rulings.people.models import Activity
from tests.conftest import PASSWORD


def try_password(client, username, password):
    return client.post("/sign-in/", {"username": username, "password": password})


def lock_out(client, username):
    return [try_password(client, name, "wrong") for name in [username, username.upper()] * 2 + [username.title()]]


def start_django(script, **environment):
    environment = {**os.environ, "DJANGO_SETTINGS_MODULE": "console.settings", **environment}
    command = [sys.executable, "-c", script]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)


@pytest.mark.django_db
def test_pages_need_a_sign_in(client):
    assert client.get("/people/").url == "/sign-in/?next=/people/"
    assert client.get("/counts/", headers={"HX-Request": "true"}).status_code == 401
    expired = client.post("/people/1/reset/", headers={"Referer": "http://testserver/people/1/"})
    assert expired.url == "/sign-in/?next=http%3A//testserver/people/1/"


def test_signing_in_and_out_is_logged_and_a_get_signs_nobody_out(client, owner):
    assert try_password(client, "Owner", PASSWORD).url == "/"
    assert client.get("/sign-out/").status_code == 405
    client.post("/sign-out/")
    assert client.get("/people/").status_code == 302
    assert [str(entry) for entry in Activity.objects.all()] == ["owner signed out", "owner signed in"]


@pytest.mark.postgresql
def test_five_wrong_passwords_lock_one_name_for_a_quarter_of_an_hour(client, owner, viewer):
    assert [response.status_code for response in lock_out(client, "viewer")] == [200, 200, 200, 200, 429]
    assert "locked for 15m" in try_password(client, "viewer", PASSWORD).text
    assert try_password(Client(), "owner", PASSWORD).status_code == 302
    with time_machine.travel(timezone.now() + timedelta(minutes=16)):
        assert try_password(client, "viewer", PASSWORD).status_code == 302


def test_a_reset_link_lifts_the_lock(client, owner, viewer):
    lock_out(client, "viewer")
    client.post(links.reset_link(owner, viewer), {"password": "a fresh long phrase", "again": "a fresh long phrase"})
    assert try_password(Client(), "viewer", "a fresh long phrase").status_code == 302


@pytest.mark.postgresql
@pytest.mark.parametrize("username", ["", "a\x00b", "x" * 5000])
def test_a_nonsense_username_gets_the_form_again(client, owner, username):
    assert try_password(client, username, "wrong").context["form"].errors


def test_a_form_without_its_token_changes_nothing(owner, viewer):
    client = Client(enforce_csrf_checks=True)
    client.force_login(owner)
    response = client.post(f"/people/{viewer.pk}/deactivate/")
    viewer.refresh_from_db()
    assert (response.status_code, viewer.is_active) == (403, True)
    assert response.templates[0].name == "403_csrf.html"


@pytest.mark.django_db
def test_pages_cannot_be_framed_or_run_inline_code(client):
    headers = client.get("/sign-in/").headers
    assert headers["X-Frame-Options"] == "DENY"
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert "unsafe" not in headers["Content-Security-Policy"]


@pytest.mark.postgresql
@pytest.mark.django_db
def test_the_health_check_needs_no_sign_in_and_follows_the_database(client):
    def down(*args):
        raise OperationalError

    assert client.get("/healthz").json() == {"ok": True}
    with connection.execute_wrapper(down):
        assert client.get("/healthz").status_code == 503


@pytest.mark.slow
def test_each_console_has_its_own_cookies_and_https_makes_them_secure(tmp_path):
    script = """import json, console.settings as s
secure = vars(s).get("SESSION_COOKIE_SECURE")
print(json.dumps([s.SESSION_COOKIE_NAME, s.CSRF_COOKIE_NAME, secure, s.CSRF_TRUSTED_ORIGINS]))"""
    plain, public = (
        json.loads(start_django(script, LOOPCOURT_HOME=str(tmp_path / name), LOOPCOURT_URL=url).stdout)
        for name, url in [("one", ""), ("two", "https://loops.example.org/")]
    )
    assert not set(plain[:2]) & set(public[:2])
    assert plain[2:] == [None, []]
    assert public[2:] == [True, ["https://loops.example.org"]]


@pytest.mark.slow
def test_the_log_holds_neither_secrets_nor_links():
    script = """import django, logging
django.setup()
from rulings.workspace import secrets
error = ValueError(secrets.read("SOME_KEY"))
logging.getLogger("django.request").warning("Gone: %s", "/reset/" + "t" * 43 + "/", exc_info=error)"""
    logged = start_django(script, SOME_KEY="sk-1234567890").stderr
    assert logged.endswith("Gone: /reset/[redacted]/\nValueError: [redacted]\n")
    assert logged.count("Gone") == 1
