"""Buffers that a driver wrote again when it ran dry: a run of rows that repeats the run just before it."""

import numpy as np

from strode.data.events import run_edges
from strode.data.types import Flags, Floats

SHORTEST, LONGEST = 32, 16_384
"""Rows in a buffer."""
KEY_ROWS = 8
MOST_SIZES = 4
MOST_REPEATED = 0.25
"""A signal that repeats itself on more of its rows is periodic."""


def repeated_buffers(values: Floats) -> Flags:
    """Flags on the copies among the rows of `values` (row, channel)."""
    copies, channel = np.zeros(len(values), bool), values[:, 0]
    if len(values) < 2 * SHORTEST:
        return copies
    # A copy has the peaks of its original, so only the rows at peaks need be compared.
    peaks = 1 + np.flatnonzero(
        (channel[1:-KEY_ROWS] > channel[: -KEY_ROWS - 1]) & (channel[1:-KEY_ROWS] >= channel[2 : 1 - KEY_ROWS])
    )
    keys = np.sum([channel[peaks + ahead] * np.sqrt(2.5 + ahead) / 100 for ahead in range(KEY_ROWS)], axis=0)
    ranked = np.sort(keys)
    if not len(shared := ranked[1:][ranked[1:] == ranked[:-1]]) or len(shared) > MOST_REPEATED * len(peaks):
        return copies
    twins = np.flatnonzero(np.isin(keys, shared))
    twins = twins[np.argsort(keys[twins], kind="stable")]
    lags = np.diff(peaks[twins])[np.diff(keys[twins]) == 0]
    sizes, counts = np.unique(lags[(lags >= SHORTEST) & (lags <= LONGEST)], return_counts=True)
    for size in sizes[np.argsort(-counts)[:MOST_SIZES]]:
        for start, stop in (size + run_edges(channel[size:] == channel[:-size])).tolist():
            stop -= (stop - start) % size
            original = values[start - size : stop - size]
            is_lively = stop > start and len(np.unique(original[:, 0])) > SHORTEST // 2
            copies[start:stop] |= is_lively and np.array_equal(values[start:stop], original, equal_nan=True)
    return copies if copies.mean() <= MOST_REPEATED else np.zeros_like(copies)
