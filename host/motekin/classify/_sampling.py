"""Turns channels that report at their own times into rows at common ticks, using nothing later than each tick."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from motekin.errors import InputError

Channels = Mapping[str, tuple[ArrayLike, ArrayLike]]  # a channel's name -> its Unix times in seconds, and its values
Series = tuple[np.ndarray, np.ndarray]  # the same, finite and in strictly ascending time

MIN_STEP_S = 0.01
MAX_HOLD_TICKS = 10_000
MAX_TIME_S = 1e11  # the year 5138; a later time is in milliseconds, or damaged
_CLOCK_STEPS_S = [unit * count for unit in (1, 60, 3600) for count in (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 24, 30)]


@dataclass(frozen=True)
class Sampling:
    """Tick k is at k × `step_s`. A channel's value there is the mean since the tick before, or else its last one."""

    step_s: float
    hold_ticks: tuple[int, ...]  # for how long each channel's last value stands

    def rows(self, series: Sequence[Series], after: float, through: float) -> tuple[np.ndarray, np.ndarray]:
        """The ticks in this range at which some channel has a value, and the values, NaN for a silent channel."""
        own_ticks = [np.ceil(times_s / self.step_s).astype(np.int64) for times_s, _ in series]
        ticks = self._live(own_ticks, after, through)
        rows = np.full((len(ticks), len(series)), np.nan)
        for column, own, (_, values), hold in zip(rows.T, own_ticks, series, self.hold_ticks, strict=True):
            if not len(own):
                continue
            last = np.searchsorted(own, ticks, "right") - 1
            held = (last >= 0) & (ticks - own[last] <= hold)
            column[held] = values[last[held]]
            cells, cell_of = np.unique(own, return_inverse=True)
            means = np.bincount(cell_of, values / np.bincount(cell_of)[cell_of], len(cells))
            current = own[last] == ticks
            column[current] = means[cell_of[last[current]]]
        return ticks, rows

    def _live(self, own_ticks: list[np.ndarray], after: float, through: float) -> np.ndarray:
        """Costs what it returns, however long the silences between."""
        starts = np.concatenate(own_ticks)
        ends = np.concatenate([own + hold for own, hold in zip(own_ticks, self.hold_ticks, strict=True)])
        order = np.argsort(starts, kind="stable")
        ends = np.minimum(np.maximum.accumulate(ends[order]), through)
        starts = np.maximum(np.maximum(starts[order], after + 1), np.append(-np.inf, ends[:-1] + 1))
        lengths = np.maximum(ends - starts + 1, 0).astype(np.int64)
        return np.repeat(starts.astype(np.int64) - lengths.cumsum() + lengths, lengths) + np.arange(lengths.sum())


def clean(name: str, times_s: ArrayLike, values: ArrayLike) -> Series:
    """Sorted, without what is not a number, and with the first of any readings that share a time."""
    times_s, values = np.asarray(times_s, float), np.asarray(values, float)
    if times_s.ndim != 1 or times_s.shape != values.shape:
        raise InputError(f"channel {name!r} has {times_s.size:,} times but {values.size:,} values")
    usable = (np.abs(times_s) < MAX_TIME_S) & np.isfinite(values)
    unique_s, first = np.unique(times_s[usable], return_index=True)
    return unique_s, values[usable][first]


def fit_sampling(series: Sequence[Series], step_s: float | None, min_step_s: float) -> Sampling:
    """By default, ticks come as often as the middle channel reports. A value stands for three long-ish intervals."""
    intervals_s = [np.diff(times_s) for times_s, _ in series]
    if step_s is None:
        usual_s = sorted(np.median(each) for each in intervals_s if len(each))
        step_s = _round_step(max(usual_s[(len(usual_s) - 1) // 2], min_step_s, MIN_STEP_S))
    holds = (3 * np.quantile(each, 0.9, method="lower") / step_s if len(each) else 3 for each in intervals_s)
    return Sampling(step_s, tuple(int(np.clip(round(hold), 1, MAX_HOLD_TICKS)) for hold in holds))


def _round_step(step_s: float) -> float:
    """Jitter must not turn a minute into 61 seconds."""
    nearest_s = min(_CLOCK_STEPS_S, key=lambda each: abs(each - step_s))
    return float(nearest_s) if abs(nearest_s - step_s) <= step_s / 10 else float(f"{step_s:.2g}")
