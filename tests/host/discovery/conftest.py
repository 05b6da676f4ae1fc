import hashlib

import numpy as np
import pytest

from motekin.discovery import Service


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    """No test reads the user's settings or writes to the user's cache; the hub's cache stays where it is."""
    from huggingface_hub.constants import HF_HUB_CACHE

    monkeypatch.setenv("HF_HUB_CACHE", HF_HUB_CACHE)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("MOTEKIN_SEARCH_MODEL", "none")
    monkeypatch.delenv("MOTEKIN_TOKEN", raising=False)


@pytest.fixture
def site():
    """An invented farm: the same five nodes in each of three places. The office's are offline."""
    kinds = {
        "co2": ("CO2",),
        "air": ("temperature", "humidity"),
        "soil": ("soil moisture",),
        "sap": ("sap flow",),
        "new": (),
    }
    return [
        Service(
            f"{place}-{kind}",
            name=f"node {10 * tens + ones}",
            function=", ".join(labels),
            interface="LoRa",
            quantities=labels,
            place=place,
            state="offline" if place == "office" else "online",
        )
        for tens, place in enumerate(("barn", "greenhouse", "office"), 1)
        for ones, (kind, labels) in enumerate(kinds.items())
    ]


@pytest.fixture
def shop():
    """An invented catalogue, in free text."""
    lines = {
        "bulb": ("Lumo LB-900", "E27 bulb with adjustable colour temperature"),
        "both": ("Aero TH-2041X", "Temperature and humidity sensor"),
        "warm": ("Aero T-1000", "Temperature probe"),
        "stat": ("Calor RV 216Z", "Radiator thermostat"),
        "meter": ("Volta P1", "Smart plug with power monitoring"),
        "plug": ("Volta P0", "Smart plug without power monitoring"),
        "leak": ("Aqua W5", "Water leak detector"),
        "pir": ("Vigil M3", "PIR motion sensor"),
        "door": ("Vigil D7", "Door and window sensor"),
        "lock": ("Vigil L2", "Door lock"),
        "feed1": ("Petto F1", "Pet feeder"),
        "feed2": ("Petto F2", "Large pet feeder"),
    }
    return [Service(id, name, function) for id, (name, function) in lines.items()]


class CountingEncoder:
    """An imitation without any sense of meaning, which notes what it was asked to encode."""

    def __init__(self):
        self.fingerprint, self.texts = "imitation", []

    def encode(self, texts):
        self.texts += texts
        rows = np.array([np.frombuffer(hashlib.shake_128(text.encode()).digest(256), np.int8) for text in texts]) // 2
        rows[:, 0] = 127
        return rows

    def knows(self, word):
        return False


@pytest.fixture
def encoder():
    return CountingEncoder()
