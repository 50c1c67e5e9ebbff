"""A few of SciPy's small functions in plain NumPy, since SciPy takes longer to import than a check takes to run."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Reals = NDArray[np.floating[Any]]


def sigmoid(values: Any) -> Any:
    return (1 + np.tanh(values / 2)) / 2


def log_chances(chances: Reals) -> NDArray[Any]:
    """The logarithm, with no warning where a chance is 0."""
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(chances))


def logsumexp(values: Reals) -> NDArray[Any]:
    """Over the last axis, in which at least one value is finite."""
    peak = values.max(-1, keepdims=True)
    return np.asarray(np.log(np.exp(values - peak).sum(-1)) + peak[..., 0])


def softmax(values: Reals) -> NDArray[Any]:
    """Over the last axis."""
    weights = np.exp(values - values.max(-1, keepdims=True))
    return np.asarray(weights / weights.sum(-1, keepdims=True))


def moving_mean(values: Reals, reach: int) -> NDArray[np.float64]:
    """The mean of the values within `reach` of each, with the series mirrored at its ends."""
    width = 2 * reach + 1
    return np.convolve(np.pad(values, reach, mode="symmetric"), np.full(width, 1 / width), "valid")
