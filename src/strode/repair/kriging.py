"""The best linear prediction from the rows nearby, with its variance."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import solve_triangular

from strode.data import Floats
from strode.repair.covariance import Covariance, gram
from strode.repair.series import Places, Series

CORE_ROWS = 48
MARGIN_ROWS = 32
UNOBSERVED_NOISE = 1e8
LOCAL_ROWS = 4.0
MOST_AT_ONCE = 4096


def krige(series: Series, covariances: Sequence[Covariance], places: Places) -> tuple[Floats, Floats]:
    """Means and variances, (place, channel). Places between the same few rows share one solve."""
    signal = series.signal
    means, variances = np.zeros((2, len(places.row), len(covariances)))
    # Counted from the end, so that a forecast always has a full window.
    block_end = places.row + signal.after[places.row] % CORE_ROWS
    cuts = (np.diff(block_end) != 0) | (np.arange(1, len(block_end)) % MOST_AT_ONCE == 0)
    for chosen in np.split(np.arange(len(block_end)), np.flatnonzero(cuts) + 1) if len(block_end) else ():
        end = block_end[chosen[0]]
        last = end + min(signal.after[end], MARGIN_ROWS)
        rows = np.arange(last - min(signal.before[last], CORE_ROWS + 2 * MARGIN_ROWS), last + 1)
        clock, observed = series.clock[rows] - series.clock[end], signal.observed[rows].T
        asked = series.clock[places.row[chosen]] - series.clock[end] + places.ahead[chosen]
        among, towards = np.abs(clock[:, None] - clock), np.abs(clock[:, None] - asked)
        pairs = {covariance: (gram(covariance, among), covariance(towards) + 1) for covariance in set(covariances)}
        matrices, links = (np.stack([pairs[covariance][part] for covariance in covariances]) for part in (0, 1))
        priors = matrices[:, :1, 0].copy()
        matrices += UNOBSERVED_NOISE * ~observed[:, None] * np.eye(len(rows))

        # Solved, not inverted: a smooth signal's matrix is too near singular for the variance to survive that.
        root = np.linalg.cholesky(matrices)
        sides = [signal.values[rows].T[..., None], np.broadcast_to(np.eye(len(rows)), matrices.shape), links]
        systems = zip(root, np.concatenate(sides, -1), strict=True)
        solved = np.stack([solve_triangular(*system, lower=True, check_finite=False) for system in systems])
        values, unit, links = np.split(solved, [1, 1 + len(rows)], axis=-1)
        means[chosen] = (values * links).sum(1).T
        left = (priors - (links**2).sum(1)).clip(min=1e-14)

        # Scale by how well the rows nearby predict each other. Far from any row, only the channel's spread is left.
        surprise = (values * unit).sum(1) ** 2 / (unit**2).sum(1)
        nearness = 1 / (1 + ((rows[:, None] - places.row[chosen] - 0.5) / LOCAL_ROWS) ** 4)
        local = (surprise * observed) @ nearness / (observed @ nearness + 1e-300)
        far = left.clip(max=1)
        variances[chosen] = np.minimum(left * (local * (1 - far) + far), 2).T
    return means, variances
