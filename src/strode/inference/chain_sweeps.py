"""Passes over a hidden Markov chain, given each row's matrix (row, state before, state after).

They are scans, which multiply neighbouring matrices in pairs. So they need no loop over rows, and no compiler.
"""

from collections.abc import Callable

import numpy as np

from strode.data import Floats, Ints

FEW_STATES = 2
"""With so few, a product is many times quicker as a loop over rows, if those lie together in memory."""


def _scan(matrices: Floats, start: Floats, product: Callable[[Floats, Floats], Floats]) -> Floats:
    """(row + 1, state): `start` times each leading run of the matrices, up to a factor."""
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


def forwards(matrices: Floats, start: Floats) -> tuple[Floats, float]:
    """The chances of the states before each row and after the last, and the log-likelihood."""
    chances = _scan(matrices, start, _sum_product)
    return chances, float(np.log(np.einsum("ra,rab->r", chances[:-1], matrices)).sum())


def backwards(matrices: Floats, chances: Floats, onward: Floats) -> Floats:
    """The log-likelihood's gradient in the matrices. `onward`, from later rows, is passed on in place."""
    later = _scan(matrices[::-1].mT.copy(order="K"), onward, _sum_product)[::-1]
    gradient, onward[:] = chances[:-1, :, None] * later[1:, None], later[0]
    return np.asarray(gradient / np.einsum("rab,rab->r", gradient, matrices)[:, None, None])


def likeliest_states(scores: Floats) -> Ints:
    """`scores` is (row, state before, state after). The path begins with the state before the first row."""
    free = np.zeros(scores.shape[1])
    return np.asarray((_scan(scores, free, _max_sum) + _scan(scores[::-1].mT, free, _max_sum)[::-1]).argmax(1))
