import pytest
from django.core.management import call_command
from django.db import connection, models

from rulings.law import book, guards
from rulings.law.models import Head, Ruling
from tests.law.tampering import REFUSALS, directly, drop_trigger

pytestmark = pytest.mark.postgresql


def test_the_guards_survive_a_migration_that_rebuilds_the_tables(engine):
    engine.rule()
    guards.before_migrating("default")
    for model in (Ruling, Head):
        old, wider = model._meta.get_field("hash"), models.CharField(max_length=80)
        wider.set_attributes_from_name("hash")
        wider.model = model
        with connection.schema_editor() as editor:
            editor.alter_field(model, old, wider)
            editor.alter_field(model, wider, old)
    assert bool(guards.missing_triggers()) == (connection.vendor == "sqlite")
    call_command("migrate", verbosity=0)
    assert (guards.missing_triggers(), book.read().fault, engine.rule().number) == ([], None, 2)
    with pytest.raises(REFUSALS):
        directly("DELETE FROM law_ruling")


def test_guards_that_were_dropped_disabled_or_rewritten_are_named_and_put_back(engine):
    engine.rule()
    directly(drop_trigger("law_ruling", "update"))
    if connection.vendor == "sqlite":
        idle = "CREATE TRIGGER law_head_guard_delete BEFORE DELETE ON law_head BEGIN SELECT 1; END"
        directly(drop_trigger("law_head", "delete"), idle)
    else:
        directly("ALTER TABLE law_head DISABLE TRIGGER law_head_guard_delete")
    assert guards.missing_triggers() == ["law_ruling_guard_update", "law_head_guard_delete"]
    guards.reinstall()
    for statement in ["UPDATE law_ruling SET text = 'x'", "DELETE FROM law_head"]:
        with pytest.raises(REFUSALS):
            directly(statement)
