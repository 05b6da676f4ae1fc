"""The tables of `series`. Django cannot say WITHOUT ROWID, which keeps a stream's readings together in SQLite."""

from typing import Any

from django.db import migrations


def create(_apps: Any, editor: Any) -> None:
    clustered = " WITHOUT ROWID" if editor.connection.vendor == "sqlite" else ""
    editor.execute(
        "CREATE TABLE cloud_reading (stream_id bigint NOT NULL, time_ms bigint NOT NULL, "
        "span_ms integer NOT NULL DEFAULT 0, approximate smallint NOT NULL DEFAULT 0, value double precision, "
        "state text, anomaly text, samples integer, minimum double precision, maximum double precision, "
        f"PRIMARY KEY (stream_id, time_ms, span_ms)){clustered}"
    )
    editor.execute("CREATE INDEX flagged_readings ON cloud_reading (stream_id, time_ms) WHERE anomaly IS NOT NULL")
    editor.execute(
        "CREATE TABLE cloud_rollup (stream_id bigint NOT NULL, hour_ms bigint NOT NULL, samples bigint NOT NULL, "
        "total double precision NOT NULL, minimum double precision NOT NULL, maximum double precision NOT NULL, "
        f"PRIMARY KEY (stream_id, hour_ms)){clustered}"
    )
    editor.execute(f"CREATE TABLE cloud_watermark (stream_id bigint PRIMARY KEY, until_ms bigint NOT NULL){clustered}")
    editor.execute("CREATE INDEX watermarks ON cloud_watermark (until_ms)")


class Migration(migrations.Migration):
    dependencies = (("cloud", "0001_initial"),)
    operations = (migrations.RunPython(create),)
