"""The motion networks as a source. They train by thinning, with the optical flow measured again after it."""

from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn

from strode.content.motion.network import MotionNetwork, track_features
from strode.content.motion.tracks import STEPS, Tracks, follow
from strode.content.source import Training
from strode.content.torch_source import TorchSource
from strode.data import FRAMES, Flags, Grid, VideoSignal
from strode.data.recording import spread_sample
from strode.priors.drops import Drops
from strode.training.budget import Budget
from strode.training.loop import Recipe, train
from strode.training.losses import span_log_chance
from strode.training.thinning import span_chances, thinned_copies

SHORTEST_SEQUENCE = 3 * STEPS
"""A network that sees both ends of a thinned sequence counts the frames instead of reading them."""
MEMBERS = 3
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


class Motion(TorchSource):
    """Several networks, trained apart, since one alone is erratic on a short video."""

    name = "motion"
    reads = FRAMES
    most_lookalikes = 0.06
    """A jerk of the camera can look just like a loss."""

    def __init__(self, lattice: bool) -> None:
        super().__init__()
        self.sizes = {"lattice": lattice}
        self.members = nn.ModuleList(MotionNetwork(lattice) for _ in range(MEMBERS))

    def log_likelihoods(self, signal: VideoSignal, grid: Grid, prior: Tensor) -> Tensor:
        """The mean of every member's forward and backward reading."""
        device = next(self.parameters()).device
        parts = []
        for tracks in follow(signal):
            readings = (track_features(way).to(device) for way in (tracks, tracks.reversed()))
            parts.append(torch.stack([network(way, grid) for way in readings for network in self.members]).mean(0))
        return torch.cat(parts).cpu()

    @classmethod
    def applies(cls, training: Training) -> bool:
        return training.signal.usual_length >= SHORTEST_SEQUENCE

    @classmethod
    def choose_law(cls, training: Training) -> Training:
        return as_a_camera(training)

    @classmethod
    def fit(cls, training: Training) -> Training:
        budget, grid = training.budget, training.grid
        motion = cls(grid.lattice).to(budget.device)
        examples = _thinned_examples(cast(VideoSignal, training.signal), training.held, grid, budget)

        def loss(network: nn.Module, chosen: Tensor, tracks: Tracks) -> Tensor:
            spans, chances = (part[chosen].to(budget.device) for part in (examples.spans, examples.chances))
            evidence = network(track_features(tracks).to(budget.device), grid)
            return -span_log_chance(evidence, spans, chances, training.prior).mean()

        def batch_loss(network: nn.Module) -> Tensor:
            chosen = examples.training[torch.randint(len(examples.training), (BATCH,))]
            tracks = examples.tracks.pick(chosen)
            tracks = tracks._replace(points=tracks.points[:, torch.randperm(tracks.points.shape[1])[:POINTS_PER_STEP]])
            return loss(network, chosen, tracks.reversed() if torch.randint(2, ()) else tracks)

        for done, network in enumerate(motion.members):
            train(
                network,
                batch_loss,
                lambda network: loss(network, examples.held_out, examples.tracks.pick(examples.held_out)),
                steps=budget.steps(TRAINING_STEPS),
                learning_rate=LEARNING_RATE,
                report=budget.reporter("Learning to recognise gaps", done, len(motion.members)),
                recipe=RECIPE,
                checkpoint=budget.checkpoint,
            )
        return training.adding(motion.eval())


def as_a_camera(training: Training) -> Training:
    """Footage is taken to come from a camera's steady clock."""
    return replace(training.under(Drops.name), grounds="as the law of a camera")


def _thinned_examples(signal: VideoSignal, held: Flags, grid: Grid, budget: Budget) -> _Examples:
    """Held-out frames may be the context of a training example, but never lie in its gap."""
    sampled = spread_sample(len(signal), MOST_FRAMES, STRETCH)
    sampled[np.flatnonzero(held)[spread_sample(held.sum(), MOST_FRAMES // 8, STRETCH // 3)]] = True
    sample, held = signal.stretches(sampled), held[sampled]
    copies = int(np.clip(round(min(budget.effort, 2) * EXAMPLES / len(sample)), len(THINNING_RATES), MOST_COPIES))
    chances = torch.from_numpy(span_chances(np.resize(THINNING_RATES, copies), grid, BURST_SHARE)).float()
    picks = (torch.multinomial(chances, len(sample), replacement=True) + 1).cumsum(1).numpy() - 1
    thinned, rows, copy = thinned_copies(sample, picks)
    budget.progress("Following the motion", 0.0)
    has_gap, held_within = thinned.before > 0, np.diff(np.cumsum(held)[rows], prepend=0)
    training, held_out = (torch.from_numpy(np.flatnonzero(has_gap & kind)) for kind in (held_within == 0, held[rows]))
    tracks = Tracks(*map(torch.cat, zip(*follow(thinned), strict=True)))
    spans = torch.from_numpy(np.diff(rows, prepend=0))
    return _Examples(tracks, spans, chances[copy], training, held_out[:: 1 + len(held_out) // MOST_HELD_EXAMPLES])
