"""A two-sided network that released versions trained. It now comes only from their models and checkpoints."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from strode.content.pretrained.differences import FEATURES, INVERTED_SIGNS, gap_features
from strode.content.source import EvidenceSource, Training
from strode.data import Floats, Grid, Ints, Signal, Singles
from strode.io.model_file import Arrays
from strode.support.numerics import Reals, sigmoid
from strode.training.thinning import one_bump

DILATIONS = {"shared": (1, 2), "trunk": (1, 2, 4, 1, 8)}
MIXED_FEATURES = [0, 1, FEATURES - 1]
REVERSED_SIGNS = (-1, -1, 1, 1, -1, 1, 1, 1, 1, 1, -1, 1)
REVERSED_ORDER = [0, 1, 3, 2, *range(4, FEATURES)]
WINDOW_GAPS = 1024
MARGIN = 32
"""More than the network can see to either side, so that windows join without a seam."""
BUMP_OUTPUTS = 2
"""What it has for gaps of any length. For whole ticks, it has an output for each bin."""


class Recognition(EvidenceSource):
    name = "recognition"
    lattice_weight = (1.0, 1.0)
    continuous_share = 0.35

    def __init__(self, weights: Arrays, once: bool = False) -> None:
        """It reads forwards and backwards, upright and inverted. `once` takes the first of those alone."""
        channels, components = weights["projection"].shape
        self.weights = weights
        self.once = once
        lattice = len(weights["emit.bias"]) > BUMP_OUTPUTS
        self.sizes = {"channels": channels, "components": components, "lattice": lattice}

    @classmethod
    def applies(cls, training: Training) -> bool:
        """Where a checkpoint holds one for this kind of clock."""
        weights = _best_weights(training)
        return bool(weights) and cls(weights).sizes["lattice"] == training.grid.lattice

    @classmethod
    def fit(cls, training: Training) -> Training:
        return training.adding(cls(_best_weights(training)))

    def arrays(self) -> Arrays:
        return self.weights

    @classmethod
    def restore(cls, sizes: Mapping[str, Any], arrays: Arrays, device: str) -> Self:
        return cls(arrays)

    def quickened(self) -> Self:
        return type(self)(self.weights, once=True)

    def evidence(self, signal: Signal, grid: Grid, prior: Floats) -> Singles:
        weights = self.weights
        path = signal.values @ weights["projection"]
        labels = np.where(signal.before > 0, signal.sequence, -1)
        parts = []
        for start in range(0, len(signal), WINDOW_GAPS):
            rows = np.arange(start - MARGIN - 1, min(start + WINDOW_GAPS, len(signal)) + MARGIN)
            inside = rows.clip(0, len(signal) - 1)
            sequence = np.where(rows == inside, labels[inside], -1)[1:]
            features = gap_features(path[inside].T[None], sequence[None], weights["floor"], weights["level"])[0]
            forms = [features] if self.once else [features, inverted(features)]
            readings = [_outputs(weights, form, sequence) for form in forms]
            if not self.once:
                readings += [_outputs(weights, reversed_in_time(form), sequence[::-1])[::-1] for form in forms]
            parts.append(np.stack(readings)[:, MARGIN:-MARGIN])
        outputs = np.concatenate(parts, 1)
        return np.asarray((outputs if grid.lattice else one_bump(outputs, grid)).mean(0))


def _best_weights(training: Training) -> Arrays:
    """A fit that gave up its first gap law trained two networks, and kept the later."""
    stages = training.budget.checkpoint.stages if training.budget.checkpoint else {}
    saved = (stages[number].part("best") for number in sorted(stages, reverse=True))
    return next((weights for weights in saved if "identity" in weights), {})


def inverted(features: Reals) -> Singles:
    """The features of the negated values."""
    return np.asarray(features * np.array(INVERTED_SIGNS, np.float32))


def reversed_in_time(features: Reals) -> Singles:
    """The features of the rows in the opposite order."""
    return np.asarray(features[..., ::-1, REVERSED_ORDER] * np.array(REVERSED_SIGNS, np.float32))


def _outputs(weights: Arrays, features: Reals, sequence: Ints) -> Singles:
    """From `features` (component, gap, feature). The first layers share their weights across components."""
    hidden = _blocks(weights, "shared", _linear(weights, "read", features) + weights["identity"], sequence)
    hidden = 2 * _linear(weights, "pool", (hidden * sigmoid(hidden)).mean(0))
    if "mix.weight" in weights:
        hidden += _linear(weights, "mix", np.hstack([*features[..., MIXED_FEATURES]])) / 3
    return _linear(weights, "emit", _blocks(weights, "trunk", hidden, sequence))


def _blocks(weights: Arrays, name: str, hidden: Singles, sequence: Ints) -> Singles:
    """Residual convolutions with three taps, which stop at the ends of a sequence."""
    for index, reach in enumerate(DILATIONS[name]):
        joined = (sequence[reach:] == sequence[:-reach])[:, None]
        earlier, later = np.zeros((2, *hidden.shape), np.float32)
        earlier[..., reach:, :] = hidden[..., :-reach, :] * joined
        later[..., :-reach, :] = hidden[..., reach:, :] * joined
        mixed = _linear(weights, f"{name}.{index}.taps", np.concatenate([earlier, hidden, later], -1))
        hidden = hidden + _linear(weights, f"{name}.{index}.out", mixed * sigmoid(mixed))
    return hidden


def _linear(weights: Arrays, name: str, inputs: Reals) -> Singles:
    return np.asarray(inputs @ weights[f"{name}.weight"].T + weights[f"{name}.bias"])
