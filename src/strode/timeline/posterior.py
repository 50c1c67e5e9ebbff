"""Exact inference over gaps under a law with a hidden state.

Each row is a matrix over states, and the likelihood is the product of all of them. The
product is taken as a tree, with no loop over rows, and its gradient is the posterior.
"""

import numpy as np
import torch
from torch import Tensor

from strode.compiled import compiled
from strode.gaps.law import Chain
from strode.recording import Floats, Ints

BLOCK_ROWS = 8192
DEEPEST_EVIDENCE = -200.0


def likelihoods(evidence: Tensor) -> Tensor:
    """exp(evidence), with each row scaled to peak at 1."""
    return (evidence - evidence.amax(1, keepdim=True)).double().clamp(min=DEEPEST_EVIDENCE).exp()


def log_likelihood(likelihood: Tensor, first: Tensor, chain: Chain) -> Tensor:
    """log sum over all gaps of prior * likelihood. `first` flags rows that start a sequence."""
    product, log_scale = _product(_row_matrices(likelihood, first, chain))
    return (chain.initial @ product).sum().log() + log_scale


@torch.no_grad()
def posterior(evidence: Tensor, first: Tensor, chain: Chain) -> Tensor:
    """P(the gap before row i is in bin k | all evidence). All zero on a sequence's first row."""
    chain = Chain(chain.initial.detach(), chain.joint.detach())
    blocks = list(zip(evidence.split(BLOCK_ROWS), first.split(BLOCK_ROWS), strict=True))
    products = [_product(_row_matrices(likelihoods(part), starts, chain))[0] for part, starts in blocks]
    onward = [torch.ones_like(chain.initial)]
    for product in reversed(products[1:]):
        onward.insert(0, _normalised(product @ onward[0]))

    result, so_far = torch.empty_like(evidence), chain.initial
    for (part, starts), product, rest, target in zip(blocks, products, onward, result.split(BLOCK_ROWS), strict=True):
        with torch.enable_grad():
            likelihood = likelihoods(part).requires_grad_()
            within, log_scale = _product(_row_matrices(likelihood, starts, chain))
            (gradient,) = torch.autograd.grad((so_far @ within @ rest).log() + log_scale, likelihood)
        target.copy_(gradient * likelihood)
        so_far = _normalised(so_far @ product)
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
    path = _likeliest_states(scores.numpy())
    return np.asarray(bins.numpy()[np.arange(len(scores)), path[:-1], path[1:]])


@compiled
def _likeliest_states(scores: Floats) -> Ints:
    """`scores` is (row, state before, state after). The path begins with the state before the first row."""
    rows, states, _ = scores.shape
    totals, previous = np.zeros((rows + 1, states)), np.zeros((rows, states), np.int64)
    path = np.zeros(rows + 1, np.int64)
    for row in range(rows):
        for after in range(states):
            totals[row + 1, after] = -np.inf
            for before in range(states):
                total = totals[row, before] + scores[row, before, after]
                if total > totals[row + 1, after]:
                    totals[row + 1, after], previous[row, after] = total, before
    for state in range(states):
        path[rows] = state if totals[rows, state] > totals[rows, path[rows]] else path[rows]
    for row in range(rows - 1, -1, -1):
        path[row] = previous[row, path[row + 1]]
    return path


def _row_matrices(likelihood: Tensor, first: Tensor, chain: Chain) -> Tensor:
    states = len(chain.initial)
    matrices = (likelihood @ chain.joint.transpose(0, 1).flatten(1)).view(-1, states, states)
    return torch.where(first[:, None, None], chain.initial, matrices)


def _product(matrices: Tensor) -> tuple[Tensor, Tensor]:
    """The product in order, as a scaled matrix and the log of the scale."""
    log_scale = matrices.new_zeros(())
    while True:
        peaks = matrices.detach().amax((1, 2), keepdim=True)
        matrices, log_scale = matrices / peaks, log_scale + peaks.log().sum()
        if len(matrices) == 1:
            return matrices[0], log_scale
        if len(matrices) % 2:
            matrices = torch.cat([matrices, torch.eye(matrices.shape[-1], dtype=matrices.dtype)[None]])
        left, right = matrices.unflatten(0, (-1, 2)).unbind(1)
        matrices = left @ right


def _normalised(vector: Tensor) -> Tensor:
    return vector / vector.sum()
