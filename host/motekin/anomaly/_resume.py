"""What outlasts a restart, as plain data: open episodes, and what each stream has shown to be ordinary."""

from array import array
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from motekin.anomaly._episodes import Lane, _Open
from motekin.anomaly._limits import Limits
from motekin.anomaly._terms import Key
from motekin.anomaly._track import Track

VERSION = 1
_REBUILT = ("anchors", "limits", "node", "trained", "episode", "key", "kind", "settled")
_LANE_FIELDS = (
    "faulty",
    "held",
    "flagged_from_s",
    "flagged_until_s",
    *(name for name in (*Track.__slots__, *Lane.__slots__) if name not in _REBUILT),
)
_EPISODE_FIELDS = ("end_s", "name", "stayed", "score")


def pack(episode: _Open, live: Mapping[Key, Lane]) -> dict[str, Any]:
    """A backlog's lane is left out, since its readings have ended or will begin another."""
    return {
        "version": VERSION,
        "id": episode.id,
        "start_s": episode.start_s,
        "fields": {name: getattr(episode, name) for name in _EPISODE_FIELDS},
        "findings": dict(episode.findings),
        "streams": [[*key, abrupt] for key, abrupt in episode.streams.items()],
        "lanes": [_pack_lane(lane) for lane in episode.lanes if live.get(lane.key) is lane],
    }


def unpack(saved: Mapping[str, Any], live: Mapping[Key, Lane]) -> _Open:
    """Puts each of its streams back as it was."""
    episode = _Open(saved["id"], saved["start_s"])
    vars(episode).update(saved["fields"], findings=Counter(saved["findings"]))
    episode.streams = {(device, channel): abrupt for device, channel, abrupt in saved["streams"]}
    for each in saved["lanes"]:
        lane = live.get(tuple(each["key"]))
        if lane is None or lane.episode:
            continue
        for name, value in each["fields"].items():
            setattr(lane, name, value)
        lane.times_s, lane.values = array("d", each["times_s"]), array("d", each["values"])
        lane.settled = each["settled"] and tuple(each["settled"])
        lane.anchors = [(live[tuple(key)], gain, value) for key, gain, value in each["anchors"] if tuple(key) in live]
        if each["limits"] and not lane.trained:
            lane.limits = _limits(each["limits"])
        lane.episode = episode
        episode.lanes.append(lane)
    return episode


def _pack_lane(lane: Lane) -> dict[str, Any]:
    return {
        "key": lane.key,
        "fields": {name: getattr(lane, name) for name in _LANE_FIELDS},
        "times_s": lane.times_s.tolist(),
        "values": lane.values.tolist(),
        "settled": lane.settled,
        "anchors": [(other.key, gain, value) for other, gain, value in lane.anchors if isinstance(other, Lane)],
        "limits": lane.limits,
    }


def learnt(lane: Lane) -> tuple[Any, ...] | None:
    limits = None if lane.trained else lane.limits
    return (VERSION, limits, lane.refits, lane.settled) if limits or lane.settled else None


def recall(lane: Lane, saved: Sequence[Any]) -> None:
    """Its last readings are left out: they are stale, and the clock may have been set since."""
    if saved[0] == VERSION:
        _, limits, refits, settled = saved
        lane.settled = settled and tuple(settled)
        if limits and not lane.trained:
            lane.limits, lane.refits = _limits(limits), refits
            lane.volatility = lane.limits.step


def _limits(saved: Sequence[Any]) -> Limits:
    return Limits._make(tuple(part) if isinstance(part, list) else part for part in saved)
