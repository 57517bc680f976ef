"""Kill the process that is sending a mail: nobody gets it twice."""

import pytest

from tests.support.processes import wait_until

pytestmark = pytest.mark.postgresql

LOOP = """
    kind: loop
    name: tell
    steps:
      - {id: first, tool: {name: send_mail, args: {to: a@example.org, subject: First, text: Hello.}}}
      - id: second
        tool: {name: send_mail, args: {to: a@example.org, subject: Second, text: "{{ steps.first.output.note }}"}}
"""


def test_a_worker_killed_while_the_server_holds_its_mail_does_not_send_it_again(shop, smtp):
    shop.env |= smtp.env
    shop.call("users", "add", "sample", "--role", "teammate", "--email", "a@example.org")
    shop.apply(LOOP)
    smtp.then = "hang"
    worker = shop.spawn("run", "tell")
    wait_until(lambda: smtp.messages)
    worker.kill()
    smtp.then = "answer"

    shop.start_workers()
    run = shop.wait_for_run({"id": "1"}, "succeeded", "failed", "waiting")

    assert (run["state"], [message["Subject"] for message in smtp.messages]) == ("succeeded", ["First", "Second"])
    assert "may have arrived" in smtp.messages[1].get_content()
    assert shop.query("SELECT handoff FROM delivery_delivery ORDER BY id") == [("sending",), ("accepted",)]
