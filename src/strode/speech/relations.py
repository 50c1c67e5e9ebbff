"""RTN's summary of the recent conversation: a random graph over past utterances (Huang et al., ICML 2020)."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from strode.speech.features import BANDS

RECENT = 10
SKETCH_FRAMES = 32
SKETCHED_FRAMES = 3_000
"""Only so many of an utterance's last frames are sketched, so that a stream need not keep them all."""
SIZE = 48
TINY = 1e-6


class History(NamedTuple):
    sketches: Tensor
    """(batch, RECENT, SKETCH_FRAMES, band)"""
    present: Tensor

    @classmethod
    def of(cls, pasts: Sequence[Sequence[Tensor]]) -> "History":
        sketches = torch.zeros(len(pasts), RECENT, SKETCH_FRAMES, BANDS)
        for row, past in zip(sketches, pasts, strict=True):
            if past:
                row[: len(past)] = torch.stack(list(past))
        return cls(sketches, torch.arange(RECENT) < torch.tensor([len(past) for past in pasts])[:, None])


def sketch(frames: Tensor) -> Tensor:
    """Evenly spread frames, which stand for a past utterance at a small, fixed cost."""
    frames = frames[-SKETCHED_FRAMES:]
    return frames[torch.linspace(0, len(frames) - 1, SKETCH_FRAMES).round().long()].float()


def edge_mean(count: Tensor, spread: Tensor) -> Tensor:
    """(1 + l - sqrt(1 + l^2)) / 2 with l = 2 n sigma^2, in a form that does not cancel."""
    level = 2 * count * spread.square()
    return level / (1 + level + (1 + level.square()).sqrt())


def poisson_kl(mean: Tensor, prior_mean: Tensor) -> Tensor:
    return mean * (mean / prior_mean).log() + prior_mean - mean


def scaled_normal_kl(scale: Tensor, mean: Tensor, spread: Tensor, prior_mean: Tensor, prior_spread: Tensor) -> Tensor:
    """KL(N(a mu, a sigma^2) || N(a mu0, a sigma0^2))."""
    ratio = spread / prior_spread
    return (ratio.square() - 1 + scale * ((mean - prior_mean) / prior_spread).square()) / 2 - ratio.log()


class Relations(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.node = nn.Sequential(nn.Linear(BANDS, SIZE), nn.ReLU(), nn.Linear(SIZE, SIZE))
        self.pair = nn.Sequential(nn.Linear(2 * SIZE, SIZE), nn.ReLU(), nn.Linear(SIZE, SIZE))
        self.posterior, self.prior = nn.Linear(SIZE, 4), nn.Linear(SIZE, 3)
        # An edge whose weight starts below 0 gets no gradient.
        for layer in (self.posterior, self.prior):
            nn.init.constant_(layer.bias[0], 1.0)

    def forward(self, sketches: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        """The summary (batch, SIZE) and the KL (batch,). Outside training every draw is at its mean."""
        nodes = self.node(sketches).mean(2)
        # An utterance is also paired with itself, so that a single one is already of use.
        earlier, later = torch.triu_indices(RECENT, RECENT, device=nodes.device)
        pairs = self.pair(torch.cat([nodes[:, earlier], nodes[:, later]], -1))
        shares = present[:, later] / present[:, later].sum(1, keepdim=True).clamp(min=1)

        posterior, prior = self.posterior(pairs), self.prior(pairs)
        strength = posterior[..., 0]
        spread, count, count_spread = (softplus(posterior[..., 1:]) + TINY).unbind(-1)
        mean = edge_mean(count, count_spread) + TINY
        prior_mean = 0.4 * prior[..., 2].sigmoid() + TINY
        first, second = torch.randn(2, *mean.shape).to(mean) if self.training else (0.0, 0.0)
        edge = softplus(mean + (mean * (1 - mean)).sqrt() * first)
        weights = ((edge * strength + edge.sqrt() * spread * second) * edge).relu()

        kl = scaled_normal_kl(edge, strength, spread, prior[..., 0], softplus(prior[..., 1]) + TINY)
        return ((shares * weights).unsqueeze(-1) * pairs).sum(1), (shares * (kl + poisson_kl(mean, prior_mean))).sum(1)
