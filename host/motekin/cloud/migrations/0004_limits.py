"""How long a gateway's readings are kept, and tokens that change nothing."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = (("cloud", "0003_training"),)
    operations = (
        migrations.AddField("gateway", "keep_days", models.IntegerField(default=0)),
        migrations.AddField("secret", "read_only", models.BooleanField(default=False)),
    )
