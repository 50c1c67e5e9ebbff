"""The autoregression as a source. It is fitted by stochastic EM: draw where samples are missing, fill them, regress."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from strode.content.linear.autoregression import Autoregression, low_rank_root
from strode.content.linear.regression import ROWS_PER_COEFFICIENT, on_clock, regress_component
from strode.content.source import EvidenceSource, Training
from strode.data import Flags, Floats, Lattice, Signal
from strode.data.recording import spread_sample
from strode.io.model_file import Arrays
from strode.priors.drops import Drops
from strode.training.components import smooth_components

ORDERS = (2, 4, 8, 16, 24, 24)
"""Low orders find the plain losses, which the higher ones need out of the way."""
MOST_COMPONENTS = 16
MOST_ROWS = 8_000
MOST_LOSS = 0.6
"""A clock that seems to lose samples more often than this is no steady clock."""


class Linear(Autoregression, EvidenceSource):
    name = "linear"
    lattice_weight = (0.5, 0.5)
    slow = True

    @classmethod
    def applies(cls, training: Training) -> bool:
        return super().applies(training) and training.grid.lattice

    @classmethod
    def fit(cls, training: Training) -> Training:
        return fit_autoregression(training)[0]

    @classmethod
    def restore(cls, sizes: Mapping[str, Any], arrays: Arrays, device: str) -> Self:
        return cls(**arrays)


def fit_autoregression(training: Training) -> tuple[Training, float]:
    """Adds the best autoregression by Akaike's criterion. Also gives the share of gaps that it takes for losses."""
    signal = training.signal.stretches(~training.held)
    budget = training.budget
    rng = np.random.default_rng(budget.seed)
    sample = signal.stretches(spread_sample(len(signal), MOST_ROWS, stretch=960))
    highest = min(sample.usual_length / 3, len(sample) / ROWS_PER_COEFFICIENT)
    orders = [order for order in ORDERS if order <= highest] or [1]
    has_gap = sample.before > 0
    prior = Drops(0.05).pmf(Lattice.of(6))

    rough, _ = _regress(sample, sample.before >= 0, smooth_components(signal, MOST_COMPONENTS), orders[0], rng)
    filled, observed = on_clock(sample, rough.decode(sample, prior).skipped)
    projection = smooth_components(filled, MOST_COMPONENTS)
    fits: list[tuple[float, Linear, float]] = []
    for done, order in enumerate(orders):
        budget.progress("Fitting the linear model", done / len(orders))
        model, variances = _regress(filled, observed, projection, order, rng)
        decoded = model.decode(sample, prior)
        shares = decoded.posterior[has_gap].mean(0)
        fit = decoded.log_likelihood.sum().item() - int(has_gap.sum()) * np.log(variances).sum() / 2
        fits.append((fit - model.coefficients.size, model, 1 - shares[0].item()))
        scores = [score for score, _, _ in fits]
        if np.argmax(scores) == done:
            prior[1:] = 0.9 * shares + 0.1 * prior[1:]
            filled, observed = on_clock(sample, decoded.skipped)
        elif np.argmax(scores) < done - 1:
            break
    _, model, loss_rate = max(fits, key=lambda entry: entry[0])
    prior = Drops(float(np.clip(loss_rate, 0.01, MOST_LOSS))).pmf(training.grid)
    return training.adding(model, prior=prior), loss_rate


def _regress(
    filled: Signal, real: Flags, projection: Floats, order: int, rng: np.random.Generator
) -> tuple[Linear, Floats]:
    """The model, and each component's innovation variance before scaling."""
    usable = filled.before[order:] >= order
    path = filled.values @ projection
    fits = [regress_component(series, np.flatnonzero(~real), usable, order, rng) for series in path.T]
    variances = np.array([variance for _, variance in fits])
    coefficients = np.stack([taps for taps, _ in fits])
    lags = sliding_window_view(path / np.sqrt(variances), order + 1, axis=0)[usable][..., :0:-1]
    unknown_past = (lags - lags[..., :1]).transpose(1, 0, 2) / np.sqrt(len(lags))
    return Linear(projection / np.sqrt(variances), coefficients, low_rank_root(unknown_past)), variances
