"""The paper's toy data."""

from collections.abc import Sequence

import numpy as np

from strode.priors.hawkes import hawkes_gaps
from strode.simulate.splits import Split, Splits, check_request
from strode.training.setting import checked_seed

LAWS = ("poisson", "hawkes")
POINTS = 10
RATE, JUMP, DECAY = 10.0, 0.5, 1.0
NOISE = 0.1


def sine_waves(law: str = "poisson", *, sizes: Sequence[int] = (5000, 100, 100), seed: int = 0) -> Splits:
    """sin(2 pi t) at 10 times, plus U(0, 0.1) on all points but the first. Sequences are (sequence, 10, 1).

    The times' `law` is "poisson" or "hawkes". `sizes` count the sequences for training, validation and test.
    """
    check_request(law, LAWS, sizes)
    branching = JUMP / DECAY if law == "hawkes" else 0.0
    splits = []
    for size, rng in zip(map(int, sizes), np.random.default_rng(checked_seed(seed)).spawn(3), strict=True):
        gaps = [np.fromiter(hawkes_gaps(RATE, branching, DECAY, rng), float, POINTS) for _ in range(size)]
        times = np.cumsum(gaps, axis=1)
        noise = NOISE * rng.random(times.shape) * (np.arange(POINTS) > 0)
        splits.append(Split((np.sin(2 * np.pi * times) + noise)[..., None], times))
    return Splits(*splits)
