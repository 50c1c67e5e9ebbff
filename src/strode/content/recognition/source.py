"""The recognition network as a source. It is no longer trained: it comes from released models and checkpoints."""

import torch

from strode.content.recognition.network import BUMP_OUTPUTS, RecognitionNetwork
from strode.content.source import Training
from strode.content.torch_source import TorchSource
from strode.data import Floats, Grid, Signal, Singles
from strode.io.model_file import Arrays
from strode.training.migrations import RECOGNITION
from strode.training.setting import seeded


class Recognition(RecognitionNetwork, TorchSource):
    name = "recognition"
    lattice_weight = (1.0, 1.0)
    continuous_share = 0.35

    @classmethod
    def applies(cls, training: Training) -> bool:
        """Where a checkpoint holds one for this kind of clock. For whole ticks, it has an output for each bin."""
        weights = _best_weights(training)
        return bool(weights) and (len(weights["emit.bias"]) > BUMP_OUTPUTS) == training.grid.lattice

    @classmethod
    def fit(cls, training: Training) -> Training:
        weights = _best_weights(training)
        channels, components = weights["projection"].shape
        sizes = {"channels": channels, "components": components, "lattice": training.grid.lattice}
        return training.adding(cls.restore(sizes, weights, training.budget.device))

    def quick_evidence(self, signal: Signal, grid: Grid, prior: Floats) -> Singles:
        with seeded(0), torch.no_grad():
            return self.log_likelihoods(signal, grid, torch.tensor(prior), once=True).numpy()


def _best_weights(training: Training) -> Arrays:
    checkpoint = training.budget.checkpoint
    return checkpoint.stages[RECOGNITION].part("best") if checkpoint and RECOGNITION in checkpoint.stages else {}
