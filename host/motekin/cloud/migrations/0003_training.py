import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = (("cloud", "0002_series"),)

    operations = (
        migrations.AddField(
            model_name="alert",
            name="revision",
            field=models.BigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="device",
            name="removed",
            field=models.BooleanField(default=False),
        ),
        migrations.CreateModel(
            name="VirtualSensor",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField()),
                ("reports_as", models.TextField()),
                (
                    "device",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="sensors", to="cloud.device"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Training",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("author", models.TextField()),
                ("asked_s", models.FloatField()),
                ("state", models.CharField(db_index=True, default="queued", max_length=7)),
                ("message", models.TextField(default="")),
                ("version", models.BigIntegerField(null=True)),
                ("report", models.JSONField(null=True)),
                ("data", models.BinaryField(null=True)),
                (
                    "command",
                    models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, to="cloud.command"),
                ),
                ("gateway", models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, to="cloud.gateway")),
                (
                    "sensor",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="trainings",
                        to="cloud.virtualsensor",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Mark",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("start_s", models.FloatField()),
                ("end_s", models.FloatField()),
                ("state", models.TextField()),
                (
                    "sensor",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="marks", to="cloud.virtualsensor"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="AlertPart",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "alert",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="parts", to="cloud.alert"
                    ),
                ),
                ("stream", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="cloud.stream")),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("alert", "stream"), name="one_part_a_stream")],
            },
        ),
        migrations.AddConstraint(
            model_name="virtualsensor",
            constraint=models.UniqueConstraint(fields=("device", "name"), name="one_sensor_a_name"),
        ),
    )
