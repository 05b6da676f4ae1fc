"""Scenario files: a simulated site, its radio, and what goes wrong there."""

import tomllib
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from motekin.errors import InputError

_MOST_BYTES = 1 << 20


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class SiteSection(_Section):
    nodes: int = Field(default=30, ge=1, le=10_000)
    width_m: float = Field(default=250, gt=0, le=1e6)
    height_m: float = Field(default=200, gt=0, le=1e6)
    quantities: list[Literal["temperature", "humidity", "light", "CO2"]] = Field(
        default=["temperature", "humidity", "light", "CO2"], min_length=1, max_length=16
    )
    labels_per_quantity: int = Field(default=3, ge=0)
    window_h: float = Field(default=24, gt=0, le=24 * 366)
    period_s: int = Field(default=300, ge=1, le=3600)


class RadioSection(_Section):
    region: str = "EU868"
    sf: int = 7
    power_dbm: int | None = None
    loss: float = Field(default=0.05, ge=0, lt=1)
    path_loss_exponent: float = Field(default=3.5, ge=2, le=6)
    drift_ppm: float = Field(default=40, ge=0, le=10_000)


class PowerSection(_Section):
    supply_v: float | None = Field(default=None, gt=0)
    sending_ma: float | None = Field(default=None, gt=0)
    listening_ma: float | None = Field(default=None, gt=0)


class NodeSection(_Section):
    number: int = Field(ge=1)
    position_m: tuple[float, float] | None = None
    joins_s: float = Field(default=0, ge=0, le=86400)
    reboots_s: float | None = Field(default=None, ge=0, le=86400)
    dies_s: float | None = Field(default=None, ge=0, le=86400)


class Scenario(_Section):
    """With no settings, a greenhouse of 30 nodes."""

    seed: int = Field(default=0, ge=0)
    site: SiteSection = SiteSection()
    radio: RadioSection = RadioSection()
    power: PowerSection = PowerSection()
    node: list[NodeSection] = []


def read_scenario(path: Path) -> Scenario:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"{path}: a scenario may have at most {_MOST_BYTES:,} bytes")
        scenario = Scenario.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None
    numbers = [node.number for node in scenario.node]
    for number in numbers:
        if number > scenario.site.nodes or numbers.count(number) > 1:
            raise InputError(f"{path}: node {number} is listed twice, or is not among the {scenario.site.nodes} nodes")
    return scenario
