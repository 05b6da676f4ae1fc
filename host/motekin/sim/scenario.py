"""Scenario files: a simulated site, its radio, and what goes wrong there."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from motekin.errors import InputError
from motekin.site import Strict, read_toml, validated


class SiteSection(Strict):
    nodes: int = Field(default=30, ge=1, le=10_000)
    width_m: float = Field(default=250, gt=0, le=1e6)
    height_m: float = Field(default=200, gt=0, le=1e6)
    quantities: list[Literal["temperature", "humidity", "light", "CO2"]] = Field(
        default=["temperature", "humidity", "light", "CO2"], min_length=1, max_length=16
    )
    labels_per_quantity: int = Field(default=3, ge=0)
    window_h: float = Field(default=24, gt=0, le=24 * 366)
    period_s: int = Field(default=300, ge=1, le=3600)


class RadioSection(Strict):
    region: str = "EU868"
    sf: int = 7
    power_dbm: int | None = None
    loss: float = Field(default=0.05, ge=0, lt=1)
    path_loss_exponent: float = Field(default=3.5, ge=2, le=6)
    drift_ppm: float = Field(default=40, ge=0, le=10_000)


class PowerSection(Strict):
    supply_v: float | None = Field(default=None, gt=0)
    sending_ma: float | None = Field(default=None, gt=0)
    listening_ma: float | None = Field(default=None, gt=0)


class NodeSection(Strict):
    number: int = Field(ge=1)
    position_m: tuple[float, float] | None = None
    joins_s: float = Field(default=0, ge=0, le=86400)
    reboots_s: float | None = Field(default=None, ge=0, le=86400)
    dies_s: float | None = Field(default=None, ge=0, le=86400)


class Scenario(Strict):
    """With no settings, a greenhouse of 30 nodes."""

    seed: int = Field(default=0, ge=0)
    site: SiteSection = SiteSection()
    radio: RadioSection = RadioSection()
    power: PowerSection = PowerSection()
    node: list[NodeSection] = Field(default=[])


def read_scenario(path: Path) -> Scenario:
    scenario = validated(Scenario, read_toml(path), path)
    numbers = [node.number for node in scenario.node]
    for number in numbers:
        if number > scenario.site.nodes or numbers.count(number) > 1:
            raise InputError(f"{path}: node {number} is listed twice, or is not among the {scenario.site.nodes} nodes")
    return scenario
