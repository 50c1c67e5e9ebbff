"""One whole recording: a scene, a sensor, artefacts, and a clock that is steady and loses samples, or is uneven."""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from pretraining.recordings.artefacts import side_channel, spoil
from pretraining.recordings.draws import Rng, log_uniform
from pretraining.recordings.processes import PROCESSES, SMOOTH_PROCESSES, scene
from pretraining.recordings.sensors import measured
from strode.data import Flags, Floats, Recording
from strode.data.grid import LONGEST_COUNTED_GAP

CHANNELS = {1: 30, 2: 11, 3: 19, 4: 11, 6: 14, 8: 7, 12: 5, 24: 3}
"""With how often each count is drawn."""
UNEVEN_SHARE = 0.14


class Simulated(NamedTuple):
    recording: Recording
    gaps: Floats
    """Before each row, in ticks or in mean gaps."""
    loss_chances: Floats | None
    """On a steady clock, the chance of a gap of 1, 2 … ticks. The last stands for every longer gap too."""
    spread: float
    """On an uneven clock, the standard deviation of the gaps, which follow a gamma distribution."""
    artefacts: Flags


def simulate(rng: Rng) -> Simulated:
    rows = int(log_uniform(80, 500, rng) if rng.random() < 0.2 else log_uniform(600, 4096, rng))
    channels = int(rng.choice(list(CHANNELS), p=np.array(list(CHANNELS.values())) / sum(CHANNELS.values())))
    beside = int(rng.integers(1, min(channels, 3))) if channels > 1 and rng.random() < 0.3 else 0
    if steady := rng.random() > UNEVEN_SHARE:
        chances, spread = _loss_chances(rng), 0.0
        gaps = rng.choice(len(chances), rows, p=chances) + 1.0
        gaps[gaps == len(chances)] += np.floor(40 * rng.random(int((gaps == len(chances)).sum())) ** 3)
        kept = gaps.cumsum().astype(int) - 1
        times = np.arange(kept[-1] + 1.0)
        values = scene(len(times), channels - beside, PROCESSES, rng)
    else:
        chances, spread = None, 1.0 if rng.random() < 0.45 else rng.uniform(0.1, 0.9)
        gaps, kept = rng.gamma(spread**-2, spread**2, rows), np.arange(rows)
        times = gaps.cumsum() * log_uniform(0.7, 3, rng)
        even = scene(int(times[-1]) + 2, channels - beside, SMOOTH_PROCESSES, rng)
        values = CubicSpline(np.arange(len(even)), even)(times)
    values = measured(values, times, steady, rng)
    artefacts = spoil(values, rng)
    values = np.column_stack([values, *(side_channel(len(values), rng) for _ in range(beside))])[kept]
    lengths = np.array([rows])
    if rng.random() < 0.12:
        # Short sequences, which are the pieces of this one in another order.
        pieces = np.array_split(np.arange(rows), max(1, int(rows / log_uniform(8, 400, rng))))
        pieces = [pieces[index] for index in rng.permutation(len(pieces))]
        order, lengths = np.concatenate(pieces), np.array([len(piece) for piece in pieces])
        values, gaps, kept = values[order], gaps[order], kept[order]
    recording = Recording(values, tuple(map(str, range(channels))), lengths, np.arange(rows))
    return Simulated(recording, gaps.astype(np.float64), chances, spread, artefacts[kept])


def _loss_chances(rng: Rng) -> Floats:
    """Mostly single samples, or bursts. Every length stays possible, so that the evidence for each is always tested."""
    lost, rate = np.arange(1, LONGEST_COUNTED_GAP), log_uniform(0.008, 0.12, rng)
    if rng.random() < 0.12:
        rate = rng.choice([0.002, rng.uniform(0.12, 0.35)], p=[0.3, 0.7])
    bursts = 0.04 if rng.random() < 0.6 or rate > 0.06 else rng.uniform(0.2, 0.95)
    singles = max(rate, 0.05) ** lost
    return np.append(1 - rate, rate * ((1 - bursts) * singles / singles.sum() + bursts / len(lost)))
