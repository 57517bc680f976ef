"""After its first request, a loop's calls are admitted by what the process last read. Every change must still bind."""

from itertools import pairwise

import pytest
from django.db import connection

from loops.engine.models import Entry, StopSwitch
from loops.gateway.models import Turn
from rulings.base import prepared
from tests.standins.models import calls, says

pytestmark = pytest.mark.postgresql

CHANGES = {
    "daily cap": (lambda gateway: gateway.define(usd_a_day=0.001, limits={"usd": 5}), 402),
    "budget": (lambda gateway: gateway.engine.apply("{kind: budget, name: new, usd: 0.001}"), 402),
    "ruling": (lambda gateway: gateway.engine.rule(rule={"kind": "forbid_host", "host": "127.0.0.1"}), 409),
    "stop": (lambda gateway: StopSwitch.objects.create(pk=1, by="owner"), 409),
}


def ask(gateway, *messages):
    said = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(messages)]
    return gateway.post("/chat/completions", {"model": "gpt", "messages": said}, run="one")


@pytest.mark.parametrize(("change", "status"), CHANGES.values(), ids=CHANGES)
def test_a_change_binds_the_very_next_request_whose_prompt_is_still_journalled(gateway, change, status):
    gateway.model.respond = lambda body: says("Hello.")
    assert [ask(gateway, text).status_code for text in ("One", "Two")] == [200, 200]
    change(gateway)
    assert (ask(gateway, "Three").status_code, len(gateway.model.requests)) == (status, 2)
    assert list(Entry.objects.filter(name="user").values_list("body__result", flat=True)) == ["One", "Two", "Three"]
    assert (gateway.run.model_calls, gateway.run.reserved_usd) == (2, 0)


def test_a_ruling_recorded_while_the_model_writes_binds_the_call_in_its_reply(gateway):
    def respond(body):
        gateway.engine.rule(rule={"kind": "forbid_tool", "tool": "ls"})
        connection.close()
        return calls(("ls", {}))

    gateway.model.respond = respond
    assert "tool_calls" not in ask(gateway, "Look").json()["choices"][0]["message"]
    assert (gateway.run.cost, gateway.run.reserved_usd, gateway.run.refusals) == (140_000, 0, 1)


def test_a_long_history_that_is_new_to_the_console_is_journalled_whole_and_in_order(gateway):
    gateway.model.respond = lambda body: says("Hello.")
    history = [f"Message {number}" for number in range(45)]
    assert ask(gateway, *history).status_code == 200
    assert list(Entry.objects.order_by("pk").values_list("body__result", flat=True))[:-1] == history


def test_a_request_reads_as_many_rows_however_often_the_model_has_said_the_same(gateway, monkeypatch):
    gateway.model.respond = lambda body: says("Done.")
    history, rows_read, execute = [], [], prepared.execute

    def counting(*statement):
        rows = execute(*statement)
        rows_read[-1] += len(rows)
        return rows

    monkeypatch.setattr(prepared, "execute", counting)
    for number in range(6):
        rows_read.append(0)
        ask(gateway, *history, f"Task {number}")
        history += [f"Task {number}", "Done."]
    assert rows_read[-1] == rows_read[2] > 0
    assert all(later.follows == earlier.pk for earlier, later in pairwise(Turn.objects.order_by("pk")))
