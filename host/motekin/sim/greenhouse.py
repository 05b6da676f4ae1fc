"""Simulated greenhouse readings: a shared sun, clouds and vents, with each probe's own position, bias and noise."""

import numpy as np

UNITS = {"temperature": "°C", "humidity": "%", "light": "lx", "CO2": "ppm"}

_DAY_S = 86400


def _wander(rng: np.random.Generator, times_s: np.ndarray, shortest_s: float) -> np.ndarray:
    """Smooth noise of unit variance. It is a function of time, so a stream can be made a piece at a time."""
    periods_s = shortest_s * np.exp(rng.uniform(0, 3, 12))
    phases = rng.uniform(0, 2 * np.pi, 12)
    return np.sin(2 * np.pi * times_s[:, None] / periods_s + phases).sum(axis=1) / np.sqrt(6)


def values(quantity: str, node: int, times_s: np.ndarray, seed: int = 0) -> np.ndarray:
    """What one node's probe reads at these Unix times."""
    weather = np.random.default_rng([seed, 0])
    clear = np.clip(0.8 + 0.2 * _wander(weather, times_s, 900), 0.25, 1)
    vents = _wander(weather, times_s, 2400)
    day = 2 * np.pi * (times_s % _DAY_S) / _DAY_S
    sun = np.maximum(0, -np.cos(day)) * clear
    warmth = (1 - np.cos(day - 0.5)) / 2
    probe = np.random.default_rng([seed, 1 + node, list(UNITS).index(quantity)])
    bias, gain = probe.normal(), probe.uniform(0.85, 1.15)
    local, noise = _wander(probe, times_s, 1200), _wander(probe, times_s, 7)
    if quantity == "temperature":
        return np.round(16 + 0.8 * bias + gain * (8 * warmth + 4 * sun) - 0.4 * vents + 0.2 * local + 0.04 * noise, 2)
    if quantity == "humidity":
        damp = 86 + 2.5 * bias - gain * (18 * warmth + 7 * sun) - 1.5 * vents + 0.8 * local + 0.25 * noise
        return np.round(np.minimum(damp, 100), 1)
    if quantity == "light":
        return np.round(np.maximum(0, 42000 * gain * sun * (1 + 0.1 * bias + 0.04 * local + 0.005 * noise)))
    return np.round(780 + 35 * bias - gain * (200 * warmth + 140 * sun) - 20 * vents + 12 * local + 6 * noise)
