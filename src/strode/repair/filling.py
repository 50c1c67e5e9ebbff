"""Values between real rows, with standard deviations that were checked on hidden rows."""

from typing import NamedTuple

import numpy as np

from strode.data import Floats, Ints
from strode.data.recording import spread_sample
from strode.repair.covariance import Covariance, learn_covariances
from strode.repair.ensemble import Ensemble, predict
from strode.repair.series import Places, Series

SPANS = (2.5, 4.5, 8.5, 16.5)
"""Gaps between these lengths, in steps, share their weights."""
HIDDEN_RUNS = (1, 1, 2, 1, 3, 1, 5, 1, 1, 2, 9)
KEPT_BETWEEN = 12
TRIAL_ROWS = 24_000
CHUNK = 200_000


class Filler(NamedTuple):
    """It is learned once, and serves every part of a long stream."""

    covariances: list[Covariance]
    ensemble: Ensemble

    @classmethod
    def fit(cls, series: Series) -> "Filler":
        covariances = learn_covariances(series, forwards=False)
        shown, hidden, places = _hide_runs(series)
        truth, known = series.signal.values[hidden], series.signal.observed[hidden]
        classes = np.searchsorted(SPANS, shown.span(places))
        known = known & (classes < len(SPANS))[:, None]
        return cls(
            covariances, Ensemble.fit(predict(shown, covariances, places), truth, known, classes, len(SPANS) + 1)
        )

    def fill(self, series: Series, places: Places) -> tuple[Floats, Floats]:
        """Standardised means and standard deviations."""
        parts, count = [], len(places.row)
        for chosen in np.array_split(np.arange(count), 1 + count * len(self.covariances) // (6 * CHUNK)):
            part = places.take(chosen)
            kinds = np.where(part.ahead > 0, np.searchsorted(SPANS, series.span(part)), len(SPANS))
            parts.append(self.ensemble.combine(predict(series, self.covariances, part), kinds))
        means, spreads = (np.concatenate(column) for column in zip(*parts, strict=True))
        return means, spreads


def _hide_runs(series: Series) -> tuple[Series, Ints, Places]:
    """Copies of the series with runs of rows hidden, the hidden rows, and their places in the copies."""
    signal = series.signal
    sample = np.flatnonzero(spread_sample(len(signal), TRIAL_ROWS, stretch=2000))
    copies = int(np.clip(TRIAL_ROWS // len(sample), 1, 6))
    stretch = sample - np.arange(len(sample)) + signal.sequence[sample]
    rows, labels = np.tile(sample, copies), (stretch + (stretch[-1] + 1) * np.arange(copies)[:, None]).ravel()
    pattern = np.concatenate([np.arange(KEPT_BETWEEN + run) >= KEPT_BETWEEN for run in HIDDEN_RUNS])
    hide = pattern[(rows + 5 * np.arange(copies).repeat(len(sample))) % len(pattern)]
    hide &= (np.diff(labels, prepend=-1) == 0) & (np.diff(labels, append=-1) == 0)
    shown = series.take(rows[~hide], labels[~hide])
    before = np.cumsum(~hide)[hide] - 1
    return shown, rows[hide], Places(before, series.clock[rows[hide]] - shown.clock[before])
