"""A person's word on what some streams measure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from motekin.errors import InputError

Key = tuple[str, str]


@dataclass(frozen=True)
class Label:
    """What a stream measures, in the user's own words."""

    quantity: str
    unit: str | None = None


def label_key(text: str) -> str:
    """The form that labels differing only in case or spaces share."""
    return "".join(text.casefold().split())


def read_labels(path: str | Path, keys: Sequence[Key]) -> dict[Key, Label]:
    """Read a clean `device,channel,quantity[,unit]` table."""
    rows = pl.read_csv(path, infer_schema=False).to_dicts()
    return resolve_labels({(r["device"], r["channel"]): Label(r["quantity"], r.get("unit")) for r in rows}, keys)


def resolve_labels(mapping: Mapping[Key, str | Label], keys: Sequence[Key]) -> dict[Key, Label]:
    """Check labels given in Python against the streams."""
    for key in set(mapping) - set(keys):
        raise InputError(f"labels: there is no stream {key}")
    return {key: Label(label) if isinstance(label, str) else label for key, label in mapping.items()}
