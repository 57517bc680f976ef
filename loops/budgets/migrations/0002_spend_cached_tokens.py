from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("budgets", "0001_initial")]

    operations = [
        migrations.AddField(
            model_name="spend",
            name="cached_tokens",
            field=models.BigIntegerField(default=0, help_text="Those of `tokens` that were read from a cache."),
        ),
    ]
