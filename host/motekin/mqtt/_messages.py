"""Every message but readings. Unknown fields are ignored, so that a later release may add some.

Times are Unix seconds by the sender's clock. Of two messages about one thing the later wins, whichever arrives first.
"""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from motekin.mqtt._senml import LATEST_S, Readings
from motekin.mqtt._topics import ID_PATTERN, MAX_NAME_CHARS

MAX_ITEMS = 1000  # in any list

Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_CHARS, pattern=r"^[^\x00]*$")]
Text = Annotated[str, Field(max_length=2000, pattern=r"^[^\x00]*$")]
Id = Annotated[str, Field(pattern=f"^{ID_PATTERN}$")]
Time = Annotated[float, Field(ge=0, lt=LATEST_S)]
Count = Annotated[int, Field(ge=0, lt=2**63)]


class _Message(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, ser_json_bytes="hex", val_json_bytes="hex")


class Kin(_Message):
    """A labelled stream that was weighed in naming another."""

    device: Name
    channel: Name
    quantity: Name
    distance: float


class ChannelDescription(_Message):
    name: Name
    quantity: Name | None = None  # the user's own label
    unit: Name | None = None
    status: Literal["given", "inferred", "unknown"] = "unknown"
    confidence: float = Field(default=0.0, ge=0, le=1)
    cluster: Count | None = None  # unique within the gateway
    why: Text = ""
    nearest: Kin | None = None
    runner_up: Kin | None = None
    doubt: Name | None = None  # for a given label that looks wrong, the quantity that the stream resembles
    sketch: bytes | None = Field(default=None, max_length=256)
    weights: dict[Name, float] = Field(default={}, max_length=32)  # each feature's share of the distance, on any scale


class DeviceDescription(_Message):
    """The whole of a device. A channel left out keeps its readings and its last description."""

    device: Name
    time_s: Time
    source: Literal["lora", "third-party", "virtual"] = "lora"
    place: Text = Field(default="", max_length=MAX_NAME_CHARS)
    channels: list[ChannelDescription] = Field(default=[], max_length=256)
    outputs: list[Name] = Field(default=[], max_length=64)
    removed: bool = False  # it will report no more; its readings are kept


class Descriptions(_Message):
    devices: list[DeviceDescription] = Field(max_length=MAX_ITEMS)


class DeviceHealth(_Message):
    device: Name
    time_s: Time
    last_seen_s: Time | None = None
    rssi_dbm: float | None = None
    snr_db: float | None = None
    queue_length: Count = 0
    dropped: Count = 0
    failing_probes: list[Name] = Field(default=[], max_length=256)
    outputs: dict[Name, bool] = Field(default={}, max_length=64)


class Health(_Message):
    devices: list[DeviceHealth] = Field(max_length=MAX_ITEMS)


class Event(_Message):
    """An episode. Send it when it starts, and again under the same id with `end_s` when it is over."""

    id: Name
    kind: Name  # "silent", "probe-failure", "overflow", "anomaly", "rule", or a later release's
    start_s: Time
    end_s: Time | None = None
    device: Name | None = None
    channel: Name | None = None
    text: Text = ""
    streams: list[tuple[Name, Name]] = Field(default=[], max_length=256)  # each device and channel with a part in it
    revision: Count = 0  # of two messages about an open episode, that with the higher wins


class Events(_Message):
    events: list[Event] = Field(max_length=MAX_ITEMS)


class Reply(_Message):
    """The fate of a command: "accepted" once it is on the gateway's disk, "done" once it has taken effect."""

    command: Id
    state: Literal["accepted", "done", "refused"]
    text: Text = ""


class Status(_Message):
    """Retained, never confirmed, and repeated every few seconds. The last will is one with `online` false."""

    online: bool
    time_s: Time | None = None  # the gateway's clock, which is the dashboard's "now"
    backlog: Count = 0  # readings not yet confirmed
    backlog_age_s: float = Field(default=0.0, ge=0)
    version: Text = ""
    counters: dict[Name, Count] = Field(default={}, max_length=64)  # since it started: frames, bad frames and the like
    models: dict[Name, Count] = Field(default={}, max_length=256)  # the version in use, by name


def summary_saving(counters: Mapping[str, int]) -> float | None:
    """From a status's counters, the share of the readings' bytes that summary mode has kept off the uplink."""
    whole = counters.get("summary_whole_bytes")
    return 1 - counters.get("summary_sent_bytes", 0) / whole if whole else None


class Confirm(_Message):
    stored: list[Id] = Field(default=[], max_length=MAX_ITEMS)  # committed: these may leave the outbox
    refused: list[Id] = Field(default=[], max_length=MAX_ITEMS)  # malformed: sending them again would not help


class Hello(_Message):
    """The cloud has begun to listen. Send the status, and whatever is unconfirmed, now."""


class _Command(_Message):
    """Repeated until a `Reply` names its id. Obey an id once, and ignore one issued before the last for its target."""

    issued_s: Time


class Label(_Command):
    device: Name
    channel: Name
    quantity: Name | None  # None clears the label
    unit: Name | None = None


class Switch(_Command):
    device: Name
    output: Name
    on: bool


class StartRound(_Command):
    """Asks for a description round now."""


class StateModel(_Message):
    """What a virtual sensor reads and reports. It goes ahead of the classifier in a `Model`'s data."""

    device: Name
    quantity: Name
    why: Text = ""


class Model(_Command):
    """One without data takes the model of that name out of use."""

    name: Name
    version: Count
    data: bytes = Field(default=b"", exclude=True, repr=False)


Command = Label | Switch | StartRound | Model
Message = Readings | Descriptions | Health | Events | Reply | Status | Confirm | Hello | Command
