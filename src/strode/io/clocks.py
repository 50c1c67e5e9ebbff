"""Telling clocks, row numbers and counters from signals. A model would happily learn time from them."""

import re

import numpy as np

from strode.recording import Floats, Ints

CLOCK_WORDS = {
    *("t", "ts", "time", "times", "timestamp", "stamp", "clock", "date", "datetime", "epoch", "elapsed", "utc"),
    *("ms", "millis", "micros", "sec", "seconds", "hour", "day", "year", "tick", "ticks"),
    *("index", "idx", "row", "id", "frame", "sample", "seq", "packet", "counter"),
}
STRAIGHTNESS = 0.9995


def is_clock(name: str, values: Floats, sequence: Ints) -> bool:
    """A column that only rises or only falls is still a signal, unless it does so as a clock does."""
    known = np.isfinite(values)
    values, sequence, rows = values[known], sequence[known], np.flatnonzero(known)
    steps = np.diff(values)[np.diff(sequence) == 0]
    moving = steps[steps != 0]
    if len(moving) < 2:
        return False
    usual = np.median(moving)
    forward = np.mean(np.sign(moving) == np.sign(usual))
    words = set(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))
    if words & CLOCK_WORDS and usual > 0 and forward >= 0.9:
        return True
    # Equal steps between rare wraps or restarts. A quantised signal takes as many steps back as forward.
    if forward >= 0.85 and np.mean(np.abs(steps - usual) <= 1e-3 * abs(usual)) >= 0.6:
        return True
    if forward < 0.99:
        return False
    counts = np.bincount(sequence).clip(min=1)
    centred = [series - (np.bincount(sequence, series) / counts)[sequence] for series in (values, rows.astype(float))]
    return bool(abs(np.corrcoef(*centred)[0, 1]) >= STRAIGHTNESS)
