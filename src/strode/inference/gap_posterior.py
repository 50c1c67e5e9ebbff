"""Exact inference over gaps under a law with a hidden state.

Each row is a matrix over states, and the likelihood is the product of all of them. Its gradient is the posterior.
`first` flags the rows that start a sequence, of which row 0 is one.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from strode.data import Flags, Floats, Grid, Ints, Singles
from strode.inference.spans import BETWEEN_SEQUENCES
from strode.priors.law import Chain
from strode.support.numerics import log_chances

BLOCK_ROWS = 8192
DEEPEST_EVIDENCE = -200.0
VAGUE_NATS = 1.5
FEW_STATES = 2
"""With so few, a product is many times quicker as a loop over rows, if those lie together in memory."""


class GapPosterior:
    """`pmfs` (row, bin) is the posterior of the gap before each row, given the content and the law alone.

    `rows` are their numbers in the recording, if some are left out between them. `is_joint` says that the evidence
    knows of losses that are sure but could be in any of several gaps, as a tone's does.
    """

    def __init__(
        self,
        evidence: Singles,
        sequence: Ints,
        chain: Chain,
        grid: Grid,
        information: float,
        rows: Ints | None = None,
        is_joint: bool = False,
    ) -> None:
        self.places: Ints = (np.arange(len(sequence)) if rows is None else rows) + sequence * BETWEEN_SEQUENCES
        self.is_joint = is_joint
        self.evidence = evidence
        self.sequence = sequence
        self.grid = grid
        first = np.diff(sequence, prepend=-1) > 0
        self.vague: Flags = grid.contrast(evidence) < VAGUE_NATS
        # A grid of cells is too large to hold twice, and only whole ticks have a likeliest path.
        self.pmfs = posterior(evidence, first, chain, overwrite=bool(grid.bin_width))
        self.likeliest = partial(likeliest_bins, evidence, first, chain)
        self.too_long: Flags = self.pmfs[:, -1] > 0.5
        # Content that finds most gaps too long to measure is of another kind than the model knows.
        self.information = information if self.too_long.sum() < (~first).sum() / 2 else 0.0

    def widen(self, factor: float) -> None:
        """Multiply each uneven gap's variance by about `factor`. Softer evidence would only shrink the law."""
        if factor > 1 and not self.grid.lattice:
            self.pmfs **= 1 / factor
            self.pmfs /= self.pmfs.sum(1, keepdims=True).clip(min=1e-30)


def row_blocks(rows: int) -> list[slice]:
    return [slice(row, row + BLOCK_ROWS) for row in range(0, rows, BLOCK_ROWS)]


def likelihoods(evidence: Singles) -> Floats:
    """exp(evidence), with each row scaled to peak at 1."""
    return np.asarray(np.exp(np.maximum(evidence - evidence.max(1, keepdims=True), DEEPEST_EVIDENCE), dtype=np.float64))


def log_likelihood(likelihood: Floats, first: Flags, chain: Chain) -> tuple[float, Chain]:
    """log sum over all gaps of prior * likelihood, and its gradient in each of the chain's chances."""
    states = len(chain.initial)
    matrices = _row_matrices(likelihood, first, chain)
    if states == 1:
        total, by_matrix = float(np.log(matrices).sum()), 1 / matrices
    else:
        chances, total = _forwards(matrices, chain.initial)
        by_matrix = _backwards(matrices, chances, np.ones(states))
    by_initial = by_matrix[first].sum((0, 1))
    by_matrix[first] = 0
    by_joint = likelihood.T @ by_matrix.reshape(-1, states**2)
    return total, Chain(by_initial, by_joint.reshape(-1, states, states).swapaxes(0, 1))


