"""What surrounds an imitation board: its settings, time, the air, and a record of what happened.

Time is "real", "virtual" (it passes only in sleeps and clock reads), or "shared": virtual, and in step with other
boards through the test on standard input and output.
"""

import json
import sys

import utime

settings = {}
events = []  # (milliseconds, name, ...)
incoming = []  # [start, end, frame, whether its CRC is good]
chip = None
now_ms = 0.0
ticks_error_ms = 0.0
_horizon_ms = -1
_born_us = utime.ticks_us()
# No frame is shorter, so nothing that is sent from now on can be heard sooner.
SHORTEST_MS = 40


def note(*event):
    if settings["time"] == "virtual":
        events.append((now_ms,) + event)


def transmitted(data, end_ms):
    global _horizon_ms
    note("sent", data.hex())
    _horizon_ms = min(_horizon_ms, now_ms + SHORTEST_MS)
    if settings["time"] == "shared":
        print("@" + json.dumps([now_ms, data.hex()]))
    elif settings.get("echo"):
        incoming.append([end_ms + 100, end_ms + 150, bytes(reversed(data)), True])


def _wait_for_others():
    global _horizon_ms
    print("@" + json.dumps([now_ms, None]))
    _horizon_ms, frames = json.loads(sys.stdin.readline())
    incoming.extend([start, end, bytes.fromhex(data), True] for start, end, data in frames)
    incoming.sort(key=lambda frame: frame[1])


def advance(ms):
    """Lets time pass, stopping at each thing that happens so that interrupts come when they should."""
    global now_ms
    target_ms = now_ms + ms
    if settings["time"] == "real":
        utime.sleep_us(int(1000 * ms) if ms >= 1 else 0)
        target_ms = utime.ticks_diff(utime.ticks_us(), _born_us) / 1000
    while now_ms < target_ms:
        until_ms = target_ms
        if settings["time"] == "shared" and chip.mode == "rx":
            if now_ms >= _horizon_ms:
                _wait_for_others()
            until_ms = min(until_ms, _horizon_ms)
        if incoming:
            until_ms = min(until_ms, incoming[0][1])
        if chip.done_ms is not None:
            until_ms = min(until_ms, chip.done_ms)
        now_ms = max(now_ms, until_ms)
        if chip.done_ms is not None and now_ms >= chip.done_ms:
            chip.done_ms = None
            chip.finish()
        while incoming and incoming[0][1] <= now_ms:
            start_ms, _, data, good = incoming.pop(0)
            if chip.mode == "rx" and chip.since_ms <= start_ms:
                chip.hear(data, good)
    if now_ms >= settings.get("interrupt_ms", 1e18):
        del settings["interrupt_ms"]
        raise KeyboardInterrupt


def level_dbm():
    return -60 if any(start <= now_ms < end for start, end, _, _ in incoming) else settings.get("noise_dbm", -115)
