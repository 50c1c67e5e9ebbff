"""Small recordings with known times."""

from pathlib import Path

import numpy as np
import pandas as pd

from strode.data import Signal


def tones(times, seed=0, noise=0.005):
    """Three channels that mix two tones."""
    phases = np.outer(times, [0.31, 0.17])
    clean = np.stack([np.sin(phases[:, 0]), np.cos(phases[:, 0]) + np.sin(phases[:, 1]), np.cos(phases[:, 1])], axis=1)
    return clean + noise * np.random.default_rng(seed).standard_normal(clean.shape)


def lossy(rows, loss=0.06, seed=0):
    """Rows from a steady clock, and the ticks at which they were taken."""
    ticks = np.cumsum(np.random.default_rng(seed).geometric(1 - loss, rows)).astype(float)
    return tones(ticks, seed), ticks - ticks[0]


def at_random(rows, seed=0):
    times = np.cumsum(np.random.default_rng(seed).exponential(size=rows))
    return tones(times, seed), times - times[0]


def without(count, *lost):
    """The ticks of a steady clock, less the given ones or ranges."""
    return np.delete(np.arange(float(count)), np.hstack([np.zeros(0, int), *lost]))


def with_a_rest(ticks, start, stop):
    """Rows whose signal stands still between two ticks, where its content can say nothing."""
    return tones(ticks - (ticks - start).clip(0, stop - start))


def write_logs(*names, rows=250):
    ticks = {}
    for seed, name in enumerate(names):
        values, ticks[name] = lossy(rows, seed=seed)
        Path(name).parent.mkdir(exist_ok=True)
        pd.DataFrame(values, columns=["x", "y", "z"]).to_csv(name, index=False)
    return ticks


def signal_of(values, lengths=None):
    return Signal(values, np.ones(values.shape, dtype=bool), np.array(lengths or [len(values)]))
