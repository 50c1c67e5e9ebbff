"""Strode's own model, asked the paper's questions."""

import warnings

import numpy as np
import pandas as pd

from strode.data import Floats, Timing
from strode.errors import WeakTimingWarning
from strode.paper.experiments.outcomes import Answer
from strode.repair.covariance import learn_covariances
from strode.repair.ensemble import Ensemble
from strode.repair.forecasting import forecast, predict_ahead
from strode.repair.series import Series
from strode.retimer import Retimer


def default_answer(retimer: Retimer, validation: Floats, test: Floats) -> Answer:
    """The validation sequences go along in every call, since the predictors are weighed on whole sequences."""
    count, length = test.shape[:2]

    def timing_after(seen: int) -> Timing:
        sequences = [*test[:, :seen], *validation]
        labels = np.repeat(np.arange(len(sequences)), [len(sequence) for sequence in sequences])
        with warnings.catch_warnings(action="ignore", category=WeakTimingWarning):
            return retimer.infer(pd.DataFrame(np.concatenate(sequences)).assign(sequence=labels), by="sequence")

    whole = timing_after(length)
    forecasts = [forecast(timing_after(seen), 1)[list(whole.columns)][:count] for seen in range(1, length + 1)]
    predictions = _over_inferred_gaps(whole, count).reshape(count, length - 1, -1)
    # True times count from the start of the process, which is one mean gap before its first event.
    times = whole.time_est[: count * length].reshape(count, length) + np.nanmean(whole.gap_est)
    return Answer(times, np.concatenate([predictions, test[:, -1:]], 1), np.stack(forecasts, 1))


def _over_inferred_gaps(timing: Timing, tested: int) -> Floats:
    """Each row of the first `tested` sequences from those before it, told its inferred gap as STRODE is."""
    series, _ = Series.of(timing)
    signal = series.signal
    origins = np.flatnonzero(signal.after > 0)
    gaps = np.diff(series.clock)[origins, None, None]
    predictions = predict_ahead(series, learn_covariances(series, forwards=True), origins, gaps)
    is_test = signal.sequence[origins] < tested
    classes = np.zeros_like(origins)
    known = signal.observed[origins + 1] & ~is_test[:, None]
    ensemble = Ensemble.fit(predictions, signal.values[origins + 1], known, classes, 1)
    return series.in_units(*ensemble.combine(predictions, classes))[0][is_test]
