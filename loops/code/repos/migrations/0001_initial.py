import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import rulings.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("engine", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Hold",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("loop", models.CharField(help_text="That of the root run.", max_length=64, unique=True)),
                ("run", models.BigIntegerField()),
                ("reason", models.CharField(max_length=32)),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="Item",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("repo", models.CharField(max_length=64)),
                (
                    "key",
                    models.CharField(
                        help_text="Led by its kind: `issue:12`, `pull:7`, `failure:main`.", max_length=200
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("issue", "Issue"),
                            ("pull", "Pull request"),
                            ("failure", "Failure"),
                            ("task", "Task"),
                        ],
                        max_length=16,
                    ),
                ),
                ("title", models.TextField(blank=True)),
                ("text", models.TextField(blank=True)),
                ("link", models.TextField(blank=True)),
                (
                    "facts",
                    rulings.fields.JSONText(
                        default=dict, help_text="What else its source says: labels, author, branch, head."
                    ),
                ),
                ("first_seen_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "updated_at",
                    models.DateTimeField(default=django.utils.timezone.now, help_text="By its source's clock."),
                ),
                ("closed_at", models.DateTimeField(blank=True, null=True)),
                (
                    "attempts",
                    models.PositiveIntegerField(default=0, help_text="By any run, since a person last allowed more."),
                ),
                ("escalated_at", models.DateTimeField(blank=True, null=True)),
                ("escalation", models.TextField(blank=True, help_text="Why it needs a person.")),
                (
                    "held_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="engine.run",
                    ),
                ),
            ],
            options={
                "ordering": ["repo", "id"],
            },
        ),
        migrations.CreateModel(
            name="Candidate",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("branch", models.CharField(max_length=200)),
                ("base", models.CharField(max_length=64)),
                ("tree", models.CharField(max_length=64)),
                ("patch", models.BinaryField()),
                ("changes", rulings.fields.JSONText(help_text="Each a `git.Change`.")),
                ("summary", models.TextField(blank=True, help_text="What its implementer said of it.")),
                ("path", models.TextField(help_text="Of the step that made it.")),
                ("frozen_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "state",
                    models.CharField(
                        choices=[("open", "Open"), ("cancelled", "Cancelled"), ("merged", "Merged")],
                        default="open",
                        max_length=16,
                    ),
                ),
                ("why", models.TextField(blank=True, help_text="Why it was cancelled.")),
                ("closed_at", models.DateTimeField(blank=True, null=True)),
                ("checks", rulings.fields.JSONText(default=list, help_text="Each a `verifying.Result`.")),
                (
                    "checked_by",
                    models.CharField(blank=True, help_text="A digest of the repository's checks then.", max_length=64),
                ),
                (
                    "first_read_at",
                    models.DateTimeField(blank=True, help_text="When a person first opened its diff.", null=True),
                ),
                ("first_read_by", models.CharField(blank=True, max_length=150)),
                (
                    "pull",
                    rulings.fields.JSONText(
                        blank=True, help_text="Its pull request while that is open: number, link and head.", null=True
                    ),
                ),
                ("landed_as", models.CharField(blank=True, help_text="The commit.", max_length=64)),
                (
                    "approved_by",
                    models.CharField(blank=True, help_text="Empty if it was merged unasked.", max_length=150),
                ),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="candidates", to="engine.run"
                    ),
                ),
                (
                    "item",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="candidates", to="repos.item"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Attempt",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("path", models.TextField()),
                ("branch", models.CharField(max_length=200)),
                ("base", models.CharField(max_length=64)),
                ("patch", models.BinaryField(default=b"")),
                ("began_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "run",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="+", to="engine.run"),
                ),
                (
                    "item",
                    models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name="+", to="repos.item"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Report",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("loop", models.CharField(help_text="That of the root run.", max_length=64)),
                (
                    "priority",
                    models.CharField(choices=[("high", "High"), ("medium", "Medium"), ("low", "Low")], max_length=8),
                ),
                ("reason", models.TextField()),
                ("next_action", models.TextField()),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                ("right", models.BooleanField(blank=True, null=True)),
                ("marked_by", models.CharField(blank=True, max_length=150)),
                ("marked_at", models.DateTimeField(blank=True, null=True)),
                (
                    "item",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="reports", to="repos.item"
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name="+", to="engine.run"),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Review",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.TextField(help_text="Of the call that recorded it.")),
                ("model", models.CharField(max_length=64)),
                ("question", models.TextField()),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "candidate",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="reviews", to="repos.candidate"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Finding",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("claim", models.TextField()),
                ("reproduction", models.TextField()),
                ("stands", models.BooleanField(help_text="Otherwise it is refuted.")),
                ("why", models.TextField()),
                ("output", models.TextField(blank=True)),
                (
                    "review",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="findings", to="repos.review"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.AddConstraint(
            model_name="item",
            constraint=models.UniqueConstraint(fields=("repo", "key"), name="one_repo_item_per_key"),
        ),
        migrations.AddConstraint(
            model_name="candidate",
            constraint=models.UniqueConstraint(
                condition=models.Q(("state", "open")), fields=("item",), name="one_open_candidate"
            ),
        ),
        migrations.AddConstraint(
            model_name="report",
            constraint=models.UniqueConstraint(fields=("item", "run"), name="one_report_per_item_and_run"),
        ),
        migrations.AddConstraint(
            model_name="review",
            constraint=models.UniqueConstraint(fields=("candidate", "key"), name="one_review_per_call"),
        ),
    ]
