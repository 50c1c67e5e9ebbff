"""Whether stamps that fit no lattice of ticks belong to irregular rows, or to a clock whose rate changed."""

import numpy as np

from strode.clock.stamps import SHARED_STAMPS, periodic_size
from strode.clock.ticks import MOST_MISFIT
from strode.data import Floats, Ints

LAGS = (2, 4, 16, 64, 256)
LEAST_VARIANCE_RATIO = 0.55
"""The variance of a sum of rises, over the sum of their variances. It is 1 for gaps at random. Delays cancel."""
FEWEST_SUMS = 30
MOST_FALLING = 0.01
WANDER_ROWS, MOST_WANDER = 8, 0.13
"""Over so many rows, a clock's phase bends by less than so many ticks. Gaps that vary by 5% at random reach that."""
MOST_WANDER_ROWS = 20_000
LEAST_EVENT_SECONDS = 0.2
"""Quicker rows that state their gaps come from a loop that times itself."""
RATE_GROUPS, FEWEST_IN_GROUP = 24, 12
LEAST_RATE_CHANGE, RATE_SPREADS = 0.01, 10.0


def is_irregular(rises: Floats) -> bool:
    """Whether the `rises` from row to row add up as the gaps themselves would, and not as noise on a steady clock."""
    if np.mean(rises < 0) > MOST_FALLING or np.mean(rises == 0) > SHARED_STAMPS:
        return False
    # A delay that a packet shares makes an odd rise at each packet's edge, and cancels only over many packets.
    is_odd = np.abs(rises - np.median(rises)) > MOST_MISFIT * np.median(rises)
    if FEWEST_SUMS / 3 < is_odd.sum() < len(rises) / 3 and periodic_size(is_odd, np.zeros(len(rises), np.int64)) > 1:
        return False
    rises = _without_outages(rises)
    elapsed = np.append(0, np.cumsum(rises))
    return all(
        np.var(elapsed[lag:] - elapsed[:-lag]) >= (LEAST_VARIANCE_RATIO if lag > 2 else 0.7) * lag * rises.var()
        for lag in LAGS
        if len(rises) >= FEWEST_SUMS * lag
    )


def wanders(misfits: Floats) -> bool:
    """Whether the ticks by which rises miss the period add up, as a heartbeat's do. A clock's jitter cancels.

    Second differences leave out a rate that wobbles slowly.
    """
    if len(misfits) < FEWEST_SUMS + 2 * WANDER_ROWS:
        return False
    phase = np.cumsum(misfits)

    def bend(rows: int) -> float:
        return float(np.median(np.abs(phase[2 * rows :] - 2 * phase[rows:-rows] + phase[: -2 * rows])))

    # A delay that a whole packet shares also grows at first, but only up to the packet's length.
    goes_on = len(phase) < 50 * WANDER_ROWS or bend(8 * WANDER_ROWS) > 1.25 * bend(2 * WANDER_ROWS)
    return bend(WANDER_ROWS) > max(MOST_WANDER, 1.7 * bend(1)) and bend(1) > MOST_WANDER / 20 and goes_on


def records_gaps(values: Floats, seconds: Floats) -> bool:
    """Whether a channel of `values` holds the gap before or after its row, as in a list of heartbeats."""
    rises = np.diff(seconds[:MOST_WANDER_ROWS])
    if len(rises) < FEWEST_SUMS or not (usual := np.median(rises)) > LEAST_EVENT_SECONDS or not (rises > 0).all():
        return False
    with np.errstate(all="ignore"):
        ratios = np.c_[values[: len(rises)], values[1 : len(rises) + 1]] / rises[:, None]
        misfit = np.median(np.abs(ratios / np.median(ratios, axis=0) - 1), axis=0)
    return bool((4 * misfit < np.median(np.abs(rises / usual - 1))).any() and is_irregular(rises))


def rate_changes(periods: Floats) -> tuple[Ints, Ints]:
    """Among the `periods` that each gap shows, the first and last of each stretch in which their mean shifts."""
    size = max(FEWEST_IN_GROUP, len(periods) // RATE_GROUPS)
    if (groups := len(periods) // size) < RATE_GROUPS // 3:
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    grouped = _without_outages(periods[: groups * size]).reshape(groups, size)
    means = grouped.mean(1)
    moves = np.abs(means[2:] - means[:-2])
    # A stamp that is off, at the edge of a group, moves its mean by this much.
    edge = np.median(np.ptp(grouped[:, :FEWEST_IN_GROUP], axis=1)) / size
    shifts = np.flatnonzero(
        moves > max(LEAST_RATE_CHANGE * np.median(means), RATE_SPREADS * np.median(moves), 2 * edge)
    )
    return shifts * size, (shifts + 3) * size - 1


def _without_outages(rises: Floats) -> Floats:
    sample = rises[:: 1 + len(rises) // 4093]
    return np.asarray(rises.clip(0, 4 * np.quantile(sample[sample > 0], 0.9)) if (sample > 0).any() else rises)
