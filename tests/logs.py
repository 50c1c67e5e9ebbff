"""Tables from a logger that runs at 100 Hz, with known ticks."""

import numpy as np
import pandas as pd
from recordings import tones

RATE = 100


def logged(ticks, clocks=("time", "counter"), seed=0):
    """The stamps are off by 2% of a tick, and the counter has 8 bits. A tick that recurs gives the very same row."""
    ticks = np.asarray(ticks, int)
    every = np.arange(ticks.max() + 1)
    stamps = 1000 + (every + 0.02 * np.random.default_rng(seed).standard_normal(len(every))) / RATE
    table = pd.DataFrame(tones(every, seed).round(5), columns=["x", "y", "z"])
    table = table.assign(time=stamps.round(6), counter=every % 256)
    return table.iloc[ticks][[*clocks, "x", "y", "z"]].reset_index(drop=True)


def lost_before(ticks):
    return np.diff(ticks, prepend=ticks[0] - 1).astype(int) - 1


def listed(events):
    """Each event as (kind, row, size), with the size to the nearest whole number."""
    return [*zip(events.kind, events.row, events["size"].round(), strict=True)]
