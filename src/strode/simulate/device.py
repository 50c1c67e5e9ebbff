"""The log files of a walker's accelerometer. Lengths of time are in ticks."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from strode.data import Floats, Ints

RATE = 100.3
"""As with any crystal, it is not quite the round number on the label."""
ROWS, MARKERS = 2400, 12
FAULT_PLACES = np.array([0.25, 0.5, 0.75])
"""As shares of the log."""
PACKET, PACKET_LOSS, OUTAGE_PACKETS = 4, 0.01, 38
LATENESS, CLOCK_STEP, JITTER = 1.5, -30.5, 0.02
LOST_SAMPLES, COUNTER_MODULUS = (1, 2, 5), 256


class Log(NamedTuple):
    """`ticks` has the true number of each row's sample."""

    table: pd.DataFrame
    ticks: Ints


def stamped_on_arrival(rng: np.random.Generator) -> Log:
    """Packets over a poor link, with losses, an outage, a duplicate and a step of the receiver's clock."""
    outage_at, duplicate_at, step_at = rng.permutation(FAULT_PLACES * ROWS // PACKET).astype(int)
    rises = rng.geometric(1 - PACKET_LOSS, ROWS // PACKET)
    rises[outage_at] += OUTAGE_PACKETS
    rises[[0, duplicate_at]] = 0
    ticks = PACKET * np.cumsum(rises)[:, None] + np.arange(PACKET)
    arrivals = np.maximum.accumulate(ticks[:, -1] + rng.exponential(LATENESS, len(ticks)))
    arrivals[step_at:] += CLOCK_STEP
    return _log(ticks.ravel(), (arrivals.repeat(PACKET) / RATE).round(3), rng)


def stamped_on_device(rng: np.random.Generator) -> Log:
    """Precise stamps and a counter, with a few samples lost at each of three places."""
    gaps = np.ones(ROWS, np.int64)
    places = (ROWS * (FAULT_PLACES + rng.uniform(-0.1, 0.1, len(FAULT_PLACES)))).astype(int)
    gaps[places] += rng.permutation(LOST_SAMPLES)
    ticks = np.cumsum(gaps)
    log = _log(ticks, (rng.normal(ticks, JITTER) / RATE).round(5), rng)
    log.table.insert(1, "counter", ticks % COUNTER_MODULUS)
    return log


def _log(ticks: Ints, seconds: Floats, rng: np.random.Generator) -> Log:
    every = np.arange(ticks.max() + 1)
    stride = 2 * np.pi * (0.9 * every / RATE + 0.15 * np.sin(every / 400))
    harmonics = np.arange(1, 5)
    waves = np.sin(stride[:, None, None] * harmonics + rng.uniform(0, 7, (3, 4))) / harmonics
    values = (waves * rng.uniform(0.5, 1, (3, 4))).sum(2) + rng.normal([0, 0, 9.81], 0.02, (len(every), 3))
    sent_once = np.flatnonzero(np.bincount(ticks) == 1)
    marks = np.isin(every, rng.choice(sent_once, MARKERS, replace=False)) * rng.integers(1, 4, len(every))
    table = pd.DataFrame(values[ticks].round(3), columns=["acc_x", "acc_y", "acc_z"]).assign(marker=marks[ticks])
    table.insert(0, "time_s", seconds)
    return Log(table, ticks)
