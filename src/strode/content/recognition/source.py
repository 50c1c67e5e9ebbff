"""The recognition network as a source. It is no longer trained: it comes from released models and checkpoints."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from strode.content.recognition.network import read
from strode.content.source import EvidenceSource, Training
from strode.data import Floats, Grid, Signal, Singles
from strode.io.model_file import Arrays
from strode.training.migrations import RECOGNITION
from strode.training.thinning import one_bump

BUMP_OUTPUTS = 2
"""What it has for gaps of any length. For whole ticks, it has an output for each bin."""


class Recognition(EvidenceSource):
    name = "recognition"
    lattice_weight = (1.0, 1.0)
    continuous_share = 0.35

    def __init__(self, weights: Arrays) -> None:
        channels, components = weights["projection"].shape
        self.weights = weights
        self.sizes = {"channels": channels, "components": components, "lattice": _counts_ticks(weights)}

    @classmethod
    def applies(cls, training: Training) -> bool:
        """Where a checkpoint holds one for this kind of clock."""
        weights = _best_weights(training)
        return bool(weights) and _counts_ticks(weights) == training.grid.lattice

    @classmethod
    def fit(cls, training: Training) -> Training:
        return training.adding(cls(_best_weights(training)))

    def arrays(self) -> Arrays:
        return self.weights

    @classmethod
    def restore(cls, sizes: Mapping[str, Any], arrays: Arrays, device: str) -> Self:
        return cls(arrays)

    def evidence(self, signal: Signal, grid: Grid, prior: Floats, once: bool = False) -> Singles:
        outputs = read(self.weights, signal, once)
        return np.asarray((outputs if grid.lattice else one_bump(outputs, grid)).mean(0))

    def quick_evidence(self, signal: Signal, grid: Grid, prior: Floats) -> Singles:
        return self.evidence(signal, grid, prior, once=True)


def _counts_ticks(weights: Arrays) -> bool:
    return len(weights["emit.bias"]) > BUMP_OUTPUTS


def _best_weights(training: Training) -> Arrays:
    checkpoint = training.budget.checkpoint
    return checkpoint.stages[RECOGNITION].part("best") if checkpoint and RECOGNITION in checkpoint.stages else {}
