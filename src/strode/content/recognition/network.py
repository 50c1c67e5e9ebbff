"""The recognition network's forward pass, from the weights that a released version trained."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from strode.content.pretrained.differences import FEATURES, INVERTED_SIGNS, gap_features
from strode.data import Ints, Signal, Singles
from strode.io.model_file import Arrays
from strode.support.numerics import sigmoid

DILATIONS = {"shared": (1, 2), "trunk": (1, 2, 4, 1, 8)}
MIXED_FEATURES = [0, 1, FEATURES - 1]
REVERSED_SIGNS = (-1, -1, 1, 1, -1, 1, 1, 1, 1, 1, -1, 1)
REVERSED_ORDER = [0, 1, 3, 2, *range(4, FEATURES)]
WINDOW_GAPS = 1024
MARGIN = 32
"""More than the network can see to either side, so that windows join without a seam."""


def read(weights: Arrays, signal: Signal, once: bool) -> Singles:
    """Outputs (reading, row, output): forwards and backwards, upright and inverted. `once` gives the first alone."""
    path = signal.values @ weights["projection"]
    labels = np.where(signal.before > 0, signal.sequence, -1)
    parts = []
    for start in range(0, len(signal), WINDOW_GAPS):
        rows = np.arange(start - MARGIN - 1, min(start + WINDOW_GAPS, len(signal)) + MARGIN)
        inside = rows.clip(0, len(signal) - 1)
        sequence = np.where(rows == inside, labels[inside], -1)[1:]
        features = gap_features(path[inside].T[None], sequence[None], weights["floor"], weights["level"])[0]
        forms = [features] if once else [features, inverted(features)]
        readings = [_outputs(weights, form, sequence) for form in forms]
        if not once:
            readings += [_outputs(weights, reversed_in_time(form), sequence[::-1])[::-1] for form in forms]
        parts.append(np.stack(readings)[:, MARGIN:-MARGIN])
    return np.concatenate(parts, 1)


def inverted(features: NDArray[Any]) -> Singles:
    """The features of the negated values."""
    return np.asarray(features * np.array(INVERTED_SIGNS, np.float32))


def reversed_in_time(features: NDArray[Any]) -> Singles:
    """The features of the rows in the opposite order."""
    return np.asarray(features[..., ::-1, REVERSED_ORDER] * np.array(REVERSED_SIGNS, np.float32))


def _outputs(weights: Arrays, features: NDArray[Any], sequence: Ints) -> Singles:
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


def _linear(weights: Arrays, name: str, inputs: NDArray[Any]) -> Singles:
    return np.asarray(inputs @ weights[f"{name}.weight"].T + weights[f"{name}.bias"])
