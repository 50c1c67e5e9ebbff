"""The pretrained network on video. It reads how far each region of the picture has moved, as if that were a table."""

from dataclasses import replace
from typing import cast

import numpy as np

from strode.content.motion.fields import region_shifts
from strode.content.motion.source import Motion, as_a_camera
from strode.content.pretrained.reading import sample_of
from strode.content.pretrained.source import Pretrained
from strode.content.source import Training
from strode.data import FRAMES, Floats, Grid, Signal, Singles, VideoSignal

CONTEXT_FRAMES = 600


class Regions(Pretrained):
    name = "regions"
    reads = FRAMES
    leads = False
    slow = True
    lattice_weight = (0.5, 0.25)
    most_lookalikes = Motion.most_lookalikes

    @classmethod
    def applies(cls, training: Training) -> bool:
        """Beside the motion source on a steady clock, or alone where nothing may be trained."""
        helps = training.grid.lattice and Motion.name in training.sources
        return helps or not training.budget.effort

    @classmethod
    def choose_law(cls, training: Training) -> Training:
        return as_a_camera(training)

    @classmethod
    def fit(cls, training: Training) -> Training:
        return training.adding(cls.shipped(both_ways=True))

    def evidence(self, signal: Signal, grid: Grid, prior: Floats) -> Singles:
        context = None if signal.context is None else _paths(sample_of(signal.context, CONTEXT_FRAMES))
        return super().evidence(replace(_paths(signal), context=context), grid, prior)


def _paths(signal: Signal) -> Signal:
    values = region_shifts(cast(VideoSignal, signal)).cumsum(0)
    return Signal(values, np.ones(values.shape, dtype=bool), signal.lengths)
