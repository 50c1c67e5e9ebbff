"""An ensemble of three predictors, weighed for each channel on rows that were hidden from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.interpolate import Akima1DInterpolator
from scipy.optimize import nnls

from strode.data import Flags, Floats, Ints
from strode.inference.intervals import Z_90
from strode.repair.covariance import Covariance
from strode.repair.kriging import krige
from strode.repair.series import Places, Series

FEWEST_TRIALS = 20
PRIOR_TRIALS = 10
"""Kriging starts with the credit of this many trials, so that a few lucky ones do not unseat it."""


class Predictions(NamedTuple):
    means: Floats
    """(place, channel, member): kriging, the flow, and a local curve or the last row."""
    variances: Floats


def predict(series: Series, covariances: Sequence[Covariance], places: Places) -> Predictions:
    means, variances = krige(series, covariances, places)
    flowed = means
    if "flow" in series.model.sources:
        from strode.repair.curves import along_flow

        flowed = along_flow(series, places, means)
    return Predictions(np.stack([means, flowed, _plain(series, places)], -1), variances)


def _plain(series: Series, places: Places) -> Floats:
    """Akima's curve, which does not ring after a spike as the others may. After the last row, that row."""
    values, closed = series.signal.values, np.isfinite(series.span(places))
    plain = values[places.row]
    if closed.any():
        clock = np.cumsum(np.where(series.signal.before > 0, np.diff(series.clock, prepend=0), 1e6))
        curve = Akima1DInterpolator(clock, values, method="makima")
        plain[closed] = curve((clock[places.row] + places.ahead)[closed])
    return np.asarray(plain)


@dataclass(frozen=True)
class Ensemble:
    """For each class of distance and each channel: the members' weights, and a factor that corrects the spread."""

    weights: Floats
    factors: Floats

    @classmethod
    def fit(cls, predictions: Predictions, truth: Floats, known: Flags, classes: Ints, count: int) -> "Ensemble":
        """A class with too few trials is left to kriging, whose spread is scaled as in the class before."""
        channels, members = predictions.means.shape[1:]
        weights, factors = np.tile(np.eye(members)[0], (count, channels, 1)), np.ones((count, channels))
        for kind, channel in np.ndindex(count, channels):
            rows = (classes == kind) & known[:, channel]
            if rows.sum() < FEWEST_TRIALS:
                factors[kind, channel] = factors[kind - 1, channel]
                continue
            misses = predictions.means[rows, channel] - truth[rows, channel, None]
            scaled = misses / (np.sqrt(np.mean(misses[:, 0] ** 2)) + 1e-300)
            # The last row of the system makes the weights sum to 1.
            system = np.vstack([scaled, np.sqrt(PRIOR_TRIALS) * np.eye(members)[1:], np.full(members, 1e4)])
            best = nnls(system, 1e4 * (np.arange(len(system)) == len(system) - 1))[0]
            weights[kind, channel] = best / best.sum()
            surprise = np.abs(misses @ weights[kind, channel]) / np.sqrt(predictions.variances[rows, channel] + 1e-30)
            factors[kind, channel] = np.quantile(surprise, 0.9) / Z_90
        return cls(weights, factors)

    def combine(self, predictions: Predictions, classes: Ints) -> tuple[Floats, Floats]:
        """Means and standard deviations."""
        spreads = np.sqrt(predictions.variances)
        return (predictions.means * self.weights[classes]).sum(-1), (spreads * self.factors[classes]).clip(max=2)
