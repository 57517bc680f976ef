import base64
import hmac
import json
import re
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest
from django.test import Client

from loops.engine import applying, runs, store
from loops.engine.models import Run
from loops.schedules import webhooks
from rulings.base.errors import NotAllowed, Refused

LOOP = """
kind: loop
name: orders
webhook: true
input: {type: object, required: [ticket]}
steps: [{id: look, tool: {name: recall, args: {key: k}}}]
"""
BODY = b'{"ticket": "Broken."}'


@pytest.fixture
def loop(owner):
    applying.apply_text(owner, LOOP)
    return store.get("loop", "orders")


@pytest.fixture
def secret(owner, loop):
    return webhooks.new_secret(owner, loop)


def signed(secret, body=BODY, id="one", age=0):
    now = str(int(time.time()) - age)
    digest = hmac.digest(base64.b64decode(secret[6:]), f"{id}.{now}.".encode() + body, "sha256")
    signature = f"v1,older v1,{base64.b64encode(digest).decode()}"
    return {"webhook-id": id, "webhook-timestamp": now, "webhook-signature": signature}


def from_github(secret, body=BODY, id="one"):
    return {
        "X-Hub-Signature-256": f"sha256={hmac.digest(secret.encode(), body, 'sha256').hex()}",
        "X-GitHub-Delivery": id,
    }


def post(headers, body=BODY, path="/hooks/orders/"):
    return Client(enforce_csrf_checks=True).post(path, body, content_type="application/json", headers=headers)


def test_the_published_examples_of_both_schemes_verify():
    standard = {
        "webhook-id": "msg_p5jXN8AQM9LWM0D4loKWxJek",
        "webhook-timestamp": "1614265330",
        "webhook-signature": "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=",
    }
    github = {"x-hub-signature-256": "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"}
    then = datetime.fromtimestamp(1614265330, UTC)
    assert webhooks.verify("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", standard, b'{"test": 2432232314}', then)
    assert webhooks.verify("It's a Secret to Everybody", github, b"Hello, World!", then)


def test_a_standard_secret_may_lack_its_padding():
    signature = base64.b64encode(hmac.digest(b"k" * 32, b"a.0.{}", "sha256")).decode()
    headers = {"webhook-id": "a", "webhook-timestamp": "0", "webhook-signature": f"v1,{signature}"}
    secret = "whsec_" + base64.b64encode(b"k" * 32).decode().rstrip("=")
    assert webhooks.verify(secret, headers, b"{}", datetime.fromtimestamp(0, UTC)) == "id:a"


@pytest.mark.postgresql
def test_the_sender_in_the_manual_starts_one_run_however_often_it_is_run(live_server, secret, monkeypatch, capsys):
    manual = (Path(__file__).parents[2] / "docs/how-to/runs/schedules.md").read_text()
    monkeypatch.setenv("HOOK_SECRET", secret)
    monkeypatch.setenv("HOOK_URL", f"{live_server.url}/hooks/orders/")
    for _ in range(2):
        exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], {})
    run = Run.objects.get()
    assert (run.started_by, run.input) == ("webhook", {"ticket": "Order 1042 came broken."})
    answers = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert answers == [{"run": str(run.pk), "repeated": repeated} for repeated in (False, True)]


@pytest.mark.postgresql
def test_a_github_delivery_replayed_under_a_new_id_starts_nothing_and_nor_does_a_ping(secret):
    ping = b'{"zen": "Calm.", "hook_id": 1}'
    answers = [post(from_github(secret)), post(from_github(secret, id="two")), post(from_github(secret, ping), ping)]
    assert ([answer.status_code for answer in answers], Run.objects.count()) == ([202, 200, 200], 1)


@pytest.mark.postgresql
def test_an_unknown_loop_and_every_wrong_signature_look_alike(owner, loop, secret):
    current = webhooks.new_secret(owner, loop)
    answers = [
        post(signed(current), path="/hooks/other/"),
        post(signed(current), path="/hooks/%00/"),
        post(signed(secret)),
        post(signed(current), b"{}"),
        post(signed(current) | {"webhook-id": "two"}),
        post({"X-Hub-Signature-256": "é"}),
        post({}),
    ]
    assert {(answer.status_code, answer.content) for answer in answers} == {(401, answers[0].content)}
    assert not Run.objects.exists()


@pytest.mark.postgresql
@pytest.mark.parametrize(
    "body, age, status, told",
    [
        (BODY, 400, 401, "sender's clock"),
        (BODY, -400, 401, "sender's clock"),
        (b"ticket=1", 0, 400, "JSON"),
        (b"\xff", 0, 400, "UTF-8"),
        (b"[" * 5000, 0, 400, "nested"),
        (b"{}", 0, 422, "'ticket' is a required"),
        (b" " * 1_000_001, 0, 413, "1,000,000 bytes"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_signed_request_that_cannot_be_used_is_told_why(secret, body, age, status, told):
    answer = post(signed(secret, body, age=age), body)
    assert (answer.status_code, Run.objects.count()) == (status, 0)
    assert told in answer.json()["error"]


@pytest.mark.postgresql
def test_past_the_rate_new_deliveries_are_told_to_wait_and_repeats_are_still_answered(secret, monkeypatch):
    monkeypatch.setattr(webhooks, "RUNS_A_MINUTE", 2)
    assert [post(signed(secret, id=id)).status_code for id in "abca"] == [202, 202, 429, 200]


@pytest.mark.postgresql
def test_a_delivery_refused_during_a_stop_can_be_sent_again(owner, secret):
    runs.stop_everything(owner)
    assert post(signed(secret)).status_code == 503
    runs.resume_everything(owner)
    assert post(signed(secret), path="/hooks/orders").status_code == 202


def test_only_an_owner_makes_a_secret_and_it_goes_with_the_loop(owner, operator, loop, secret):
    with pytest.raises(NotAllowed):
        webhooks.new_secret(operator, loop)
    assert (webhooks.has_secret(loop), webhooks.address(loop)) == (True, "/hooks/orders/")
    applying.remove(owner, "loop", "orders")
    applying.apply_text(owner, LOOP)
    assert post(signed(secret)).status_code == 401


def test_the_secret_can_come_from_the_environment(owner, monkeypatch):
    applying.apply_text(owner, LOOP.replace("webhook: true", "webhook: {secret_env: ORDERS_HOOK}"))
    assert post(from_github("")).status_code == 401
    monkeypatch.setenv("ORDERS_HOOK", "a phrase of the owner's")
    assert post(from_github("a phrase of the owner's")).status_code == 202
    with pytest.raises(Refused, match="ORDERS_HOOK"):
        webhooks.new_secret(owner, store.get("loop", "orders"))
