from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def put_approved_edits_in_the_journal(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """A call that was edited during a stop may have the edit only in its pause."""
    database = schema_editor.connection.alias
    pauses, entries, bodies = (
        apps.get_model("engine", name).objects.using(database) for name in ("Pause", "Entry", "Body")
    )
    behind = pauses.filter(edited_args__isnull=False, entry__edited=False).order_by("pk")
    for entry, arguments in list(behind.values_list("entry", "edited_args")):
        entries.filter(pk=entry).update(edited=True)
        bodies.filter(pk=entry).update(arguments=arguments)


class Migration(migrations.Migration):
    dependencies = [("engine", "0004_cache_reads_and_next_call")]

    operations = [migrations.RunPython(put_approved_edits_in_the_journal, migrations.RunPython.noop)]
