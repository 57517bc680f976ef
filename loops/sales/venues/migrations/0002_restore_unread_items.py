"""Format 1 marked an item as read after three failures to read it. The journal says which those are."""

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def restore(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    database = schema_editor.connection.alias
    calls = apps.get_model("engine", "Body").objects.using(database)
    calls = calls.filter(entry__name="record_item_reading", entry__state="done", entry__run__purpose="real")
    failed: set[int] = set()
    read: set[int] = set()
    for arguments in calls.values_list("arguments", flat=True).iterator():
        if isinstance(arguments, dict) and isinstance(arguments.get("item"), int):
            (read if arguments.get("reading") else failed).add(arguments["item"])
    items = apps.get_model("hunting", "Item").objects.using(database).exclude(title="[erased]", text="")
    for pk in failed - read:
        items.filter(pk=pk).update(unread=True)


class Migration(migrations.Migration):
    dependencies = [("hunting", "0001_initial"), ("engine", "0001_initial")]

    operations = [migrations.RunPython(restore, migrations.RunPython.noop)]
