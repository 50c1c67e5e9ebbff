"""What a sensor adds to every sample: noise, interference, filters and rounding."""

import numpy as np
from scipy.signal import lfilter

from pretraining.recordings.draws import Rng, activity, log_uniform, low_passed, resonant, wander
from strode.data import Floats


def measured(values: Floats, times: Floats, steady: bool, rng: Rng) -> Floats:
    """`values` (row, channel), of unit size, as a sensor gives them. Only on a `steady` clock does it filter."""
    rows, channels = values.shape
    step = np.sqrt(np.mean(np.diff(values, axis=0) ** 2)) + 1e-6
    size = step * (log_uniform(0.02, 1.5, rng) if rng.random() < 0.75 else log_uniform(1e-3, 6, rng))
    sizes = size * np.exp(rng.uniform(0, 1) * rng.standard_normal(channels))
    values = values + sizes * _noise(rows, channels, rng)
    for _ in range(rng.choice(3, p=[0.6, 0.3, 0.1])):
        values = values + sizes * _interference(times, channels, rng)
    if steady and rng.random() < 0.45:
        values = _filtered(values, rng) + sizes * log_uniform(1e-3, 0.3, rng) * rng.standard_normal(values.shape)
    if rng.random() < 0.4:
        quantum = np.minimum(sizes * log_uniform(0.1, 5, rng), 0.3)
        values = np.round(values / quantum + rng.random(channels)) * quantum
    return np.asarray(values)


def _noise(rows: int, channels: int, rng: Rng) -> Floats:
    noise = rng.standard_t(log_uniform(2.5, 10, rng) if rng.random() < 0.25 else 100, (rows, channels))
    if rng.random() < 0.3:
        noise = noise + log_uniform(0.3, 4, rng) * rng.standard_normal((rows, 1)) * rng.standard_normal(channels)
    if rng.random() < 0.3:
        noise = noise + _transients(rows, channels, rng)
    if rng.random() < 0.3:
        noise = lfilter([1], [1, -rng.uniform(-0.5, 0.95)], noise, axis=0)
    return np.asarray(noise * activity(rows, rng) if rng.random() < 0.2 else noise)


def _transients(rows: int, channels: int, rng: Rng) -> Floats:
    """Brief twitches and crackles of all shapes, a few times the size of the noise."""
    total, size = np.zeros((rows, channels)), log_uniform(1.5, 15, rng)
    for row in rng.integers(rows, size=rng.poisson(rows * log_uniform(1e-3, 0.02, rng))):
        since = np.arange(min(rows - row, 40))[:, None] / log_uniform(0.5, 8, rng)
        shape = since ** rng.integers(3) * np.exp(-since) * np.cos(rng.uniform(0, 3) * since + rng.uniform(0, 6.3))
        total[row : row + len(since)] += shape * size * rng.standard_normal(channels) * rng.exponential()
    return total


def _interference(times: Floats, channels: int, rng: Rng) -> Floats:
    """Mains hum or a converter's own pattern, with harmonics that alias. It may fade, and its phase may wander."""
    rows, total = len(times), np.zeros((len(times), channels))
    frequency = rng.choice([rng.uniform(0.02, 0.5), 1 / rng.integers(2, 21), 0.5], p=[0.65, 0.25, 0.1])
    phase = frequency * times[:, None]
    if rng.random() < 0.4:
        phase = phase + log_uniform(1e-4, 0.02, rng) * rng.standard_normal((rows, 1)).cumsum(0)
    decay, spread = rng.uniform(0, 3), log_uniform(0.01, 1, rng)
    for harmonic in range(1, rng.choice([1, 1, 2, 3, 6]) + 1):
        wave = np.sin(2 * np.pi * (harmonic * phase + rng.random() + spread * rng.random(channels)))
        total += wave * (1 + 0.6 * rng.standard_normal(channels)) * harmonic**-decay
    if rng.random() < 0.4:
        # Fading through zero turns the phase over, just as a lost sample would.
        total *= rng.uniform(0, 2) + wander(rows, 1, log_uniform(4, 1000, rng), rng)
    return total * (log_uniform(0.2, 5, rng) if rng.random() < 0.75 else log_uniform(5, 100, rng))


def _filtered(values: Floats, rng: Rng) -> Floats:
    rows, kind = np.arange(len(values)), rng.random()
    if kind < 0.55:
        return low_passed(values, log_uniform(0.04, 0.45, rng), rng.integers(1, 9))
    if kind < 0.7:
        return np.asarray(lfilter(np.ones(length := rng.integers(2, 12)) / length, [1], values - values[0], axis=0))
    if kind < 0.8:
        return resonant(values - values[0], rng.uniform(0.15, 0.5), log_uniform(1e-3, 0.05, rng), notch=True)
    if kind < 0.9:
        return np.asarray(values - values[0] - low_passed(values, log_uniform(0.001, 0.05, rng), 1))
    # A driver has stretched the samples to another rate, along straight lines.
    places = rows / rng.choice([2, 3, 4, rng.uniform(1, 4)])
    return np.stack([np.interp(places, rows, channel) for channel in values.T], 1)
