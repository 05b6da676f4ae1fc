"""Summary mode: the cloud gets each interval's count, mean and extremes, and the readings stay on the gateway."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from motekin import mqtt
from motekin.gateway.settings import Summary

if TYPE_CHECKING:
    from motekin.gateway.core import Gateway

_SCOPE = "summary"
_SWEEP_EVERY_S = 30
# An interval, stored as JSON: its start and length, its first reading's time, and the count, sum and extremes.
_START, _SPAN, _FIRST, _COUNT, _TOTAL, _LOW, _HIGH = range(7)


class Summaries:
    """Open intervals are saved with the readings in them, so a crash neither loses a reading nor counts it twice."""

    def __init__(self, gateway: "Gateway", settings: Summary | None) -> None:
        self._gateway, self._settings = gateway, settings
        # By device and channel. An interval that has been sent stays, with a count of 0, to tell what comes late.
        self._intervals: dict[str, dict[str, list]] = gateway.journal.saved(_SCOPE)
        self._arrived_s: dict[str, float] = {}
        self._swept_s = 0.0
        self.totals: Counter[str] = Counter(gateway.journal.saved("gateway").get(_SCOPE, {}) if settings else {})
        if settings:
            gateway.store.keep_raw(settings.keep_days * 86400, settings.max_mb << 20)

    def thin(self, readings: Sequence[mqtt.Reading]) -> Sequence[mqtt.Reading]:
        """What to send in place of these."""
        journal, now_s = self._gateway.journal, self._gateway.now_s()
        if not self._settings:
            return [*self._sweep(now_s), *readings] if self._intervals else readings
        sent: list[mqtt.Reading] = []
        for reading in readings:
            self._add(reading, self._settings.every_s, sent)
        for device in {reading.device for reading in readings} & self._intervals.keys():
            self._arrived_s[device] = now_s
            journal.put(_SCOPE, device, self._intervals[device])
        if now_s - self._swept_s >= _SWEEP_EVERY_S:
            sent += self._sweep(now_s)
        if readings:
            journal.changes.raw.append(json.dumps([each[:6] for each in readings], separators=(",", ":")).encode())
        if readings or sent:
            for name, some in (("whole", readings), ("sent", sent)):
                self.totals[f"summary_{name}_records"] += len(some)
                self.totals[f"summary_{name}_bytes"] += _size(journal.gateway, some)
            journal.put("gateway", _SCOPE, self.totals)
        return sent

    def _add(self, reading: mqtt.Reading, span_s: int, sent: list[mqtt.Reading]) -> None:
        device, channel, time_s, value = reading[:4]
        if reading.anomaly or reading.approximate or isinstance(value, str):
            sent.append(reading)
            return
        own, start_s = self._intervals.setdefault(device, {}), time_s // span_s * span_s
        open_ = own.get(channel)
        if open_ and open_[_COUNT] and 0 <= time_s - open_[_START] < open_[_SPAN]:
            open_[_COUNT:] = open_[_COUNT] + 1, open_[_TOTAL] + value, min(open_[_LOW], value), max(open_[_HIGH], value)
        elif open_ and start_s < open_[_START] + open_[_SPAN]:
            sent.append(reading)  # its interval has gone, and the cloud would take a second summary for a repeat
        else:
            sent += _close(device, channel, open_) if open_ else ()
            own[channel] = [start_s, span_s, time_s, 1, value, value, value]

    def _sweep(self, now_s: float) -> list[mqtt.Reading]:
        """Closes the intervals that no later reading will, and all of them once the mode is off."""
        self._swept_s, gateway, sent = now_s, self._gateway, []
        for device, own in list(self._intervals.items()):
            heard_s = self._arrived_s.get(device, gateway.watch.listening_since_s)
            over = not self._settings or device not in gateway.catalog.devices
            patience_s = gateway.watch.patience_s(device)
            closed = [
                summary
                for channel, each in own.items()
                if over or now_s - each[_START] - each[_SPAN] > patience_s
                if over or now_s - heard_s > _SWEEP_EVERY_S  # or a backlog is still coming
                for summary in _close(device, channel, each)
            ]
            if over:
                del self._intervals[device]
            if closed or over:
                gateway.journal.put(_SCOPE, device, self._intervals.get(device))
            sent += closed
        return sent


def _size(gateway: str, readings: Sequence[mqtt.Reading]) -> int:
    """In bytes as SenML."""
    total = 0
    for first in range(0, len(readings), mqtt.MAX_READINGS):
        with suppress(mqtt.Malformed):  # the journal sets such a reading aside
            total += len(mqtt.encode_pack(gateway, readings[first : first + mqtt.MAX_READINGS]))
    return total


def _close(device: str, channel: str, interval: list) -> list[mqtt.Reading]:
    start_s, span_s, first_s, count, total, low, high = interval
    interval[_COUNT] = 0
    if count <= 1:
        return [mqtt.Reading(device, channel, first_s, total)] * count
    mean = min(max(float(f"{total / count:.10g}"), low), high)
    return [mqtt.Reading(device, channel, start_s, mean, summary=mqtt.Summary(span_s, count, low, high))]
