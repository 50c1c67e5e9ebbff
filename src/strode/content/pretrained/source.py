"""The pretrained network as a source. A model keeps its own copy of the weights, so new ones never change it."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any, Self

import numpy as np

from strode.content.calibration_fitting import LONG_ROWS
from strode.content.pretrained.reading import WEIGHTS, read
from strode.content.source import EvidenceSource, Training
from strode.data import Floats, Grid, Signal, Singles
from strode.data.recording import spread_sample
from strode.io.model_file import Arrays, read_model
from strode.priors.drops import Drops
from strode.training.thinning import SHORTEST_SEQUENCE

SAMPLE_ROWS = 2_000
BOTH_WAYS_EFFORT = 0.5
PLAINLY_STEADY = -2.0
"""The mean log odds of an uneven clock."""


class Pretrained(EvidenceSource):
    name = "pretrained"
    leads = True
    needs_training = False
    continuous_share = 0.35

    def __init__(self, weights: Arrays, both_ways: bool) -> None:
        """`both_ways` takes the mean of a forward and a backward reading."""
        self.weights = weights
        self.sizes = {"both_ways": both_ways}

    @classmethod
    def shipped(cls, both_ways: bool = False) -> Self:
        return cls(_shipped_weights(), both_ways)

    def arrays(self) -> Arrays:
        return {f"network.{name}": array for name, array in self.weights.items()}

    @classmethod
    def restore(cls, sizes: Mapping[str, Any], arrays: Arrays, device: str) -> Self:
        shapes = {name: array.shape for name, array in _shipped_weights().items()}
        return cls({name: arrays[f"network.{name}"].reshape(shape) for name, shape in shapes.items()}, **sizes)

    @classmethod
    def applies(cls, training: Training) -> bool:
        """On short sequences at uneven times, it could only dilute the flow."""
        short = training.signal.usual_length < SHORTEST_SEQUENCE and not training.grid.lattice
        return not (short and "flow" in training.sources)

    @classmethod
    def choose_law(cls, training: Training) -> Training:
        """Where training is allowed, a clock that is not plainly steady is left for the flow to judge."""
        source = cls.shipped()
        signal = training.signal
        sample = signal.stretches(spread_sample(len(signal), SAMPLE_ROWS, SAMPLE_ROWS // 4))
        uneven = read(source.weights, [sample])[0].uneven.mean()
        if uneven < (PLAINLY_STEADY if training.budget.effort else 0):
            return replace(training.under(Drops.name), provisional=True)
        return training if training.budget.effort else replace(training.with_continuous_law(source), provisional=True)

    @classmethod
    def fit(cls, training: Training) -> Training:
        signal, budget = training.signal, training.budget
        both_ways = budget.effort >= BOTH_WAYS_EFFORT and len(signal) <= LONG_ROWS
        weights = _shipped_weights()
        if budget.effort and signal.usual_length >= SHORTEST_SEQUENCE:
            from strode.content.pretrained.adaptation import adapt

            weights = adapt(weights, training, both_ways)
        return training.adding(cls(weights, both_ways))

    def evidence(self, signal: Signal, grid: Grid, prior: Floats) -> Singles:
        if not self.sizes["both_ways"]:
            return read(self.weights, [signal])[0].evidence(grid)
        forwards, backwards = (reading.evidence(grid) for reading in read(self.weights, [signal, signal.reversed()]))
        return np.asarray((forwards + np.roll(backwards[::-1], 1, axis=0)) / 2)

    def quickened(self) -> Self:
        return type(self)(self.weights, both_ways=False)


@cache
def _shipped_weights() -> Arrays:
    return read_model(WEIGHTS, "pretrained")[1]
