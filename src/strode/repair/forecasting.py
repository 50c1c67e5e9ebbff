"""The next observations and their times, from the past alone."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import gammaincinv

from strode.analysis.content import content_of
from strode.data import Floats, Ints, Timing
from strode.data.recording import spread_sample
from strode.data.types import LEVELS
from strode.errors import StrodeError
from strode.priors.drops import Drops
from strode.priors.hawkes import Hawkes
from strode.priors.neural import Neural
from strode.repair.covariance import Covariance, learn_covariances
from strode.repair.ensemble import Ensemble, Predictions, predict
from strode.repair.recent_ticks import recent_clocks
from strode.repair.series import Places, Series
from strode.repair.tables import repaired_table
from strode.support.checks import check_count

MOST_STEPS = 10_000
MOST_FORECASTS = 1_000_000
PAST_ROWS = 128
RECENT_ROWS = 100_000
ORIGINS = 300
TESTED_STEPS = np.array([1, 2, 3, 5, 8, 12, 20, 32, 64, 128])
QUANTILES = (np.arange(9) + 0.5) / 9
SIMULATED_GAPS = 400_000


def forecast(timing: Timing, steps: int, *, prefix: str = "") -> pd.DataFrame:
    """The next `steps` observations of each sequence. On a steady clock they are the next ticks.

    Otherwise their times are random, and each value and its `<column>_sd` allow for that.
    `prefix` goes before the names of the added columns.
    """
    timing = _recent(timing)
    series, rows = Series.of(timing)
    basis, sequences = timing._basis, len(series.signal.lengths)
    check_steps(steps, sequences)
    ends, ahead = np.cumsum(basis.recording.lengths) - 1, np.arange(1, int(steps) + 1)
    last = np.flatnonzero(series.signal.after == 0)
    # Filler at the end takes time, and the forecast starts after it.
    lead = (basis.path[ends] - basis.path[rows[last]]) / basis.step
    waits = _waits(timing, series, last, ahead)
    if content_of(timing).is_trained:
        from strode.repair.curves import with_flow

        series = with_flow(series)
    covariances = learn_covariances(series, forwards=True)
    ensemble = _backtest(timing, series, covariances)
    # The gap across filler is settled with the filler.
    is_adjacent = np.diff(rows, prepend=-1) == 1
    p_lost = None if timing.p_lost is None else timing.p_lost[basis.recording.input_rows[rows]] * is_adjacent
    predictions = predict_ahead(series, covariances, last, lead.round(3)[:, None, None] + waits[..., 3:], p_lost)
    classes = np.tile(np.searchsorted(TESTED_STEPS, ahead), sequences)
    latest = basis.recording.values[rows[last]].repeat(len(ahead), axis=0)
    values, spreads = series.in_units(*ensemble.combine(predictions, classes), latest)

    final = basis.recording.input_rows[ends]
    mean, low, high = (basis.step * waits[..., part] for part in range(3))
    early = np.hypot(mean - low, (timing.time_est - timing.time_low)[final, None])
    late = np.hypot(high - mean, (timing.time_high - timing.time_est)[final, None])
    times = basis.times[ends, None] + mean
    added = {"time_est": times.ravel(), "time_low": (times - early).ravel(), "time_high": (times + late).ravel()}
    return repaired_table(timing, np.arange(sequences).repeat(len(ahead)), values, spreads, added, prefix)


def _recent(timing: Timing) -> Timing:
    """A long stream is continued from its last rows alone."""
    is_single = not content_of(timing).dataset.template.is_permuted
    return timing._part(max(0, len(timing) - RECENT_ROWS), len(timing)) if is_single else timing


def check_steps(steps: int, sequences: int = 1) -> None:
    check_count(steps, "--steps", 1, MOST_STEPS)
    if steps * sequences > MOST_FORECASTS:
        raise StrodeError(f"that would make {steps * sequences:,} rows, and the limit is {MOST_FORECASTS:,}")


def _waits(timing: Timing, series: Series, origins: Ints, ahead: Ints) -> Floats:
    """(origin, ahead, figure), in steps: the mean wait, its 90% interval, then equally likely waits."""
    law = timing.law_parameters
    if timing.law == Drops.name:
        return np.tile(ahead[:, None].astype(float), (len(origins), 1, 4))
    levels = np.array([*LEVELS, *QUANTILES])
    rng, runs = np.random.default_rng(0), int(np.clip(SIMULATED_GAPS // ahead[-1], 100, 1000))

    def figures_of(gaps: Floats) -> Floats:
        sums = gaps.cumsum(1)[:, ahead - 1]
        return np.asarray(np.c_[sums.mean(0), np.quantile(sums, levels, axis=0).T])

    if timing.law == Neural.name:
        gaps = rng.choice(series.model.grid.values, (runs, ahead[-1]), p=series.model.prior)
        return np.tile(figures_of(gaps), (len(origins), 1, 1))
    if timing.law != Hawkes.name:
        variance = law.get("spread", 1.0) ** 2
        waits = np.c_[ahead, gammaincinv(ahead[:, None] / variance, levels) * variance]
        return np.tile(waits, (len(origins), 1, 1))
    past = np.arange(PAST_ROWS)
    ages = (
        series.clock[origins, None]
        - series.clock[origins[:, None] - np.minimum(past, series.signal.before[origins, None])]
    )
    excitation = (np.exp(-ages / law["memory"]) * (past <= series.signal.before[origins, None])).sum(1)
    # A few levels of excitation are simulated, and each origin takes the nearest.
    kinds, kind = np.unique((2 * np.log2(excitation)).round(), return_inverse=True)
    process = Hawkes(1.0, law["branching"], law["memory"])
    figures = [
        figures_of(np.stack([process.sample(ahead[-1], rng, level) for _ in range(runs)])) for level in 2 ** (kinds / 2)
    ]
    return np.stack(figures)[kind]


def predict_ahead(
    series: Series, covariances: list[Covariance], origins: Ints, waits: Floats, p_lost: Floats | None = None
) -> Predictions:
    """Predictions for each origin and step, over equally likely waits. Only the rows up to an origin are shown.

    With each row's `p_lost`, they are also over equally likely ticks for those rows.
    """
    lengths = np.minimum(series.signal.before[origins] + 1, PAST_ROWS)
    ends = np.cumsum(lengths) - 1
    rows = (origins - ends).repeat(lengths) + np.arange(ends[-1] + 1)
    past = series.take(rows, ends.repeat(lengths))
    places = Places(ends.repeat(waits[0].size), waits.ravel())
    clocks = past.clock[None] if p_lost is None else recent_clocks(past, covariances, p_lost[rows], QUANTILES)
    draws = [predict(replace(past, clock=clock), covariances, places) for clock in clocks]
    means, variances = (
        np.concatenate([part.reshape(-1, waits.shape[-1], *part.shape[1:]) for part in parts], 1)
        for parts in zip(*draws, strict=True)
    )
    return Predictions(means.mean(1), variances.mean(1) + means[..., 0].var(1))


def _backtest(timing: Timing, series: Series, covariances: list[Covariance]) -> Ensemble:
    """Forecast from earlier rows, and weigh the members by what came next."""
    signal = series.signal
    origins = np.flatnonzero(signal.before >= np.minimum(PAST_ROWS // 2, signal.lengths[signal.sequence] // 2))
    origins = origins[spread_sample(len(origins), ORIGINS, 1)]
    predictions = predict_ahead(series, covariances, origins, _waits(timing, series, origins, TESTED_STEPS)[..., 3:])
    targets = origins[:, None] + TESTED_STEPS
    exists = signal.after[origins, None] >= TESTED_STEPS
    if series.model.grid.lattice:
        clock = np.cumsum(np.where(signal.before > 0, np.diff(series.clock, prepend=0), 2 * TESTED_STEPS[-1]))
        targets = np.searchsorted(clock, clock[origins, None] + TESTED_STEPS)
        exists = clock.take(targets, mode="clip") == clock[origins, None] + TESTED_STEPS
    targets, classes = targets.ravel().clip(max=len(signal) - 1), np.tile(np.arange(len(TESTED_STEPS)), len(origins))
    known = signal.observed[targets] & exists.reshape(-1, 1)
    return Ensemble.fit(predictions, signal.values[targets], known, classes, len(TESTED_STEPS) + 1)
