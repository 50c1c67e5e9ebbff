"""Operations along the last axis of an array, which here is always the rows."""

import numpy as np

from strode.support.numerics import Reals

END_ROWS = 8


def padded(values: Reals, before: int, after: int) -> Reals:
    """With zeros at both ends. `np.pad` costs more than the work on the small arrays here."""
    rows = values.shape[-1]
    result = np.zeros((*values.shape[:-1], before + rows + after), values.dtype)
    result[..., before : before + rows] = values
    return result


def running_mean(values: Reals, first: int, last: int) -> Reals:
    """The mean from `first` to `last` rows ahead. The mean of each end is continued past it."""
    reach, rows = max(-first, last, 0) + 1, values.shape[-1]
    sums = np.empty((*values.shape[:-1], rows + 2 * reach))
    sums[..., :reach] = values[..., :END_ROWS].mean(-1, keepdims=True)
    sums[..., reach:-reach] = values
    sums[..., -reach:] = values[..., -END_ROWS:].mean(-1, keepdims=True)
    sums = sums.cumsum(-1)
    total: Reals = sums[..., reach + last :][..., :rows] - sums[..., reach + first - 1 :][..., :rows]
    return total.astype(values.dtype, copy=False) / (last - first + 1)


def compress(values: Reals) -> Reals:
    """Like the inverse hyperbolic sine, but quicker."""
    sizes = np.abs(values)
    sizes += 1
    return np.copysign(np.log(sizes, out=sizes), values, out=sizes)
