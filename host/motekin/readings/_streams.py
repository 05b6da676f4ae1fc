"""Long and wide tables of readings, as streams."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl


@dataclass(frozen=True)
class Stream:
    """One channel of one device: finite values at ascending Unix times."""

    device: str
    channel: str
    times_s: np.ndarray
    values: np.ndarray

    @property
    def key(self) -> tuple[str, str]:
        return self.device, self.channel


@dataclass(frozen=True)
class Readings:
    """Streams in order of key, and what the user should know about how they were read."""

    streams: list[Stream]
    messages: list[str]


def read_readings(path: str | Path) -> Readings:
    """Read a clean long table."""
    frame = pl.read_csv(path, infer_schema=False).rename({"quantity": "channel"}, strict=False)
    frame = frame.with_columns(
        pl.col("time").str.strip_chars_end("Z").str.to_datetime().dt.epoch("us") / 1e6,
        pl.col("value").cast(pl.Float64),
    )
    parts = frame.drop_nulls().drop_nans().sort("time", "value").partition_by("device", "channel", as_dict=True)
    return Readings(
        [Stream(d, c, p["time"].to_numpy(), p["value"].to_numpy()) for (d, c), p in sorted(parts.items())], []
    )
