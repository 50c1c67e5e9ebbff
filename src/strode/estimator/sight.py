"""Fitting the sources that read frames."""

import numpy as np
import torch

from strode.estimator.clock import SAMPLE_ROWS, Dynamics, inference_grid
from strode.estimator.model import Source, read
from strode.gaps.catalogue import CONTINUOUS, candidates
from strode.gaps.drops import Drops
from strode.gaps.grid import Grid
from strode.gaps.jitter import Jitter
from strode.gaps.poisson import Poisson
from strode.recording import Flags, Signal
from strode.timeline.law_fitting import fit_law
from strode.training.budget import Budget
from strode.training.holdout import spread_sample
from strode.vision.current_training import fit_current
from strode.vision.motion_training import SHORTEST_SEQUENCE, fit_motion

ASSUMED_LOSS = 0.1
"""Only for training. The blend and the timeline each fit the video's own rate."""


def fit_sight(signal: Signal, held: Flags, gaps: str, budget: Budget) -> Dynamics:
    """Under auto, a long video is taken to come from a camera's steady clock, and short clips are not."""
    is_long = bool(np.median(signal.lengths[signal.sequence]) >= SHORTEST_SEQUENCE)
    law = Drops.name if gaps == "auto" and is_long else gaps
    if law == Drops.name:
        grid = Grid.whole_steps()
        masses = Drops(ASSUMED_LOSS).masses(grid).detach()
    else:
        grid = inference_grid(spread=0.5 if law == Jitter.name else 1.0)
        masses = (Jitter() if law == Jitter.name else Poisson()).masses(grid).detach()
    sources: dict[str, Source] = {}
    if is_long:
        sources["motion"] = fit_motion(signal, held, grid, masses, budget)
    if not (is_long and grid.lattice):
        sources["current"] = fit_current(signal, held, grid.lattice, budget)
    if law == "auto":
        sample = signal.stretches(spread_sample(len(signal), SAMPLE_ROWS, stretch=1000))
        evidence, first = read(sources["current"], sample, grid, masses), torch.from_numpy(sample.before == 0)
        law = fit_law(candidates(*CONTINUOUS), evidence, first, grid).name
    return Dynamics(law, grid, masses, sources)
