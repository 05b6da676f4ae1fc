"""Which columns of a table of readings hold the time, the device, the channel and the values."""

from dataclasses import dataclass

from motekin.tables import TIME_NAMES, Table

_SENSOR = ("sensor", "sensor id", "sensor name")
_DEVICES = ("device", "dev", "node", "mote", "station", "logger", "entity")
DEVICE_NAMES = (*(stem + ending for stem in _DEVICES for ending in ("", " id", " name")), "dev eui", *_SENSOR)
CHANNEL_NAMES = ("channel", "channel id", "channel name", "chan", "field", "stream", "signal", "metric", "variable")
QUANTITY_NAMES = ("quantity", "parameter", "measurand", "measurement", "sensor type", "type", "kind")
VALUE_NAMES = ("value", "values", "reading", "val", "measured value", "sensor value", "measurement")
_COUNTER_NAMES = ("record", "entry id", "index", "row", "seq", "sequence", "fcnt", "#", "Unnamed: 0")
EXPECTED = (TIME_NAMES, DEVICE_NAMES, CHANNEL_NAMES + QUANTITY_NAMES, VALUE_NAMES)


@dataclass(frozen=True)
class Columns:
    """The part that each column plays. A long table has one column of values; a wide one, one a channel."""

    device: str | None
    channel: str | None
    values: list[str]
    extra: list[str]
    wide: bool
    clerical: tuple[str, ...] = ()  # a wide table's row counters and second time columns


def find_other(table: Table, names: tuple[str, ...], taken: list[str | None]) -> str | None:
    """The first column with one of these names that plays no other part."""
    return next((found for name in names if (found := table.find(name)) and found not in taken), None)


def assign_columns(table: Table) -> Columns:
    taken: list[str | None] = [*table.time_columns()]

    def claim(names: tuple[str, ...]) -> str | None:
        taken.append(find_other(table, names, taken))
        return taken[-1]

    def free() -> list[str]:
        return [name for name in table.columns if name not in taken]

    device = claim(DEVICE_NAMES)
    if device and device == table.find("sensor") and not table.find(*VALUE_NAMES):
        fractions = table.cells[device].head(100).str.contains("^-?[0-9]+[.,][0-9]+$")
        if fractions.any() or not free():  # the sensor's readings, not its name
            device = taken[-1] = None
    value = claim(VALUE_NAMES)
    if value is None and table.find("entity id"):  # Home Assistant's history
        value = claim(("state",))
    if value is None and len(free()) == 2 and claim(("channel", "quantity")):
        return Columns(device, taken[-1], free(), [], wide=False)
    if value is None:
        clerical = tuple(iter(lambda: claim(TIME_NAMES + _COUNTER_NAMES) or "", ""))
        return Columns(device, None, free(), [], wide=True, clerical=clerical)
    channel = claim(CHANNEL_NAMES + QUANTITY_NAMES + _SENSOR)
    return Columns(device, channel, [value], free(), wide=False)
