"""Strode's own model for frames, asked the paper's questions."""

import warnings

import numpy as np
import torch

from strode.analysis.content import content_of
from strode.content.advection.source import Advection
from strode.errors import WeakTimingWarning
from strode.io.formats.video import Video
from strode.paper.experiments.outcomes import Answer
from strode.paper.sequences import Array
from strode.repair.forecasting import QUANTILES
from strode.retimer import Retimer


def as_video(clips: Array) -> Video:
    return Video(clips, axes="sequence,time,y,x")


def default_frames_answer(retimer: Retimer, validation: Array, test: Array) -> Answer:
    """A forecast is the advected frame, averaged over the gaps inferred at its place in validation."""
    with warnings.catch_warnings(action="ignore", category=WeakTimingWarning):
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
