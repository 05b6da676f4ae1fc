import time

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = (migrations.swappable_dependency(settings.AUTH_USER_MODEL),)

    operations = (
        migrations.CreateModel(
            name="Command",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("message_id", models.CharField(max_length=64, unique=True)),
                ("kind", models.CharField(max_length=16)),
                ("target", models.TextField()),
                ("content", models.JSONField()),
                ("author", models.TextField()),
                ("wall_issued_s", models.FloatField()),
                ("state", models.CharField(db_index=True, default="waiting", max_length=9)),
                ("reply", models.TextField(default="")),
            ],
        ),
        migrations.CreateModel(
            name="Counter",
            fields=[
                ("name", models.CharField(max_length=32, primary_key=True, serialize=False)),
                ("value", models.BigIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="Device",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField()),
                ("sort_key", models.TextField(db_index=True)),
                ("source", models.CharField(default="lora", max_length=16)),
                ("place", models.TextField(default="")),
                ("reported_place", models.TextField(default="")),
                ("place_edited", models.BooleanField(default=False)),
                ("outputs", models.JSONField(default=list)),
                ("described_s", models.FloatField(default=0)),
                ("wall_changed_s", models.FloatField(db_index=True, default=time.time)),
                ("health_s", models.FloatField(default=0)),
                ("last_seen_s", models.FloatField(null=True)),
                ("rssi_dbm", models.FloatField(null=True)),
                ("snr_db", models.FloatField(null=True)),
                ("queue_length", models.BigIntegerField(default=0)),
                ("dropped", models.BigIntegerField(default=0)),
                ("failing_probes", models.JSONField(default=list)),
                ("output_states", models.JSONField(default=dict)),
            ],
        ),
        migrations.CreateModel(
            name="Gateway",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=64, unique=True)),
                ("password_hash", models.CharField(default="", max_length=64)),
                ("says_online", models.BooleanField(default=False)),
                ("wall_status_s", models.FloatField(null=True)),
                ("clock_s", models.FloatField(null=True)),
                ("backlog", models.BigIntegerField(default=0)),
                ("backlog_age_s", models.FloatField(default=0)),
                ("version", models.TextField(default="")),
                ("counters", models.JSONField(default=dict)),
                ("model_versions", models.JSONField(default=dict)),
            ],
        ),
        migrations.CreateModel(
            name="SetAside",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("wall_s", models.FloatField(default=time.time)),
                ("topic", models.TextField()),
                ("reason", models.TextField()),
                ("size_bytes", models.BigIntegerField()),
                ("payload", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                (
                    "command",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to="cloud.command",
                    ),
                ),
                ("topic", models.TextField()),
                ("attempts", models.IntegerField(default=0)),
                ("wall_due_s", models.FloatField(default=0)),
                ("payload", models.BinaryField()),
            ],
        ),
        migrations.AddField(
            model_name="command",
            name="device",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.CASCADE, related_name="commands", to="cloud.device"
            ),
        ),
        migrations.CreateModel(
            name="Layout",
            fields=[
                (
                    "gateway",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to="cloud.gateway",
                    ),
                ),
                ("changes", models.BigIntegerField(default=0)),
                ("drawn", models.BigIntegerField(default=0)),
                ("points", models.JSONField(default=list)),
            ],
        ),
        migrations.AddField(
            model_name="device",
            name="gateway",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="devices", to="cloud.gateway"
            ),
        ),
        migrations.AddField(
            model_name="command",
            name="gateway",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="commands", to="cloud.gateway"
            ),
        ),
        migrations.CreateModel(
            name="Secret",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("hash", models.CharField(max_length=64, unique=True)),
                ("purpose", models.CharField(max_length=8)),
                ("name", models.TextField(default="")),
                ("wall_created_s", models.FloatField(default=time.time)),
                ("user", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to=settings.AUTH_USER_MODEL)),
            ],
        ),
        migrations.CreateModel(
            name="Stream",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField()),
                ("quantity", models.TextField(db_index=True, null=True)),
                ("unit", models.TextField(null=True)),
                ("status", models.CharField(default="unknown", max_length=8)),
                ("confidence", models.FloatField(default=0)),
                ("cluster", models.BigIntegerField(null=True)),
                ("why", models.TextField(default="")),
                ("nearest", models.JSONField(null=True)),
                ("runner_up", models.JSONField(null=True)),
                ("doubt", models.TextField(null=True)),
                ("sketch", models.BinaryField(null=True)),
                ("weights", models.JSONField(default=dict)),
                (
                    "device",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="streams", to="cloud.device"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="LabelChange",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("time_s", models.FloatField()),
                ("quantity", models.TextField(null=True)),
                ("unit", models.TextField(null=True)),
                ("status", models.CharField(max_length=9)),
                ("author", models.TextField(null=True)),
                (
                    "stream",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="label_changes", to="cloud.stream"
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="command",
            name="stream",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.CASCADE, related_name="commands", to="cloud.stream"
            ),
        ),
        migrations.CreateModel(
            name="Alert",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("event_id", models.TextField()),
                ("kind", models.TextField(db_index=True)),
                ("start_s", models.FloatField(db_index=True)),
                ("end_s", models.FloatField(null=True)),
                ("text", models.TextField(default="")),
                ("acknowledged_by", models.TextField(null=True)),
                (
                    "device",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="alerts", to="cloud.device"
                    ),
                ),
                ("gateway", models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, to="cloud.gateway")),
                (
                    "stream",
                    models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, to="cloud.stream"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Thing",
            fields=[
                ("id", models.TextField(primary_key=True, serialize=False)),
                ("document", models.TextField(default="{}")),
                ("wall_created_s", models.FloatField(default=time.time)),
                ("wall_modified_s", models.FloatField(default=time.time)),
                (
                    "device",
                    models.OneToOneField(null=True, on_delete=django.db.models.deletion.CASCADE, to="cloud.device"),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="device",
            constraint=models.UniqueConstraint(fields=("gateway", "name"), name="one_device_a_name"),
        ),
        migrations.AddIndex(
            model_name="stream",
            index=models.Index(fields=["status", "confidence"], name="streams_to_review"),
        ),
        migrations.AddConstraint(
            model_name="stream",
            constraint=models.UniqueConstraint(fields=("device", "name"), name="one_stream_a_name"),
        ),
        migrations.AddIndex(
            model_name="alert",
            index=models.Index(condition=models.Q(("end_s", None)), fields=["device"], name="open_alerts"),
        ),
        migrations.AddConstraint(
            model_name="alert",
            constraint=models.UniqueConstraint(fields=("gateway", "event_id"), name="one_alert_an_event"),
        ),
    )
