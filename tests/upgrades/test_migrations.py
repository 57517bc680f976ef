import pytest
from django.core.management import call_command

from loops.engine import applying, store
from rulings.law import guards

pytestmark = pytest.mark.postgresql


@pytest.mark.django_db(transaction=True)
def test_migrating_again_leaves_the_guards_on_and_a_removed_budget_removed(engine, owner):
    engine.apply("{kind: budget, name: default, period: day, tokens: 1000}")
    applying.remove(owner, "budget", "default")

    call_command("migrate", verbosity=0)

    assert guards.missing_triggers() == []
    assert not store.defined("budget").exists()
