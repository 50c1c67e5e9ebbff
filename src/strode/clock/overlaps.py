"""Rows that were stored twice, as when two downloads overlap. They repeat earlier stamps, with the same readings."""

import numpy as np

from strode.clock.stamps import NEARLY_ALL
from strode.data import Flags, Floats
from strode.data.events import run_edges

MOST_DECIMALS = 7
SINGLE_PRECISION = 2e-7


def stored_twice(seconds: Floats, values: Floats, counter: Floats | None, is_first: bool) -> Flags:
    """Flags on the copies. Unless the block `is_first`, a run's twins may begin before it."""
    copies = np.zeros(len(seconds), bool)
    behind = np.append(False, seconds[1:] <= np.fmax.accumulate(seconds)[:-1])
    # With no signal, a count that comes again with its stamp shows the copy.
    values = counter[:, None] if counter is not None and not values.size else values
    if not behind.any() or not values.size:
        return copies
    fresh = np.flatnonzero(~behind & np.isfinite(seconds))
    twin = fresh[np.searchsorted(seconds[fresh], seconds).clip(max=len(fresh) - 1)]
    has_twin = behind & (seconds[twin] == seconds)

    # Coarse stamps are shared by real rows, whose readings may be equal by chance. Most then differ.
    tied = np.flatnonzero(has_twin & (seconds == np.roll(seconds, 1)))
    is_equal = np.all((values[tied] == values[tied - 1]) | (np.isnan(values[tied]) & np.isnan(values[tied - 1])), 1)
    is_equal &= True if counter is None else counter[tied] == counter[tied - 1]
    if is_equal.sum() < NEARLY_ALL * len(tied) or 4 * len(tied) > len(seconds):
        return copies
    copies[tied[is_equal]] = True

    for start, stop in run_edges(behind & ~copies).tolist():
        rows = start + np.flatnonzero(has_twin[start:stop])
        is_run = len(rows) > max(1, (stop - start) // 2 * is_first)
        if is_run and _same_but_for_rounding(values[rows], values[twin[rows]]):
            copies[start:stop] = has_twin[start:stop] | ((seconds[start:stop] < seconds[fresh[0]]) & (not is_first))
    return copies


def _same_but_for_rounding(one: Floats, other: Floats) -> bool:
    digit = np.maximum(_last_digit(one), _last_digit(other))
    differ = np.abs(one - other) > 0.999 * digit + SINGLE_PRECISION * np.abs(one)
    return bool(np.mean(differ.any(1)) <= 1 - NEARLY_ALL)


def _last_digit(values: Floats) -> Floats:
    """For each channel, the place value of the last decimal that any of its cells has."""
    digit = np.zeros(values.shape[1])
    for decimals in range(MOST_DECIMALS, -1, -1):
        digit[~(np.abs(values - values.round(decimals)) > 1e-12 * np.abs(values)).any(0)] = 10.0**-decimals
    return digit
