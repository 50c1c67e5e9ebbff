"""Fitting an autoregression to a series with missing samples."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse
from scipy.interpolate import Akima1DInterpolator
from scipy.ndimage import uniform_filter1d
from scipy.sparse.linalg import spsolve

from strode.data import Flags, Floats, Ints, Signal

ROWS_PER_COEFFICIENT = 15
REWEIGHTINGS = 3
DEGREES_OF_FREEDOM = 6.0
"""Of the innovations' Student distribution."""
LEAST_VARIANCE = 1e-8


def on_clock(signal: Signal, skipped: Ints) -> tuple[Signal, Flags]:
    """The signal with an interpolated row for each skipped sample, and which rows are real."""
    slots = np.cumsum(skipped + 1) - 1
    values = Akima1DInterpolator(slots, signal.values, method="makima")(np.arange(slots[-1] + 1))
    real = np.zeros(len(values), dtype=bool)
    real[slots] = True
    lengths = np.diff(slots[signal.before == 0], append=len(values))
    return Signal(values, np.ones(values.shape, dtype=bool), lengths), real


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
