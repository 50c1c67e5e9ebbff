"""The velocity field as a source. It is fitted by maximum likelihood, with the gaps summed out."""

from typing import cast

import numpy as np
import torch
from torch import Tensor

from strode.content.advection.network import VelocityField, disc
from strode.content.source import Training
from strode.content.torch_source import TorchSource
from strode.data import FRAMES, Grid, VideoSignal
from strode.data.recording import spread_sample
from strode.inference.intervals import Z_90
from strode.priors.drops import Drops
from strode.priors.poisson import Poisson
from strode.training.budget import Budget
from strode.training.loop import train

MOST_FRAMES = 8_000
MOST_HELD_PAIRS = 256
WINDOW_FRAMES = 600
QUIET_SHARE = 0.002
"""This much of all change may lie outside the window on each side."""
BATCH = 32
ROUNDS = ((100, 0.03), (100, 0.02), (100, 0.01))
"""Steps and learning rate. After each round the ODE's time is stretched to make the mean gap 1."""
GRID = Grid.up_to(5.0, cells=32)
FINE_GRID = Grid.up_to(5.0, cells=250)
FACTORS = [2 ** (power / 2) for power in range(8, -5, -1)]


class Advection(VelocityField, TorchSource):
    name = "current"
    reads = FRAMES

    @classmethod
    def applies(cls, training: Training) -> bool:
        """Whole ticks are left to the motion source, where the video is long enough for that."""
        return not (training.grid.lattice and "motion" in training.sources)

    @classmethod
    def fit(cls, training: Training) -> Training:
        signal, held, budget = cast(VideoSignal, training.signal), training.held, training.budget
        field = cls()
        field.window.copy_(_lively_window(signal.stretches(spread_sample(len(signal), WINDOW_FRAMES, 6))))
        sampled = spread_sample(len(signal), MOST_FRAMES, 60)
        shown, held_out = (_gather(field, signal.stretches(part), budget) for part in (sampled & ~held, held))
        held_out = held_out[:: 1 + len(held_out) // MOST_HELD_PAIRS]
        field.to(budget.device)
        gaps = field.pace.new_tensor(GRID.values[:-1])
        places = disc().to(budget.device)
        log_prior = gaps.new_tensor(np.log(Poisson().pmf(GRID)[:-1]))

        def joint(field: VelocityField, pairs: Tensor) -> Tensor:
            scores: Tensor = field(pairs, field.origins(places, gaps))
            return scores + log_prior

        for done, (steps, learning_rate) in enumerate(ROUNDS):
            train(
                field,
                lambda field: -joint(field, shown[torch.randint(len(shown), (BATCH,))]).logsumexp(1).mean(),
                lambda field: -joint(field, held_out).logsumexp(1).mean(),
                steps=budget.steps(steps),
                learning_rate=learning_rate,
                report=budget.reporter("Learning the velocity field", done, len(ROUNDS)),
                checkpoint=budget.checkpoint,
            )
            with torch.no_grad():
                judged = torch.cat([joint(field, pairs).softmax(1) @ gaps for pairs in shown.split(8 * BATCH)[:8]])
                counts_ticks = training.law == Drops.name and done == len(ROUNDS) - 1
                field.pace *= judged.median() if counts_ticks else judged.mean()
        field.sharpness *= _honest_factor(field, held_out)
        return training.adding(field).with_continuous_law(field)


@torch.no_grad()
def _honest_factor(field: VelocityField, pairs: Tensor) -> float:
    """The most that the evidence can be sharpened while 90% intervals still hold what two halves of a frame say.

    Half their disagreement stands for the error of the whole.
    """
    places = disc().to(field.pace)
    gaps = field.pace.new_tensor(FINE_GRID.values[:-1])
    origins = field.origins(places, gaps)
    left = (places[:, 0] < 0).float()
    parts = [torch.cat([field(batch, origins, part) for batch in pairs.split(BATCH)]) for part in (1.0, left, 1 - left)]
    scores = torch.stack(parts)
    for factor in FACTORS:
        chances = (factor * scores - gaps).softmax(-1)
        whole, one, other = chances @ gaps
        spread = ((chances[0] * (gaps - whole[:, None]).square()).sum(-1) + FINE_GRID.step**2 / 12).sqrt()
        if ((one - other).abs() / 2 <= Z_90 * spread).float().mean() >= 0.9:
            return factor
    return FACTORS[-1]


def _gather(field: VelocityField, signal: VideoSignal, budget: Budget) -> Tensor:
    pairs, pair_of = field.pairs(signal)
    return torch.from_numpy(np.stack(list(pairs))[pair_of[signal.before > 0]]).to(budget.device)


def _lively_window(signal: VideoSignal) -> Tensor:
    """The square, as near as the frame allows, that holds nearly all the change between frames."""
    pictures = np.stack(list(signal.frames.grey(signal.frame_numbers)))
    change = sum(np.square(pictures[row] - pictures[row - 1].astype(float)) for row in np.flatnonzero(signal.before))
    sides, bounds = np.array(pictures.shape[:0:-1]), []
    for axis in range(2):
        so_far = np.cumsum((np.zeros(pictures.shape[1:]) + change + 1e-9).sum(axis))
        bounds.append(np.searchsorted(so_far / so_far[-1], [QUIET_SHARE, 1 - QUIET_SHARE]) + np.arange(2))
    middle, half = np.mean(bounds, axis=1), 0.55 * np.diff(bounds).max()
    corners = np.concatenate([np.floor(middle - half).clip(min=0), np.ceil(middle + half).clip(max=sides)])
    return torch.from_numpy(corners / np.tile(sides, 2))
