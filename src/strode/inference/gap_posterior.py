"""Exact inference over gaps under a law with a hidden state.

Each row is a matrix over states, and the likelihood is the product of all of them. Its gradient is the posterior.
`first` flags the rows that start a sequence, of which row 0 is one.
"""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from strode.data import Flags, Grid, Ints
from strode.inference.chain_sweeps import backwards, forwards, likeliest_states
from strode.priors.law import Chain

BLOCK_ROWS = 8192
DEEPEST_EVIDENCE = -200.0
VAGUE_NATS = 1.5


class GapPosterior:
    """`pmfs` (row, bin) is the posterior of the gap before each row, given the content and the law alone."""

    def __init__(self, evidence: Tensor, sequence: Ints, chain: Chain, grid: Grid, information: float) -> None:
        self.evidence, self.sequence, self.grid = evidence, sequence, grid
        first = torch.from_numpy(np.diff(sequence, prepend=-1) > 0)
        self.vague: Flags = (grid.contrast(evidence) < VAGUE_NATS).numpy()
        # A grid of cells is too large to hold twice, and only whole ticks have a likeliest path.
        self.pmfs = posterior(evidence, first, chain, overwrite=bool(grid.bin_width))
        self.likeliest = partial(likeliest_bins, evidence, first, chain)
        self.too_long: Flags = (self.pmfs[:, -1] > 0.5).numpy()
        # Content that finds most gaps too long to measure is of another kind than the model knows.
        self.information = information if self.too_long.sum() < (~first).sum() / 2 else 0.0


def likelihoods(evidence: Tensor) -> Tensor:
    """exp(evidence), with each row scaled to peak at 1."""
    return (evidence - evidence.amax(1, keepdim=True)).double().clamp(min=DEEPEST_EVIDENCE).exp()


def log_likelihood(likelihood: Tensor, first: Tensor, chain: Chain) -> Tensor:
    """log sum over all gaps of prior * likelihood, with its gradient."""
    matrices = _row_matrices(likelihood, first, chain)
    plain = matrices.detach()
    chances, total = forwards(plain.numpy(), chain.initial.detach().numpy())
    gradient = torch.from_numpy(backwards(plain.numpy(), chances, np.ones(len(chain.initial))))
    return total + (matrices - plain).flatten() @ gradient.flatten()


@torch.no_grad()
def posterior(evidence: Tensor, first: Tensor, chain: Chain, overwrite: bool = False) -> Tensor:
    """P(the gap before row i is in bin k | all evidence). All zero on a sequence's first row."""
    blocks, starts = [slice(row, row + BLOCK_ROWS) for row in range(0, len(first), BLOCK_ROWS)], [chain.initial.numpy()]
    for rows in blocks[:-1]:
        matrices = _row_matrices(likelihoods(evidence[rows]), first[rows], chain).numpy()
        starts.append(forwards(matrices, starts[-1])[0][-1].copy())
    result, onward = evidence if overwrite else torch.empty_like(evidence), np.ones(len(chain.initial))
    for rows, start in zip(blocks[::-1], starts[::-1], strict=True):
        likelihood = likelihoods(evidence[rows])
        matrices = _row_matrices(likelihood, first[rows], chain).numpy()
        gradient = torch.from_numpy(backwards(matrices, forwards(matrices, start)[0], onward))
        result[rows] = likelihood * (gradient.flatten(1) @ _by_bin(chain).T) * ~first[rows, None]
    return result


@torch.no_grad()
def likeliest_bins(evidence: Tensor, first: Tensor, chain: Chain) -> Ints:
    """The bins on the jointly likeliest path of states and gaps, by Viterbi's algorithm."""
    states = len(chain.initial)
    if states == 1:
        bins = torch.cat([(part + chain.joint.log().flatten()).argmax(1) for part in evidence.split(BLOCK_ROWS)])
        return bins.masked_fill(first, 0).numpy()
    best = [(part[:, None, :, None] + chain.joint.log()).max(2) for part in evidence.split(BLOCK_ROWS)]
    scores, bins = torch.cat([part.values for part in best]), torch.cat([part.indices for part in best])
    scores[first], bins[first] = chain.initial.log(), 0
    path = likeliest_states(scores.numpy())
    return np.asarray(bins.numpy()[np.arange(len(scores)), path[:-1], path[1:]])


def _row_matrices(likelihood: Tensor, first: Tensor, chain: Chain) -> Tensor:
    states = len(chain.initial)
    matrices = (likelihood @ _by_bin(chain)).view(-1, states, states)
    return matrices.index_put_((first.nonzero()[:, 0],), chain.initial)


def _by_bin(chain: Chain) -> Tensor:
    return chain.joint.transpose(0, 1).flatten(1)
