"""Training the motion networks by thinning. The flow is measured again after frames are removed."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from strode.gaps.grid import Grid
from strode.recording import Flags, Signal
from strode.training.budget import Budget
from strode.training.holdout import spread_sample
from strode.training.loop import Recipe, train
from strode.training.team import shared_loss
from strode.training.thinning import span_chances, span_log_chance
from strode.vision.motion import Judge, Motion, track_features
from strode.vision.tracks import STEPS, Tracks, follow

SHORTEST_SEQUENCE = 3 * STEPS
"""A network that sees both ends of a thinned sequence counts the frames instead of reading them."""
MOST_FRAMES = 1_500
STRETCH = 150
EXAMPLES = 12_000
MOST_COPIES = 24
MOST_HELD_EXAMPLES = 1_000
THINNING_RATES = (0.1, 0.2, 0.3)
BURST_SHARE = 0.05
BATCH = 128
POINTS_PER_STEP = 16
TRAINING_STEPS = 500
LEARNING_RATE = 5e-3
RECIPE = Recipe(weight_decay=0.5)
"""A clip of a few hundred frames is easily memorised."""


class _Examples(NamedTuple):
    tracks: Tracks
    spans: Tensor
    chances: Tensor
    training: Tensor
    held_out: Tensor


def fit_motion(signal: Signal, held: Flags, grid: Grid, masses: Tensor, budget: Budget) -> Motion:
    """`masses` is the law of the gaps before thinning."""
    motion, masses = Motion(grid.lattice).to(budget.device), masses.float().to(budget.device)
    examples = _thinned_examples(signal, held, grid, budget)

    def loss(judge: Judge, chosen: Tensor, tracks: Tracks) -> Tensor:
        spans, chances = (part[chosen].to(budget.device) for part in (examples.spans, examples.chances))
        return -span_log_chance(judge(track_features(tracks).to(budget.device), grid), spans, chances, masses).mean()

    def varied_loss(judge: Judge, chosen: Tensor) -> Tensor:
        tracks = examples.tracks.pick(chosen)
        tracks = tracks._replace(points=tracks.points[:, torch.randperm(tracks.points.shape[1])[:POINTS_PER_STEP]])
        return loss(judge, chosen, tracks.reversed() if torch.randint(2, ()) else tracks)

    def batch_loss(judge: Judge) -> Tensor:
        batch = examples.training[torch.randint(len(examples.training), (BATCH,))]
        return shared_loss(batch, lambda own: varied_loss(judge, own))

    for done, judge in enumerate(motion.judges()):
        train(
            judge,
            batch_loss,
            lambda judge: loss(judge, examples.held_out, examples.tracks.pick(examples.held_out)),
            steps=budget.steps(TRAINING_STEPS),
            learning_rate=LEARNING_RATE,
            report=budget.reporter("Learning to recognise gaps", done, len(motion.members)),
            recipe=RECIPE,
            checkpoint=budget.checkpoint,
        )
    return motion.eval()


def _thinned_examples(signal: Signal, held: Flags, grid: Grid, budget: Budget) -> _Examples:
    """Held-out frames may be the context of a training example, but never lie in its gap."""
    sampled = spread_sample(len(signal), MOST_FRAMES, STRETCH)
    sampled[np.flatnonzero(held)[spread_sample(held.sum(), MOST_FRAMES // 8, STRETCH // 3)]] = True
    sample, held = signal.stretches(sampled), held[sampled]
    copies = int(np.clip(round(min(budget.effort, 2) * EXAMPLES / len(sample)), len(THINNING_RATES), MOST_COPIES))
    rates = torch.tensor(THINNING_RATES).repeat(copies)[:copies]
    chances = span_chances(rates, BURST_SHARE if grid.lattice else 0.0)
    picks = (torch.multinomial(chances, len(sample), replacement=True) + 1).cumsum(1).numpy() - 1
    copy, rows = np.nonzero(picks < len(sample))[0], picks[picks < len(sample)]
    thinned = sample.take(rows, sample.sequence[rows] + copy * len(sample.lengths))
    budget.progress("Following the motion", 0.0)
    has_gap, held_within = thinned.before > 0, np.diff(np.cumsum(held)[rows], prepend=0)
    training, held_out = (torch.from_numpy(np.flatnonzero(has_gap & kind)) for kind in (held_within == 0, held[rows]))
    tracks, spans = (
        Tracks(*map(torch.cat, zip(*follow(thinned), strict=True))),
        torch.from_numpy(np.diff(rows, prepend=0)),
    )
    return _Examples(tracks, spans, chances[copy], training, held_out[:: 1 + len(held_out) // MOST_HELD_EXAMPLES])
