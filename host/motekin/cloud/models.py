"""What the cloud keeps. Readings and roll-ups are not here: `series` has their tables, in SQL.

A time is by its gateway's clock, unless its name starts with `wall`.
"""

import time

from django.conf import settings
from django.db import models

from motekin import mqtt

SILENT_GATEWAY_S = 120  # a broker can lose a last will, so a gateway must keep saying that it is there


class Gateway(models.Model):
    name = models.CharField(max_length=64, unique=True)
    password_hash = models.CharField(max_length=64, default="")  # for the embedded broker; "" admits nobody
    says_online = models.BooleanField(default=False)
    wall_status_s = models.FloatField(null=True)  # when it last said so
    clock_s = models.FloatField(null=True)  # what its clock then showed
    backlog = models.BigIntegerField(default=0)
    backlog_age_s = models.FloatField(default=0)
    version = models.TextField(default="")
    counters = models.JSONField(default=dict)
    model_versions = models.JSONField(default=dict)
    keep_days = models.IntegerField(default=0)  # of each stream's readings; 0 for ever

    @property
    def online(self) -> bool:
        return self.says_online and time.time() - (self.wall_status_s or 0) < SILENT_GATEWAY_S

    @property
    def now_s(self) -> float:
        """Its clock, carried forward. A simulated gateway's is far from ours."""
        return time.time() + (0 if self.clock_s is None else self.clock_s - self.wall_status_s)


class Device(models.Model):
    """Names are a gateway's own, so one gateway cannot write to another's device."""

    gateway = models.ForeignKey(Gateway, models.PROTECT, related_name="devices")
    name = models.TextField()
    sort_key = models.TextField(db_index=True)
    source = models.CharField(max_length=16, default="lora")
    place = models.TextField(default="")  # what a person typed here, or else what the gateway reported
    reported_place = models.TextField(default="")
    place_edited = models.BooleanField(default=False)
    outputs = models.JSONField(default=list)
    removed = models.BooleanField(default=False)  # by its gateway; it is then not listed, but its readings stay
    described_s = models.FloatField(default=0)
    wall_changed_s = models.FloatField(default=time.time, db_index=True)  # of its description or place

    health_s = models.FloatField(default=0)
    last_seen_s = models.FloatField(null=True)
    rssi_dbm = models.FloatField(null=True)
    snr_db = models.FloatField(null=True)
    queue_length = models.BigIntegerField(default=0)
    dropped = models.BigIntegerField(default=0)
    failing_probes = models.JSONField(default=list)
    output_states = models.JSONField(default=dict)

    class Meta:
        constraints = (models.UniqueConstraint(fields=("gateway", "name"), name="one_device_a_name"),)

    def own_alerts(self) -> models.QuerySet:
        """With those that began on another device."""
        shared = AlertPart.objects.filter(stream__device=self).values("alert")
        return Alert.objects.filter(models.Q(device=self) | models.Q(pk__in=shared))

    def set_place(self, place: str) -> None:
        """An empty one hands the matter back to the gateway."""
        self.place, self.place_edited, self.wall_changed_s = place or self.reported_place, bool(place), time.time()
        self.save(update_fields=("place", "place_edited", "wall_changed_s"))


class _OfListedDevices(models.Manager):
    def get_queryset(self) -> models.QuerySet:
        return super().get_queryset().filter(device__removed=False)


class Stream(models.Model):
    """One channel of one device, as the gateway last described it."""

    device = models.ForeignKey(Device, models.PROTECT, related_name="streams")
    name = models.TextField()
    quantity = models.TextField(null=True, db_index=True)
    unit = models.TextField(null=True)
    status = models.CharField(max_length=8, default="unknown")
    confidence = models.FloatField(default=0)
    cluster = models.BigIntegerField(null=True)
    why = models.TextField(default="")
    nearest = models.JSONField(null=True)
    runner_up = models.JSONField(null=True)
    doubt = models.TextField(null=True)
    sketch = models.BinaryField(null=True)
    weights = models.JSONField(default=dict)

    objects = models.Manager()
    listed = _OfListedDevices()

    class Meta:
        constraints = (models.UniqueConstraint(fields=("device", "name"), name="one_stream_a_name"),)
        indexes = (models.Index(fields=("status", "confidence"), name="streams_to_review"),)


class LabelChange(models.Model):
    """A person's request, or a change that the gateway reported."""

    stream = models.ForeignKey(Stream, models.CASCADE, related_name="label_changes")
    time_s = models.FloatField()
    quantity = models.TextField(null=True)
    unit = models.TextField(null=True)
    status = models.CharField(max_length=9)  # a stream's, or "requested"
    author = models.TextField(null=True)  # None for the gateway


class Alert(models.Model):
    gateway = models.ForeignKey(Gateway, models.PROTECT)
    event_id = models.TextField()
    kind = models.TextField(db_index=True)
    device = models.ForeignKey(Device, models.CASCADE, null=True, related_name="alerts")
    stream = models.ForeignKey(Stream, models.CASCADE, null=True)
    start_s = models.FloatField(db_index=True)
    end_s = models.FloatField(null=True)
    text = models.TextField(default="")
    revision = models.BigIntegerField(default=0)
    acknowledged_by = models.TextField(null=True)

    class Meta:
        constraints = (models.UniqueConstraint(fields=("gateway", "event_id"), name="one_alert_an_event"),)
        indexes = (models.Index(fields=("device",), condition=models.Q(end_s=None), name="open_alerts"),)

    @property
    def lasted_s(self) -> float:
        return (self.gateway.now_s if self.end_s is None else self.end_s) - self.start_s


