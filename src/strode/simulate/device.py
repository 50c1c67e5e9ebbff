"""A wearable's log file, as the demo checks and repairs it."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from strode.data import Floats
from strode.simulate.clocks import Faults, faulty_log

RATE, ROWS, MARKERS = 100.0, 2400, 12
FAULTS = Faults(
    rate=1.003 * RATE,
    packet=4,
    loss=0.01,
    outage=150,
    duplicates=1,
    lateness=1.5,
    stamped="arrival",
    steps=(-30.5,),
    resolution=0.1,
)


class Device(NamedTuple):
    table: pd.DataFrame
    times: Floats
    """The true ones, in seconds."""
    lost: int


def wearable(rng: np.random.Generator) -> Device:
    """A walker's accelerometer, sent in packets over a poor link, and stamped on arrival."""
    log = faulty_log(ROWS, FAULTS, rng)
    ticks = np.arange(log.ticks.max() + 1)
    stride = 2 * np.pi * (0.9 * ticks / RATE + 0.15 * np.sin(ticks / 400))
    harmonics = np.arange(1, 5)
    waves = (
        np.sin(stride[:, None, None] * harmonics + rng.uniform(0, 7, (3, 4))) * rng.uniform(0.5, 1, (3, 4)) / harmonics
    )
    values = (waves.sum(2) + rng.normal(0, 0.02, (len(ticks), 3)) + [0, 0, 9.81]).round(3)
    sent_once = np.flatnonzero(np.bincount(log.ticks) == 1)
    marks = np.isin(ticks, rng.choice(sent_once, MARKERS, replace=False)) * rng.integers(1, 4, len(ticks))
    table = pd.DataFrame(values[log.ticks], columns=["acc_x", "acc_y", "acc_z"]).assign(marker=marks[log.ticks])
    table.insert(0, "time_s", log.stamps.round(3))
    return Device(table, log.times, int(np.ptp(log.ticks) + 1 - len(np.unique(log.ticks))))
