"""An editor changes the definition that it was opened for, and no other."""

import pytest

from loops.engine import applying, store
from tests.support.harness import REFUNDS

OTHER = "kind: loop\nname: other\nsteps: [{id: a, transform: 1}]\n"
EDIT = "/definitions/loop/refunds/edit/"


@pytest.fixture
def browser(engine, client):
    engine.apply(f"{REFUNDS}---\n{OTHER}---\n{{kind: budget, name: daily, usd: 1}}")
    client.force_login(engine.owner)
    return client


def versions():
    return {each.name: each.current.number for kind in ("loop", "budget") for each in store.defined(kind)}


@pytest.mark.postgresql
@pytest.mark.parametrize(
    "second", [OTHER.replace("1", "2"), OTHER.replace("loop", "Loop"), "{kind: BUDGET, name: daily, usd: 900}"]
)
def test_no_editor_replaces_another_definition(browser, second):
    edited = f"{REFUNDS}description: New\n---\n{second}"
    for address, fields, refusal in [
        (EDIT, {"text": edited, "seen": 1}, "There is already a"),
        (EDIT, {"text": edited, "seen": 1, "candidate": ""}, "A candidate is one document"),
        ("/definitions/new/", {"text": second}, "There is already a"),
    ]:
        page = browser.post(address, fields)
        assert refusal in page.text and page.context["form"].source == fields["text"]
        assert versions() == {"refunds": 1, "other": 1, "daily": 1}


def test_a_second_document_can_add_a_definition(browser):
    browser.post(EDIT, {"text": f"{REFUNDS}description: New\n---\n{OTHER.replace('other', 'third')}", "seen": 1})
    assert versions() == {"refunds": 2, "other": 1, "third": 1, "daily": 1}


def test_the_editor_of_a_removed_loop_brings_back_that_one_only(browser, engine):
    applying.remove(engine.owner, "loop", "refunds")
    for text in [f"{REFUNDS}---\n{OTHER.replace('loop', 'LOOP').replace('1', '2')}", OTHER.replace("other", "third")]:
        assert browser.post(EDIT, {"text": text, "seen": 1}).context["form"].problems
    assert versions() == {"other": 1, "daily": 1}
