import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import rulings.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Week",
            fields=[
                ("sunday", models.DateField(primary_key=True, serialize=False)),
                ("reviewed_at", models.DateTimeField(help_text="When the damper last ran.")),
                ("calibrated_at", models.DateTimeField(blank=True, help_text="When the driver last ran.", null=True)),
                (
                    "clear_gates",
                    rulings.fields.JSONText(
                        default=dict, help_text="The figures of each parameter whose gate was clear."
                    ),
                ),
                (
                    "report",
                    rulings.fields.JSONText(blank=True, help_text="The Sunday note, as code computed it.", null=True),
                ),
            ],
            options={
                "ordering": ["-sunday"],
            },
        ),
        migrations.CreateModel(
            name="Parameter",
            fields=[
                ("name", models.CharField(max_length=320, primary_key=True, serialize=False)),
                ("value", models.FloatField()),
                ("changed_at", models.DateTimeField()),
            ],
            options={
                "constraints": [
                    models.CheckConstraint(condition=models.Q(("value__gt", 0)), name="a_weight_is_positive")
                ],
            },
        ),
        migrations.CreateModel(
            name="Calibration",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("parameter", models.CharField(db_index=True, max_length=320)),
                ("old", models.FloatField()),
                ("new", models.FloatField()),
                (
                    "evidence",
                    rulings.fields.JSONText(default=list, help_text="The keys of the parameter's own fresh verdicts."),
                ),
                ("peer_evidence", rulings.fields.JSONText(default=list)),
                ("counted", rulings.fields.JSONText(help_text="See `figures`.")),
                ("made_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("applied", "Applied"),
                            ("kept", "Kept"),
                            ("reverted", "Reverted"),
                            ("dismissed", "Dismissed"),
                            ("superseded", "Superseded"),
                        ],
                        db_index=True,
                        default="pending",
                        max_length=16,
                    ),
                ),
                ("applied_by", models.CharField(blank=True, help_text="A person, or a ruling.", max_length=150)),
                ("applied_at", models.DateTimeField(blank=True, null=True)),
                (
                    "closed_by",
                    models.CharField(blank=True, help_text="Who kept, reverted or dismissed it.", max_length=150),
                ),
                ("closed_at", models.DateTimeField(blank=True, null=True)),
                ("why", models.TextField(blank=True, help_text="Why it was closed.")),
                (
                    "reverses",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="reversals",
                        to="calibration.calibration",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("state", "pending")),
                        fields=("parameter",),
                        name="one_pending_per_parameter",
                    ),
                    models.UniqueConstraint(
                        condition=models.Q(("reverses", None), ("state", "applied")),
                        fields=("parameter",),
                        name="one_probation_per_parameter",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(
                            models.Q(("state__in", ["applied", "kept", "reverted"]), _negated=True),
                            models.Q(("applied_at__isnull", False), models.Q(("applied_by", ""), _negated=True)),
                            _connector="OR",
                        ),
                        name="somebody_applied_it",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Narration",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("version", models.CharField(help_text="A digest of the note's text.", max_length=32)),
                ("text", models.TextField(blank=True)),
                ("why_not", models.TextField(blank=True)),
                ("run", models.BigIntegerField()),
                (
                    "week",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="narrations", to="calibration.week"
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("week", "version"), name="one_narration_per_version")],
            },
        ),
    ]
