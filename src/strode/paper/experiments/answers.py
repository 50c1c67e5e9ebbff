"""The paper's questions, put to its models, to the controls and to Strode's own."""

import warnings

import numpy as np
import pandas as pd
import torch

from strode.analysis.content import content_of
from strode.content.advection.source import Advection
from strode.data import Floats, Timing
from strode.errors import WeakTimingWarning
from strode.io.formats.video import Video
from strode.paper.experiments.outcomes import Answer
from strode.paper.experiments.plans import CONTROLS, SUPERVISED
from strode.paper.model import Model
from strode.paper.sequences import Array
from strode.repair.covariance import learn_covariances
from strode.repair.ensemble import Ensemble
from strode.repair.forecasting import QUANTILES, forecast, predict_ahead
from strode.repair.series import Series
from strode.retimer import Retimer
from strode.simulate.splits import Splits


def answer(name: str, model: Model | Retimer | None, data: Splits) -> Answer:
    """A control has no `model`."""
    training, validation, test = (split.sequences for split in data)
    if model is None:
        return _control_answer(name, training, test)
    if isinstance(model, Retimer):
        with warnings.catch_warnings(action="ignore", category=WeakTimingWarning):
            return (_frames_answer if training.ndim > 3 else default_answer)(model, validation, test)
    result = model.infer(test, times=data.test.times if name in SUPERVISED else None)
    return Answer(result.times, result.predictions, result.forecasts)


def _control_answer(name: str, training: Array, test: Array) -> Answer:
    """These take no timing from the data. The counts repeat the last observation, and the constant gives the mean."""
    count = np.tile(np.arange(float(test.shape[1])), (len(test), 1))
    mean = np.broadcast_to(training.mean((0, 1)).astype(np.float32), test.shape)
    answers = (Answer(count, test, test), Answer(count + 1, test, test), Answer(np.ones_like(count), mean, mean))
    return answers[CONTROLS.index(name)]


def default_answer(retimer: Retimer, validation: Floats, test: Floats) -> Answer:
    """The validation sequences go along in every call, since the predictors are weighed on whole sequences."""
    count, length = test.shape[:2]

    def timing_after(seen: int) -> Timing:
        sequences = [*test[:, :seen], *validation]
        labels = np.repeat(np.arange(len(sequences)), [len(sequence) for sequence in sequences])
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


def as_video(clips: Array) -> Video:
    return Video(clips, axes="sequence,time,y,x")


def _frames_answer(retimer: Retimer, validation: Array, test: Array) -> Answer:
    """A forecast is the advected frame, averaged over the gaps inferred at its place in validation."""
    usual, timing = (retimer.infer(as_video(clips)) for clips in (validation, test))
    advection = content_of(timing).fitted().sources[Advection.name]
    count, length = test.shape[:2]
    assert isinstance(advection, Advection)
    waits = np.quantile(usual.gap_est.reshape(-1, length)[:, 1:], QUANTILES, axis=0).T
    inferred = np.nan_to_num(np.roll(timing.gap_est, -1)).reshape(count, length, 1)
    predictions, forecasts = np.zeros((2, *test.shape), np.float32)
    for clip, place in np.ndindex(count, length):
        gaps = np.append(inferred[clip, place], waits[min(place, length - 2)])
        carried = advection.carry(test[clip, place], torch.from_numpy(gaps)).numpy()
        predictions[clip, place], forecasts[clip, place] = carried[0], carried[1:].mean(0)
    return Answer(timing.time_est.reshape(count, length) + np.nanmean(timing.gap_est), predictions, forecasts)