class AlertPart(models.Model):
    """A stream that has had a part in an episode."""

    alert = models.ForeignKey(Alert, models.CASCADE, related_name="parts")
    stream = models.ForeignKey(Stream, models.CASCADE)

    class Meta:
        constraints = (models.UniqueConstraint(fields=("alert", "stream"), name="one_part_a_stream"),)


class Command(models.Model):
    """A message on its way down. States: waiting, then accepted, done or refused; or else replaced or cancelled."""

    message_id = models.CharField(max_length=64, unique=True)
    gateway = models.ForeignKey(Gateway, models.PROTECT, related_name="commands")
    device = models.ForeignKey(Device, models.CASCADE, null=True, related_name="commands")
    stream = models.ForeignKey(Stream, models.CASCADE, null=True, related_name="commands")
    kind = models.CharField(max_length=16)
    target = models.TextField()  # with gateway and kind, what a later command replaces
    content = models.JSONField()
    author = models.TextField()
    wall_issued_s = models.FloatField()
    state = models.CharField(max_length=9, default="waiting", db_index=True)
    reply = models.TextField(default="")


class Delivery(models.Model):
    """A command's bytes, until the gateway replies."""

    command = models.OneToOneField(Command, models.CASCADE, primary_key=True)
    topic = models.TextField()
    attempts = models.IntegerField(default=0)
    wall_due_s = models.FloatField(default=0)
    payload = models.BinaryField()


class VirtualSensor(models.Model):
    """Learns states from a device's channels. Its gateway reports them as another device."""

    device = models.ForeignKey(Device, models.PROTECT, related_name="sensors")
    name = models.TextField()  # of what it tells, which becomes its stream's quantity
    reports_as = models.TextField()

    class Meta:
        constraints = (models.UniqueConstraint(fields=("device", "name"), name="one_sensor_a_name"),)

    @property
    def model_name(self) -> str:
        return mqtt.STATE_MODELS + self.reports_as


class Mark(models.Model):
    """A period in which a person says that the state was known. Its end is not included."""

    sensor = models.ForeignKey(VirtualSensor, models.CASCADE, related_name="marks")
    start_s = models.FloatField()
    end_s = models.FloatField()
    state = models.TextField()

    @property
    def length_s(self) -> float:
        return self.end_s - self.start_s


class Training(models.Model):
    """Of a virtual sensor, or else of the gateway's anomaly model. States: queued, running, then done or failed."""

    gateway = models.ForeignKey(Gateway, models.PROTECT)
    sensor = models.ForeignKey(VirtualSensor, models.CASCADE, null=True, related_name="trainings")
    author = models.TextField()
    asked_s = models.FloatField()
    state = models.CharField(max_length=7, default="queued", db_index=True)
    message = models.TextField(default="")  # why it failed
    version = models.BigIntegerField(null=True)
    command = models.ForeignKey(Command, models.SET_NULL, null=True)  # that carries the model down
    report = models.JSONField(null=True)
    data = models.BinaryField(null=True)  # the model, until a later one replaces it

    @property
    def model_name(self) -> str:
        return self.sensor.model_name if self.sensor else mqtt.ANOMALY_MODEL

    @property
    def in_use(self) -> bool:
        return self.version is not None and self.gateway.model_versions.get(self.model_name) == self.version


class Thing(models.Model):
    """An entry in the Thing Directory. A device's description is made on request, and `document` patches it."""

    id = models.TextField(primary_key=True)
    device = models.OneToOneField(Device, models.CASCADE, null=True)
    document = models.TextField(default="{}")  # JSON; PostgreSQL's own type would refuse some, and reorder the rest
    wall_created_s = models.FloatField(default=time.time)
    wall_modified_s = models.FloatField(default=time.time)


class Layout(models.Model):
    """Where a gateway's streams lie in the picture of its clusters."""

    gateway = models.OneToOneField(Gateway, models.CASCADE, primary_key=True)
    changes = models.BigIntegerField(default=0)  # to its descriptions
    drawn = models.BigIntegerField(default=0)  # `changes` when the points were placed
    points = models.JSONField(default=list)  # [stream id, x, y]


class SetAside(models.Model):
    """The start of a malformed message."""

    wall_s = models.FloatField(default=time.time)
    topic = models.TextField()
    reason = models.TextField()
    size_bytes = models.BigIntegerField()
    payload = models.BinaryField()


class Counter(models.Model):
    """Shared by all ingest workers."""

    name = models.CharField(max_length=32, primary_key=True)
    value = models.BigIntegerField(default=0)


class Secret(models.Model):
    """An API token or a sign-in link. Both are long and random, so a plain hash protects them."""

    hash = models.CharField(max_length=64, unique=True)
    purpose = models.CharField(max_length=8)
    name = models.TextField(default="")
    read_only = models.BooleanField(default=False)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE)
    wall_created_s = models.FloatField(default=time.time)
