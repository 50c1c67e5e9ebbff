"""Linear recombinations of the channels, free of channels that are sums of others."""

import numpy as np
from scipy.linalg import eigh
from scipy.ndimage import uniform_filter1d

from strode.data import Floats, Signal

REDUNDANT_VARIANCE = 1e-7


def _independent_directions(values: Floats) -> Floats:
    variances, directions = np.linalg.eigh(values.T @ values / len(values))
    return np.asarray(directions[:, variances > REDUNDANT_VARIANCE * variances.max()])


def principal_components(signal: Signal, most: int) -> Floats:
    """A projection onto the directions of most variance, turned so that their steps are uncorrelated."""
    basis = _independent_directions(signal.values)[:, -most:]
    steps = signal.differences() @ basis
    projection = basis @ np.linalg.eigh(steps.T @ steps)[1]
    return np.asarray(projection / np.sqrt(np.mean((signal.values @ projection) ** 2, axis=0)))


def smooth_components(signal: Signal, most: int) -> Floats:
    """A projection onto uncorrelated components, smoothest first, as in slow feature analysis."""
    basis = _independent_directions(signal.values)
    rough_order = int(min(3, signal.usual_length - 1))
    motion, roughness = (_steady_covariance(signal.differences(order) @ basis) for order in (1, max(1, rough_order)))
    projection = (basis @ eigh(motion, roughness)[1])[:, ::-1][:, :most]
    return np.asarray(projection / np.sqrt(np.mean((signal.values @ projection) ** 2, axis=0)))


def _steady_covariance(differences: Floats) -> Floats:
    """A covariance in which a few violent stretches do not outweigh the rest."""
    scale = differences.std(axis=0) + 1e-9
    energy = uniform_filter1d(np.mean((differences / scale) ** 2, axis=1), 9)
    levelled = differences / (np.sqrt(energy.clip(min=0))[:, None] + 0.1)
    return np.asarray(levelled.T @ levelled / len(levelled) + np.diag(1e-6 * scale**2))
