"""The autoregression as a source. It is fitted by stochastic EM: draw where samples are missing, fill them, regress."""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse
from scipy.interpolate import Akima1DInterpolator
from scipy.ndimage import uniform_filter1d
from scipy.sparse.linalg import spsolve

from strode.content.linear.autoregression import Autoregression
from strode.content.linear.kalman import DEGREES_OF_FREEDOM, low_rank_root
from strode.content.source import EvidenceSource, Training
from strode.data import Flags, Floats, Ints, Lattice, Signal
from strode.priors.drops import Drops
from strode.training.components import smooth_components
from strode.training.holdout import spread_sample

ORDERS = (2, 4, 8, 16, 24, 24)
"""Low orders find the plain losses, which the higher ones need out of the way."""
MOST_COMPONENTS = 16
MOST_ROWS = 8_000
ROWS_PER_COEFFICIENT = 15
REWEIGHTINGS = 3
LEAST_VARIANCE = 1e-8
MOST_LOSS = 0.6
"""A clock that seems to lose samples more often than this is no steady clock."""


class Linear(Autoregression, EvidenceSource):
    name, lattice_weight, slow = "linear", (0.5, 0.5), True

    @classmethod
    def applies(cls, training: Training) -> bool:
        return super().applies(training) and training.grid.lattice

    @classmethod
    def fit(cls, training: Training) -> Training:
        return fit_autoregression(training)[0]


def fit_autoregression(training: Training) -> tuple[Training, float]:
    """Adds the best autoregression by Akaike's criterion. Also gives the share of gaps that it takes for losses."""
    signal, budget = training.signal.stretches(~training.held), training.budget
    sample = signal.stretches(spread_sample(len(signal), MOST_ROWS, stretch=960))
    highest = min(sample.usual_length / 3, len(sample) / ROWS_PER_COEFFICIENT)
    orders = [order for order in ORDERS if order <= highest] or [1]
    has_gap = sample.before > 0
    prior = Drops(0.05).pmf(Lattice.of(6)).detach()

    rough, _ = _regress(sample, sample.before >= 0, smooth_components(signal, MOST_COMPONENTS), orders[0])
    filled, observed = on_clock(sample, rough.decode(sample, prior).skipped)
    projection = smooth_components(filled, MOST_COMPONENTS)
    fits: list[tuple[float, Linear, float]] = []
    for done, order in enumerate(orders):
        budget.progress("Fitting the linear model", done / len(orders))
        model, variances = _regress(filled, observed, projection, order)
        decoded = model.decode(sample, prior)
        shares = torch.from_numpy(decoded.posterior[has_gap].mean(0))
        fit = decoded.log_likelihood.sum().item() - int(has_gap.sum()) * np.log(variances).sum() / 2
        fits.append((fit - model.coefficients.numel(), model, 1 - shares[0].item()))
        scores = [score for score, _, _ in fits]
        if np.argmax(scores) == done:
            prior[1:] = 0.9 * shares + 0.1 * prior[1:]
            filled, observed = on_clock(sample, decoded.skipped)
        elif np.argmax(scores) < done - 1:
            break
    _, model, loss_rate = max(fits, key=lambda entry: entry[0])
    prior = Drops(float(np.clip(loss_rate, 0.01, MOST_LOSS))).pmf(training.grid).detach()
    return training.adding(model, prior=prior), loss_rate


def on_clock(signal: Signal, skipped: Ints) -> tuple[Signal, Flags]:
    """The signal with an interpolated row for each skipped sample, and which rows are real."""
    slots = np.cumsum(skipped + 1) - 1
    values = Akima1DInterpolator(slots, signal.values, method="makima")(np.arange(slots[-1] + 1))
    real = np.zeros(len(values), dtype=bool)
    real[slots] = True
    lengths = np.diff(slots[signal.before == 0], append=len(values))
    return Signal(values, np.ones(values.shape, dtype=bool), lengths), real


def _regress(filled: Signal, real: Flags, projection: Floats, order: int) -> tuple[Linear, Floats]:
    """The model, and each component's innovation variance before scaling."""
    usable = filled.before[order:] >= order
    rng = np.random.default_rng(int(torch.randint(2**31, ())))
    path = filled.values @ projection
    fits = [regress_component(series, np.flatnonzero(~real), usable, order, rng) for series in path.T]
    variances = np.array([variance for _, variance in fits])
    model = Linear(len(projection), projection.shape[1], order)
    model.projection.copy_(torch.from_numpy(projection / np.sqrt(variances)))
    model.coefficients.copy_(torch.from_numpy(np.stack([coefficients for coefficients, _ in fits])))
    lags = sliding_window_view(path / np.sqrt(variances), order + 1, axis=0)[usable][..., :0:-1]
    unknown_past = (lags - lags[..., :1]).transpose(1, 0, 2) / np.sqrt(len(lags))
    model.start_root.copy_(torch.from_numpy(low_rank_root(unknown_past)))
    return model, variances


def regress_component(
    series: Floats, missing: Ints, usable: Flags, order: int, rng: np.random.Generator
) -> tuple[Floats, float]:
    """Robust least squares, with the missing samples of `series` redrawn in place between passes."""
    weights = usable.astype(float)
    for remaining in range(REWEIGHTINGS, -1, -1):
        lags = sliding_window_view(series, order + 1)[:, ::-1]
        weighted = lags * np.sqrt(weights)[:, None]
        moments = weighted.T @ weighted
        ridge = (1e-10 * np.trace(moments) / order + 1e-30) * np.eye(order)
        coefficients = np.linalg.solve(moments[1:, 1:] + ridge, moments[1:, 0])
        squares = ((lags[:, 0] - lags[:, 1:] @ coefficients) ** 2)[usable]
        local = uniform_filter1d(squares, 41).clip(min=0) + 1e-2 * np.median(squares) + LEAST_VARIANCE
        weights[usable] = (DEGREES_OF_FREEDOM + 1) / (DEGREES_OF_FREEDOM * local + squares)
        if remaining and len(missing):
            series[missing] += _redraw(series, missing, coefficients, weights, rng)
    return coefficients, float(np.median(local))


def _redraw(series: Floats, missing: Ints, coefficients: Floats, weights: Floats, rng: np.random.Generator) -> Floats:
    """The change that moves the missing samples to a draw from their conditional distribution."""
    taps = np.append(-coefficients[::-1], 1)
    residual = sparse.diags_array(taps, offsets=np.arange(len(taps)), shape=(len(weights), len(series)))
    whiten = (sparse.diags_array(np.sqrt(weights)) @ residual).tocsc()
    effect = whiten[:, missing]
    precision = effect.T @ effect + 1e-3 * np.median(weights[weights > 0]) * sparse.eye_array(len(missing))
    return np.asarray(spsolve(precision.tocsc(), effect.T @ (rng.standard_normal(len(weights)) - whiten @ series)))