def posterior(evidence: Singles, first: Flags, chain: Chain, overwrite: bool = False) -> Singles:
    """P(the gap before row i is in bin k | all evidence). All zero on a sequence's first row."""
    blocks = row_blocks(len(first))
    starts = [chain.initial]
    for rows in blocks[:-1]:
        matrices = _row_matrices(likelihoods(evidence[rows]), first[rows], chain)
        starts.append(_forwards(matrices, starts[-1])[0][-1].copy())
    result = evidence if overwrite else np.empty_like(evidence)
    onward = np.ones(len(chain.initial))
    for rows, start in zip(blocks[::-1], starts[::-1], strict=True):
        likelihood = likelihoods(evidence[rows])
        matrices = _row_matrices(likelihood, first[rows], chain)
        gradient = _backwards(matrices, _forwards(matrices, start)[0], onward)
        result[rows] = likelihood * (gradient.reshape(len(gradient), -1) @ _by_bin(chain).T)
    result[first] = 0
    return result


def likeliest_bins(evidence: Singles, first: Flags, chain: Chain) -> Ints:
    """The bins on the jointly likeliest path of states and gaps, by Viterbi's algorithm."""
    states = len(chain.initial)
    log_joint = log_chances(chain.joint).swapaxes(1, 2)
    bins = np.empty((len(first), states, states), np.int64)
    scores = np.empty(bins.shape)
    for rows in row_blocks(len(first)):
        joint = evidence[rows, None, None] + log_joint
        bins[rows] = joint.argmax(-1)
        scores[rows] = np.take_along_axis(joint, bins[rows, ..., None], -1)[..., 0]
    bins[first] = 0
    if states == 1:
        return bins.ravel()
    scores[first] = log_chances(chain.initial)
    path = likeliest_states(scores)
    return np.asarray(bins[np.arange(len(scores)), path[:-1], path[1:]])


def likeliest_states(scores: Floats) -> Ints:
    """(row + 1,): the path of states with the greatest sum of `scores` (row, state before, state after)."""
    free = np.zeros(scores.shape[1])
    return np.asarray((_scan(scores, free, _max_sum) + _scan(scores[::-1].mT, free, _max_sum)[::-1]).argmax(1))


def _row_matrices(likelihood: Floats, first: Flags, chain: Chain) -> Floats:
    states = len(chain.initial)
    flat = (_by_bin(chain).T @ likelihood.T).T if states <= FEW_STATES else likelihood @ _by_bin(chain)
    matrices = flat.reshape(-1, states, states)
    matrices[first] = chain.initial
    return matrices


def _by_bin(chain: Chain) -> Floats:
    """(bin, state before * state after)"""
    return chain.joint.swapaxes(0, 1).reshape(chain.joint.shape[1], -1)


def _scan(matrices: Floats, start: Floats, product: Callable[[Floats, Floats], Floats]) -> Floats:
    """(row + 1, state): `start` times each leading run of the matrices, up to a factor.

    Neighbouring matrices are multiplied in pairs, which needs no loop over rows, and no compiler.
    """
    vectors = np.empty_like(matrices[:, 0], shape=(len(matrices) + 1, len(start)))
    vectors[::2] = _scan(product(matrices[:-1:2], matrices[1::2]), start, product) if len(matrices) > 1 else start
    vectors[1::2] = product(vectors[:-1:2, None], matrices[::2])[:, 0]
    return vectors


def _sum_product(first: Floats, second: Floats) -> Floats:
    product: Floats = np.einsum("rab,rbc->rac", first, second) if first.shape[-1] <= FEW_STATES else first @ second
    product /= np.einsum("rab->r", product)[:, None, None]
    return product


def _max_sum(first: Floats, second: Floats) -> Floats:
    return np.asarray((first[..., None] + second[:, None]).max(2))


def _forwards(matrices: Floats, start: Floats) -> tuple[Floats, float]:
    """The chances of the states before each row and after the last, and the log-likelihood."""
    chances = _scan(matrices, start, _sum_product)
    return chances, float(np.log(np.einsum("ra,rab->r", chances[:-1], matrices)).sum())


def _backwards(matrices: Floats, chances: Floats, onward: Floats) -> Floats:
    """The log-likelihood's gradient in the matrices. `onward`, from later rows, is passed on in place."""
    later = _scan(matrices[::-1].mT.copy(order="K"), onward, _sum_product)[::-1]
    gradient, onward[:] = chances[:-1, :, None] * later[1:, None], later[0]
    return np.asarray(gradient / np.einsum("rab,rab->r", gradient, matrices)[:, None, None])
