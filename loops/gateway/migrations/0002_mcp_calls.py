import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("engine", "0006_gateway_runs"),
        ("gateway", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="McpCall",
            fields=[
                (
                    "entry",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="mcp_call",
                        serialize=False,
                        to="engine.entry",
                    ),
                ),
                (
                    "tool",
                    models.CharField(
                        help_text="The console's name for it. The entry may have the client's.", max_length=64
                    ),
                ),
                (
                    "digest",
                    models.CharField(help_text="Of the tool and the arguments as the client sent them.", max_length=64),
                ),
                ("asked_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "request",
                    models.CharField(
                        blank=True, help_text="Names the one request that gets the result.", max_length=64
                    ),
                ),
                (
                    "wanted_until",
                    models.DateTimeField(help_text="Renewed for as long as that request waits.", null=True),
                ),
                ("answered", models.BooleanField(default=False)),
                ("due_at", models.DateTimeField(help_text="When a worker should next try it.", null=True)),
                (
                    "epoch",
                    models.PositiveIntegerField(
                        default=0, help_text="Raised by every claim. Only its holder may write."
                    ),
                ),
                ("lease_until", models.DateTimeField(null=True)),
                ("why", models.TextField(blank=True, help_text="What it waits for, in a sentence.")),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="mcp_calls", to="gateway.session"
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("answered", False)), fields=["digest"], name="unanswered_mcp_calls"
                    ),
                    models.Index(
                        condition=models.Q(("wanted_until__isnull", False)),
                        fields=["wanted_until"],
                        name="wanted_mcp_calls",
                    ),
                    models.Index(
                        condition=models.Q(("lease_until__isnull", False)),
                        fields=["lease_until"],
                        name="leased_mcp_calls",
                    ),
                ],
            },
        ),
    ]
