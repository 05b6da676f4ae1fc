"""What goes into a detector and what comes out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import numpy as np

Key = tuple[str, str]  # device, channel
Reading = tuple[str, str, float, float]  # device, channel, Unix time, value
Finding = tuple[str, float]  # a name, and how many times its limit the reading reached
State = Literal["opened", "updated", "closed"]

METHODS = ("default", "paper", "robust")

SPIKE, STUCK, BIAS, DRIFT, NOISE = FAULTS = ("spike", "stuck", "bias", "drift", "noise")
NODE_EVENT, SITE_EVENT = "event at one node", "event across nodes"
PLACEHOLDER = "placeholder"
NAMES = (*FAULTS, NODE_EVENT, SITE_EVENT, PLACEHOLDER)
# These say that the probe is at fault. A reading under any other name may be true.
BROKEN = frozenset((STUCK, NOISE, PLACEHOLDER))

# Not a flag: the last jump was no spike, though too small to go on flagging.
STAYED: Finding = (BIAS, 0.0)

# Larger values are judged as this one, so that sums and squares stay finite.
MAX_VALUE = 1e30


class Timed(Protocol):
    @property
    def times_s(self) -> np.ndarray: ...
    @property
    def values(self) -> np.ndarray: ...


class Series(Timed, Protocol):
    """A stream's values at ascending Unix times, such as `motekin.readings.Stream`."""

    @property
    def key(self) -> Key: ...


class Verdict(NamedTuple):
    """The judgement of one reading, from what had arrived before it. It is never revised."""

    flagged: bool = False
    # Set for every reading that is no measurement to trust: a flagged one, or a placeholder.
    name: str | None = None
    score: float = 0.0  # for a flagged reading, how many times its limit it reached; at least 1
    episode: int | None = None


ORDINARY = Verdict()


@dataclass(frozen=True)
class Episode:
    """One fault or event, as known at one moment. Each id is opened once, may be updated, and is closed once."""

    id: int
    state: State
    name: str
    streams: tuple[Key, ...]
    start_s: float
    end_s: float  # of the last flagged reading so far
    readings: int  # flagged
    score: float  # the highest


class Outcome(NamedTuple):
    verdicts: list[Verdict]  # one for each reading pushed, in their order
    episodes: list[Episode]  # those that the readings opened, updated or closed, in that order of events


def in_time_order(streams: Sequence[Timed]) -> Iterator[tuple[int, int, float, float]]:
    """Each reading as its stream's index, its row there, time and value. Equal times keep the streams' order."""
    if not streams:
        return
    starts = np.cumsum([0, *(len(stream.values) for stream in streams)])
    times_s = np.concatenate([stream.times_s for stream in streams])
    values = np.concatenate([stream.values for stream in streams])
    order = np.argsort(times_s, kind="stable")
    for part in np.array_split(order, len(order) // 20_000 + 1):
        owners = starts.searchsorted(part, "right") - 1
        columns = owners, part - starts[owners], times_s[part], values[part]
        yield from zip(*(column.tolist() for column in columns), strict=True)
