"""An autoregression for each component, filtered under each pattern of loss.

It is fitted by stochastic EM: draw where samples are missing, fill them, and regress.
"""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from threadpoolctl import threadpool_info

from strode.content.linear import beam
from strode.content.linear.regression import ROWS_PER_COEFFICIENT, on_clock, regress_component
from strode.content.source import SEARCHED_ROWS, EvidenceSource, Training
from strode.data import Flags, Floats, Grid, Ints, Lattice, Signal, Singles
from strode.data.recording import spread_sample
from strode.io.model_file import Arrays
from strode.priors.drops import Drops
from strode.training.components import smooth_components

ORDERS = (2, 4, 8, 16, 24, 24)
"""Low orders find the plain losses, which the higher ones need out of the way."""
MOST_COMPONENTS = 16
MOST_ROWS = 8_000
LEAD_IN, LEAD_OUT = 40, 16
"""The rows by which a window overlaps its neighbours, so that all can be searched side by side."""
MOST_LOSS = 0.6
"""A clock that seems to lose samples more often than this is no steady clock."""


class Linear(EvidenceSource):
    """`projection` (channel, component) leads to components whose usual innovation has unit variance.

    `coefficients` is (component, order), newest lag first.
    `start_root` (component, RANK, order) is the doubt about the samples before a sequence's first.
    """

    name = "linear"
    lattice_weight = (0.5, 0.5)
    slow = True

    def __init__(self, projection: Floats, coefficients: Floats, start_root: Floats) -> None:
        # The compiled search does not check its indices.
        channels, components = projection.shape
        order = coefficients.shape[-1]
        self.projection = projection
        self.coefficients = coefficients.reshape(components, order)
        self.start_root = start_root.reshape(components, beam.RANK, order)
        self.sizes = {"channels": channels, "components": components, "order": order}

    @classmethod
    def applies(cls, training: Training) -> bool:
        return training.grid.lattice

    @classmethod
    def fit(cls, training: Training) -> Training:
        return fit_autoregression(training)[0]

    @classmethod
    def restore(cls, sizes: Mapping[str, Any], arrays: Arrays, device: str) -> Self:
        return cls(**arrays)

    def arrays(self) -> Arrays:
        return {"projection": self.projection, "coefficients": self.coefficients, "start_root": self.start_root}

    def evidence(self, signal: Signal, grid: Grid, prior: Floats) -> Singles:
        """(row, bin): the log of each gap's posterior over its prior, with every other gap summed out."""
        posterior = self.decode(signal, prior).posterior.clip(min=1e-100)
        # A filter starts with only a rough past, and would deny a loss in the first gap.
        posterior[signal.before == 1] = prior[1:]
        return np.pad(np.log(posterior / prior[1:]).astype(np.float32), ((0, 0), (1, 0)))

    def decode(self, signal: Signal, prior: Floats) -> beam.Decoded:
        """One entry per row."""
        count = len(signal)
        skips = prior[1:].copy()
        bank = beam.filter_bank(self.coefficients, self.start_root, len(skips))
        path = (signal.values @ self.projection).astype(np.float32, order="C")
        seen = signal.completeness > 0
        # Its own generator, so that inference neither needs a seed nor disturbs the caller's.
        draws = np.random.default_rng(0).random(count)
        whole = beam.Decoded(np.tile(skips, (count, 1)), np.zeros(count, np.int64), np.zeros(count))

        def search(window: list[int]) -> None:
            first, keep_from, keep_to, last = window
            parts = beam.decode(bank, path[first:last], seen[first:last], skips, draws[first:last])
            for target, part in zip(whole, parts, strict=True):
                target[keep_from:keep_to] = part[keep_from - first : keep_to - first]

        # As many as the numerical libraries use, so that OMP_NUM_THREADS holds here too.
        threads = max((library["num_threads"] for library in threadpool_info()), default=1)
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(search, _windows(signal).tolist()))
        return whole


def _windows(signal: Signal) -> Ints:
    """Per window: its first row, the start and stop of the rows whose gaps it decides, and its stop."""
    keep_from = np.flatnonzero(signal.before % SEARCHED_ROWS == 1)
    before, after = signal.before[keep_from], signal.after[keep_from]
    offsets = [
        -np.minimum(before, LEAD_IN),
        np.zeros_like(before),
        np.minimum(after + 1, SEARCHED_ROWS),
        np.minimum(after + 1, SEARCHED_ROWS + LEAD_OUT),
    ]
    return np.asarray(keep_from[:, None] + np.stack(offsets, axis=1))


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
    return Linear(projection / np.sqrt(variances), coefficients, beam.low_rank_root(unknown_past)), variances
