from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def copy_titles_from_items(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    title = apps.get_model("repos", "Item").objects.filter(pk=models.OuterRef("item")).values("title")
    candidates = apps.get_model("repos", "Candidate").objects.using(schema_editor.connection.alias)
    candidates.update(title=models.Subquery(title))


class Migration(migrations.Migration):
    dependencies = [("repos", "0001_initial")]

    operations = [
        migrations.AddField(
            model_name="candidate",
            name="title",
            field=models.TextField(blank=True, help_text="Its item's title at the freezing, for the commit's message."),
        ),
        migrations.RunPython(copy_titles_from_items, migrations.RunPython.noop),
    ]
