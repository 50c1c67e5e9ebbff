"""How a channel's values at two times are related: its linear dynamics, learned at the recovered times."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy.interpolate import CubicSpline

from strode.content.linear.regression import ROWS_PER_COEFFICIENT, on_clock, regress_component
from strode.data import Floats
from strode.data.recording import spread_sample
from strode.repair.series import Series

Covariance = Callable[[Floats], Floats]
"""Of the distance in steps. It is near 1 at no distance."""

MATERN_POLYNOMIALS = ((1,), (1, 1), (1, 1, 1 / 3), (1, 1, 3 / 7, 2 / 21, 1 / 105))
LENGTHS = (0.5, 1.0, 2.5, 6.0, 16.0, 50.0)
NOISES = (1e-9, 1e-6, 1e-4, 2e-3, 3e-2, 0.5)
ORDERS = (6, 16, 48)
LEAST_NOISE = 1e-11
TAPER_STEPS = 300
SPECTRUM_POINTS = 8192
POINTS_PER_STEP = 8
FITTED_ROWS = 8_000
LONGEST_FILLED = 16
TRIAL_ROWS = 64
TRIAL_WINDOWS = 32


@dataclass(frozen=True)
class Matern:
    polynomial: tuple[float, ...]
    length: float
    noise: float

    def __call__(self, distance: Floats) -> Floats:
        scaled = distance / self.length
        return np.asarray(polyval(scaled, self.polynomial) * np.exp(-scaled) + self.noise * (distance == 0))


class Autoregressive:
    """An autoregression's covariance, with the band-limited curve between whole steps."""

    def __init__(self, coefficients: Floats) -> None:
        spectrum = 1 / (np.abs(np.fft.rfft(np.append(1, -coefficients), SPECTRUM_POINTS)) ** 2 + 1e-16)
        spectrum[-1] /= 2
        distances = np.arange(6 * TAPER_STEPS * POINTS_PER_STEP + 1) / POINTS_PER_STEP
        curve = np.fft.irfft(spectrum, SPECTRUM_POINTS * POINTS_PER_STEP)[: len(distances)]
        # The taper ends the table without making any matrix indefinite.
        curve *= np.exp(-((distances / TAPER_STEPS) ** 2)) / curve[0]
        self._whole, self._between = curve[::POINTS_PER_STEP], CubicSpline(distances, curve, bc_type="clamped")

    def __call__(self, distance: Floats) -> Floats:
        distance = distance.clip(max=len(self._whole) - 1)
        whole = distance.astype(np.int64)
        return np.asarray(self._whole[whole] if np.array_equal(whole, distance) else self._between(distance))


def gram(covariance: Covariance, distances: Floats) -> Floats:
    """The added 1 lets each window have a level of its own."""
    return np.asarray(covariance(distances) + 1 + LEAST_NOISE * np.eye(distances.shape[-1]))


def learn_covariances(series: Series, forwards: bool) -> list[Covariance]:
    """For each channel, the candidate that best predicts a row from its neighbours, or from those before it."""
    signal = series.signal
    width = int(min(TRIAL_ROWS, signal.usual_length))
    starts = np.flatnonzero((signal.before % width == 0) & (signal.after >= width - 1))
    rows = starts[spread_sample(len(starts), TRIAL_WINDOWS * TRIAL_ROWS // width, 1), None] + np.arange(width)
    distances = np.abs(series.clock[rows][:, :, None] - series.clock[rows][:, None])
    scored = slice(width // 2, None) if forwards else slice(width // 8, width - width // 8)

    def errors(covariance: Covariance, values: Floats) -> Floats:
        matrices = gram(covariance, distances)
        if forwards:
            root = np.linalg.cholesky(matrices)
            misses = np.linalg.solve(root, values) * root.diagonal(0, 1, 2)[..., None]
        else:
            inverse = np.linalg.inv(matrices)
            misses = inverse @ values / inverse.diagonal(0, 1, 2)[..., None]
        return np.asarray(np.mean(misses[:, scored] ** 2, axis=(0, 1)))

    shared: list[Covariance] = [
        Matern(*settings) for settings in itertools.product(MATERN_POLYNOMIALS, LENGTHS, NOISES)
    ]
    scores = np.stack([errors(covariance, signal.values[rows]) for covariance in shared])
    chosen: list[Covariance] = []
    for channel, fitted in enumerate(_autoregressions(series)):
        fitted_scores = [errors(covariance, signal.values[rows][..., [channel]])[0] for covariance in fitted]
        chosen.append((shared + fitted)[np.argmin([*scores[:, channel], *fitted_scores])])
    return chosen


def _autoregressions(series: Series) -> list[list[Covariance]]:
    """Per channel. They need a steady clock."""
    signal, rng = series.signal, np.random.default_rng(0)
    fits: list[list[Covariance]] = [[] for _ in signal.values.T]
    if not series.model.grid.lattice or len(signal) < 2 * ROWS_PER_COEFFICIENT:
        return fits
    rows = np.flatnonzero(spread_sample(len(signal), FITTED_ROWS, stretch=1000))
    skipped = np.diff(series.clock[rows], prepend=-np.inf) - 1
    breaks = (skipped > LONGEST_FILLED) | (signal.before[rows] == 0)
    sample = signal.take(rows, np.cumsum(breaks))
    filled, real = on_clock(sample, np.where(breaks, 0, skipped).astype(np.int64))
    real = real[:, None].repeat(len(fits), axis=1)
    real[real] = sample.observed.ravel()
    for order in ORDERS:
        usable = filled.before[order:] >= order
        if usable.sum() >= ROWS_PER_COEFFICIENT * order:
            for fitted, values, known in zip(fits, filled.values.T, real.T, strict=True):
                coefficients, _ = regress_component(values, np.flatnonzero(~known), usable, order, rng)
                fitted.append(Autoregressive(coefficients))
    return fits
