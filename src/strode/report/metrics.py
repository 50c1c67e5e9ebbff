"""Scores against known times, for simulations, benchmarks and the self-check. Fitting never calls these."""

import numpy as np
from scipy.ndimage import convolve1d, median_filter

from strode.data import Flags, Floats


def skill(estimated: Floats, true: Floats) -> float:
    """1 - MSE / Var of the gaps after one global scale: even spacing is 0, perfect is 1."""
    scaled = estimated * true.sum() / estimated.sum()
    return float(1 - np.mean((scaled - true) ** 2) / true.var())


def cosine_similarity(estimated: Floats, true: Floats) -> float:
    """The paper's score, on (sequence, time) arrays. It is no evidence of timing: show it only beside its controls."""
    norms = np.linalg.norm(estimated, axis=-1) * np.linalg.norm(true, axis=-1)
    return float(np.mean((estimated * true).sum(-1) / norms.clip(min=1e-300)))


def coverage(estimated: Floats, low: Floats, high: Floats, true: Floats) -> float:
    """The share of true gaps inside their intervals, after one global scale."""
    scaled = true * estimated.sum() / true.sum()
    return float(np.mean((low <= scaled) & (scaled <= high)))


def step_sizes(steps: Floats) -> list[Floats]:
    """The baselines, from standardised differences between rows: their size, and that over the usual size nearby."""
    distance = np.linalg.norm(steps, axis=-1)
    neighbours = convolve1d(distance.astype(float), [0.5, 0, 0.5], mode="mirror")
    nearby = [neighbours, *(median_filter(distance, rows) for rows in (3, 5, 9, 21))]
    return [distance, *(distance / (usual + 1e-9) for usual in nearby)]


def found(suspicion: Floats, lost: Flags) -> float:
    """With n true places of loss, the share of the n most suspected places that are right."""
    return float(lost[np.argsort(-suspicion, kind="stable")[: lost.sum()]].mean())
