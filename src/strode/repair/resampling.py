"""An evenly spaced table from rows at their recovered times."""

import numpy as np
import pandas as pd

from strode.data import Floats, Ints, Timing
from strode.errors import StrodeError
from strode.repair.covariance import learn_covariances
from strode.repair.ensemble import Ensemble, predict
from strode.repair.series import Places, Series
from strode.repair.tables import repaired_table
from strode.support.checks import check_positive
from strode.training.holdout import spread_sample
from strode.training.setting import seeded

MOST_CELLS = 50_000_000
SAME_TIME = 1e-3
"""In steps. An output row this near a real one is that row."""
SPANS = (2.5, 4.5, 8.5, 16.5)
"""Gaps between these lengths, in steps, share their weights."""
HIDDEN_RUNS = (1, 1, 2, 1, 3, 1, 5, 1, 1, 2, 9)
KEPT_BETWEEN = 12
TRIAL_ROWS = 24_000
CHUNK = 200_000


def resample(timing: Timing, to_rate: float, *, prefix: str = "") -> pd.DataFrame:
    """The signal at `to_rate` hertz, from each sequence's first row to its last.

    `invented` marks rows with no real one within half a step, and `<column>_sd` is each value's standard deviation.
    The index is the position of the nearest input row, and is empty on invented rows.
    `prefix` goes before the names of the added columns.
    """
    series, rows = Series.of(timing)
    check_rate(to_rate, timing.unit == "seconds")
    basis, signal = timing._basis, series.signal
    seconds = basis.path[rows]
    first, last = np.flatnonzero(signal.before == 0), np.flatnonzero(signal.after == 0)
    counts = np.floor((seconds[last] - seconds[first] + SAME_TIME * basis.step) * to_rate) + 1
    check_output_size(counts.sum(), len(timing.columns))
    grids = [seconds[start] + np.arange(count) / to_rate for start, count in zip(first, counts, strict=True)]
    position = np.concatenate(
        [
            np.interp(grid, seconds[a : b + 1], np.arange(a, b + 1))
            for grid, a, b in zip(grids, first, last, strict=True)
        ]
    )
    before, nearest = position.astype(np.int64), position.round().astype(np.int64)
    clock = np.interp(position, np.arange(len(signal)), series.clock)
    distance = np.abs(clock - series.clock[nearest])
    copied = distance < SAME_TIME
    places = Places(np.where(copied, nearest, before), np.where(copied, 0, clock - series.clock[before]))

    values, spreads = basis.recording.values[rows[nearest]], np.zeros((len(clock), len(timing.columns)))
    unknown = ~copied[:, None] | np.isnan(values)
    if len(asked := np.flatnonzero(unknown.any(1))):
        with seeded(0):
            filled, doubt = series.in_units(*fill(series, places.take(asked)))
        values[asked], spreads[asked] = np.where(unknown[asked], filled, values[asked]), doubt * unknown[asked]
    invented = (distance >= min(1, 1 / (to_rate * basis.step)) * (0.5 - SAME_TIME)) & ~copied
    added = {"time_est": np.concatenate(grids), "invented": invented}
    table = repaired_table(timing, signal.sequence[nearest], values, spreads, added, prefix)
    sources = pd.arrays.IntegerArray(basis.recording.input_rows[rows[nearest]], invented)
    return table.set_axis(pd.Index(sources, name="input_row"))


def check_rate(to_rate: float, has_scale: bool) -> None:
    check_positive(to_rate or 0, "--to-rate")
    if not has_scale:
        raise StrodeError(
            "--to-rate is in hertz, so the times need a scale: give --rate, --duration, --stamps or --anchors"
        )


def check_output_size(rows: float, channels: int) -> None:
    if rows * (channels + 4) > MOST_CELLS:
        most = MOST_CELLS // (channels + 4)
        raise StrodeError(f"that would make about {rows:,.0f} rows, and the limit is {most:,}; lower --to-rate")


def fill(series: Series, places: Places) -> tuple[Floats, Floats]:
    """Standardised means and standard deviations."""
    covariances = learn_covariances(series, forwards=False)
    shown, hidden, trial_places = _hide_runs(series)
    truth, known = series.signal.values[hidden], series.signal.observed[hidden]
    classes = np.searchsorted(SPANS, shown.span(trial_places))
    known = known & (classes < len(SPANS))[:, None]
    ensemble = Ensemble.fit(predict(shown, covariances, trial_places), truth, known, classes, len(SPANS) + 1)
    parts = []
    for chosen in np.array_split(np.arange(len(places.row)), 1 + len(places.row) * len(covariances) // (6 * CHUNK)):
        part = places.take(chosen)
        kinds = np.where(part.ahead > 0, np.searchsorted(SPANS, series.span(part)), len(SPANS))
        parts.append(ensemble.combine(predict(series, covariances, part), kinds))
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
