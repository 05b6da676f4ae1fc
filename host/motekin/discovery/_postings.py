"""An inverted index that grows in place."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, pairwise

import numpy as np

_NONE = np.empty(0, np.int32), np.empty(0, np.float32)

Stored = tuple[dict, dict[str, np.ndarray]]  # JSON and arrays, as a model file holds them


class Postings:
    """For each key, the rows that have it and with what weight. Rows are only ever added, in rising order."""

    def __init__(self) -> None:
        # The first batch lies in two flat arrays, which are quick to store and load. A key moves out when it grows.
        self._numbers: dict[str, int] = {}
        self._starts = np.zeros(1, np.int64)
        self._rows, self._weights = _NONE
        self._grown: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    def __contains__(self, key: str) -> bool:
        return key in self._numbers or key in self._grown

    def __iter__(self) -> Iterator[str]:
        yield from self._numbers
        yield from (key for key in self._grown if key not in self._numbers)

    def __getitem__(self, key: str) -> tuple[np.ndarray, np.ndarray]:
        if key in self._grown:
            return self._grown[key]
        if (number := self._numbers.get(key)) is None:
            return _NONE
        span = slice(self._starts[number], self._starts[number + 1])
        return self._rows[span], self._weights[span]

    def add(self, first_row: int, entries: Iterable[Mapping[str, float]]) -> None:
        flat: defaultdict[str, list[float]] = defaultdict(list)
        for row, entry in enumerate(entries, first_row):
            for key, weight in entry.items():
                flat[key] += row, weight
        pairs = np.array([value for values in flat.values() for value in values]).reshape(-1, 2)
        rows, weights = pairs[:, 0].astype(np.int32), pairs[:, 1].astype(np.float32)
        starts = [0, *accumulate(len(values) // 2 for values in flat.values())]
        if not self._numbers and not self._grown:
            self._fill(flat, np.array(starts), rows, weights)
            return
        for key, (start, end) in zip(flat, pairwise(starts), strict=True):
            old_rows, old_weights = self[key]
            self._grown[key] = np.append(old_rows, rows[start:end]), np.append(old_weights, weights[start:end])

    def dense(self, key: str, size: int) -> np.ndarray:
        """The key's weight in every row."""
        rows, weights = self[key]
        column = np.zeros(size, np.float32)
        column[rows] = weights
        return column

    def flat(self) -> tuple[list[str], np.ndarray, np.ndarray, np.ndarray]:
        """The keys, where each one's entries start, and the entries' rows and weights."""
        keys = list(self)
        if not self._grown:
            return keys, self._starts, self._rows, self._weights
        rows, weights = zip(*map(self.__getitem__, keys), strict=True)
        return keys, np.array([0, *accumulate(map(len, rows))]), np.concatenate(rows), np.concatenate(weights)

    def keep(self, kept: np.ndarray) -> None:
        """Drop the rows that are not marked, and number the rest afresh."""
        keys, starts, rows, weights = self.flat()
        stays = kept[rows]
        starts = np.append(0, np.cumsum(stays))[starts]
        used = [key for key, count in zip(keys, np.diff(starts), strict=True) if count]
        self._fill(used, np.unique(starts), (np.cumsum(kept, dtype=np.int32) - 1)[rows[stays]], weights[stays])

    def dump(self, name: str) -> Stored:
        keys, starts, rows, weights = self.flat()
        return {name: keys}, {f"{name}.starts": starts, f"{name}.rows": rows, f"{name}.weights": weights}

    def load(self, name: str, stored: Stored) -> None:
        meta, arrays = stored
        self._fill(meta[name], *(arrays[f"{name}.{part}"] for part in ("starts", "rows", "weights")))

    def _fill(self, keys: Iterable[str], starts: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> None:
        self._numbers = {key: number for number, key in enumerate(keys)}
        self._starts, self._rows, self._weights, self._grown = starts, rows, weights, {}


def merged(*parts: Stored) -> Stored:
    return (
        {key: value for meta, _ in parts for key, value in meta.items()},
        {key: value for _, arrays in parts for key, value in arrays.items()},
    )
