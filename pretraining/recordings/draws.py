"""Random numbers and curves that the simulations share. Time is counted in samples, and frequency in cycles of them."""

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.signal import butter, sosfilt

from strode.data import Floats

Rng = np.random.Generator


def log_uniform(low: float, high: float, rng: Rng) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def standardised(values: Floats) -> Floats:
    return np.asarray((values - values.mean(0)) / (values.std(0) + 1e-12))


def wander(rows: int, channels: int, pace: float, rng: Rng) -> Floats:
    """Smooth curves of about unit size, which change over `pace` rows."""
    knots = rng.standard_normal((int(rows / pace) + 3, channels))
    return np.asarray(CubicSpline(np.arange(len(knots)), knots)(np.arange(rows) / pace + rng.random()))


def low_passed(values: Floats, cutoff: float, order: int | np.integer) -> Floats:
    return np.asarray(sosfilt(butter(int(order), 2 * min(cutoff, 0.49), output="sos"), values - values[0], axis=0))


def resonant(values: Floats, frequency: float, width: float, notch: bool = False) -> Floats:
    """Through one resonance of the given half-width, or its inverse."""
    radius = np.exp(-2 * np.pi * width)
    poles = [1, -2 * radius * np.cos(2 * np.pi * frequency), radius**2]
    section = [*poles, 1, 0, 0] if notch else [1, 0, 0, *poles]
    return np.asarray(sosfilt([section], values, axis=0))


def activity(rows: int, rng: Rng) -> Floats:
    """(row, 1): an envelope that swells and fades, or that switches between rest and motion."""
    curve = wander(rows, 1, log_uniform(15, 1000, rng), rng)
    if rng.random() < 0.5:
        return np.asarray(np.exp(rng.uniform(0.2, 1.5) * curve))
    on = (1 + np.tanh(log_uniform(1, 20, rng) * (curve - rng.uniform(-1, 0.7)))) / 2
    return np.asarray(on + log_uniform(1e-4, 0.2, rng))
