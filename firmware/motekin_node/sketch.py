"""A few bytes that say how a stream behaves, built in constant memory as its samples arrive."""

from array import array
from math import log, sqrt

SKETCH_BYTES = 12
MIN_SAMPLES = 12

_KEPT = 80
_HUGE = 1e15


def _byte(number: float) -> int:
    return max(0, min(255, int(number + 0.5)))


def _level(value: float) -> int:
    size = 8 * log(abs(value) + sqrt(value * value + 1))
    return _byte(128 + (size if value > 0 else -size))


def _size(value: float) -> int:
    return _byte(10 * log(1 + value * 1000))


class Sketcher:
    """Keeps an evenly thinned record of one channel."""

    def __init__(self) -> None:
        self.count = 0
        self._values = array("f", bytes(4 * _KEPT))
        self._kept = 0
        self._stride = 1
        self._last = 0.0
        self._moves = 0
        self._travel = 0.0
        self._finest = _HUGE

    def add(self, time_s: int, value: float) -> None:
        """Takes one sample. NaN and infinities are skipped."""
        if not -_HUGE < value < _HUGE:
            if value - value != 0:
                return
            value = _HUGE if value > 0 else -_HUGE
        step = abs(value - self._last)
        if step and self.count:
            self._moves += 1
            self._travel += step
            self._finest = min(self._finest, step)
        self._last = value
        if self.count % self._stride == 0:
            if self._kept == _KEPT:
                self._kept //= 2
                self._stride *= 2
                for i in range(self._kept):
                    self._values[i] = self._values[2 * i]
            self._values[self._kept] = value
            self._kept += 1
        self.count += 1

    def sketch(self) -> bytes | None:
        """The stream so far in SKETCH_BYTES bytes, or None if it is too short to judge."""
        if self.count < MIN_SAMPLES:
            return None
        ordered = sorted(self._values[: self._kept])
        levels = [ordered[self._kept * percent // 100] for percent in (3, 25, 50, 75, 97)]
        spread = levels[4] - levels[0]
        step = self._travel / self.count
        return bytes(
            [_level(level) for level in levels]
            + [_size(spread), _size(levels[3] - levels[1]), _size(step), _size(self._travel / (self._moves or 1))]
            + [_size(self._finest if self._moves else 0), _byte(40 * self._moves / self.count)]
            + [_size(step / spread if spread else 0)]
        )
