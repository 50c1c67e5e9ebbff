"""What the beam search reads, and its hypotheses: the gap before each row, and where a clock went wrong.

Each hypothesis carries a Kalman filter of the clock's time and period. Those that expect the same future are merged,
so the weights that remain add up to the marginal likelihood, by which structures and noises are compared.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from strode.clock.noise import Noise
from strode.data import Flags, Floats, Ints

STEP_CHANCE, RATE_CHANCE, RESTART_CHANCE = 1e-5, 1e-6, 1e-5
"""For each row."""
RESTART_IN_OUTAGE = 0.05
TAIL = 0.25
"""The chance that an outage is longer than n ticks falls as n to the minus this."""
NOMINAL_SPREAD, PERIOD_SPREAD, SEQUENCE_SPREAD = 5e-5, 0.05, 1e-3
"""A period is the nominal one to within the first, or else near its first guess. Sequences differ by the third."""
LONG = 16
"""The content cannot tell gaps of this many ticks from longer ones."""
SLOPE_STAMPS = 24
MOST_RATE_RATIO = 100
JUMP, RATE, RESTART, WILD, NOMINAL = 1, 2, 4, 8, 16


class Observations(NamedTuple):
    """An entry for each row. `stamps` and `counts` are in ticks, and NaN on a row that has none in use."""

    first: Flags
    content: Floats
    """(row, option): the likelihood of a gap of `shortest` + option."""
    shortest: Floats
    variance: Floats
    """Of a gap, about its option. It is 0 on a steady clock."""
    boundary: Ints
    """1 if the row begins a packet or a burst, and otherwise 0."""
    stamps: Floats
    speed_ratio: Floats
    """The stamps' slope after each row, over that before it: the proposal for a change of rate."""
    counts: Floats

    def with_stamps(self, stamps: Floats) -> "Observations":
        stamp_rows = np.flatnonzero(np.isfinite(stamps))
        ratio = np.ones(len(stamps))
        if self.content.shape[1] > 1:
            lag = int(np.clip(len(stamp_rows) // 100, 1, 4))
            window = int(np.clip(len(stamp_rows) // 6, 3, SLOPE_STAMPS))
            rises = pd.DataFrame({"stamp": stamps, "row": np.arange(len(stamps)), "sequence": np.cumsum(self.first)})
            rises = rises.iloc[stamp_rows].diff(lag)
            slopes = (rises.stamp / rises.row).where(rises.sequence == 0)
            before, after = (side.rolling(window, 3).median().sort_index() for side in (slopes, slopes[::-1]))
            ratio[stamp_rows] = after.shift(1 - lag) / before.shift()
        is_possible = (ratio > 1 / MOST_RATE_RATIO) & (ratio < MOST_RATE_RATIO)
        return self._replace(stamps=stamps, speed_ratio=np.where(is_possible, ratio, 1.0))


class ClockHypothesis(NamedTuple):
    """`gaps` and `faults` are the likeliest. `drawn` gaps are from the posterior, and are cut off at `LONG`."""

    gaps: Floats
    drawn: Ints
    faults: Ints
    log_likelihood: float


class ClockModel(NamedTuple):
    """`prior` is (boundary, option). The counter's `modulus` is 0 if it never wraps."""

    prior: Floats
    packet: int
    modulus: float
    noise: Noise
    mixture: Floats
