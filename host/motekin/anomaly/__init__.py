"""Catches faulty readings and real events as they arrive. Importing this, and judging, need only numpy."""

from motekin.anomaly._detector import Detector
from motekin.anomaly._model import Model
from motekin.anomaly._terms import FAULTS, NODE_EVENT, PLACEHOLDER, SITE_EVENT, Episode, Key, Outcome, Reading, Verdict
from motekin.anomaly._train import train

__all__ = [
    "FAULTS",
    "NODE_EVENT",
    "PLACEHOLDER",
    "SITE_EVENT",
    "Detector",
    "Episode",
    "Key",
    "Model",
    "Outcome",
    "Reading",
    "Verdict",
    "train",
]
