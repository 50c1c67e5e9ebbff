"""From each gap's chance of a loss to the losses themselves, each with the span of rows in which it lies."""

from typing import NamedTuple

import numpy as np

from strode.data import Flags, Floats, Ints

REACH = 32
"""Where only the content speaks, a loss counts if it is sure within so many rows of one place."""
MOST_BY_CHANCE = 0.1
"""The losses that a span would hold at the recording's own rate. So spans are short where losses are frequent."""
RAISED = 2.0
"""A gap is part of a suspect if its chance is so many times the mean."""
LEAST_CHANCE = 1e-3
COVERED = 0.98
"""The share of a loss's chance that its span holds."""
SURE = 0.85
"""Less sure claims of the content alone are more often a signal's own odd moments than they say."""
COMMON = 1e-3
"""For each row. Sure losses so frequent outnumber the odd moments some ten times."""
BETWEEN_SEQUENCES = 2**32
"""A row's place is its number in the recording, plus this for each earlier sequence. No span reaches so far."""


class Spans(NamedTuple):
    """A loss before each `row`, or before another from `low` to `high`."""

    row: Ints
    low: Ints
    high: Ints
    probability: Floats

    def members(self) -> tuple[Ints, Ints]:
        """Every row in a span, and the span that it is in."""
        lengths = self.high - self.low + 1
        span = np.repeat(np.arange(len(lengths)), lengths)
        return np.arange(len(span)) + (self.low - (np.cumsum(lengths) - lengths))[span], span


def reach_of(p_lost: Floats, places: Ints) -> int:
    rate = p_lost.sum() / _rows_in(places)
    return int(np.clip(MOST_BY_CHANCE / 2 / (rate + 1e-12), 1, REACH))


def suspected_rows(p_lost: Floats, places: Ints) -> Ints:
    """A row for each loss that the chances add up to, in each cluster of gaps whose chance is raised."""
    reach = reach_of(p_lost, places)
    rows = np.flatnonzero(p_lost > np.clip(RAISED * p_lost.mean(), LEAST_CHANCE, 0.25))
    if not len(rows):
        return rows
    starts = np.flatnonzero(np.append(True, np.diff(places[rows]) > reach))
    running, totals = np.cumsum(p_lost[rows]), np.add.reduceat(p_lost[rows], starts)
    counts = np.rint(totals).astype(np.int64)
    cluster = np.repeat(np.arange(len(starts)), counts)
    share = (np.arange(len(cluster)) - (np.cumsum(counts) - counts)[cluster] + 0.5) / counts[cluster]
    medians = rows[np.searchsorted(running, (np.cumsum(totals) - totals)[cluster] + share * totals[cluster])]
    return np.unique(medians)


def spans_around(rows: Ints, p_lost: Floats, places: Ints, reach: int, is_joint: bool) -> Spans:
    """Each gap within `reach` belongs to the nearest of `rows`, whose span runs over the likeliest of them.

    `is_joint` says that the chances come from a posterior in which one loss explains away its neighbours.
    Otherwise the gaps are independent.
    """
    if not len(rows):
        return Spans(rows, rows, rows, np.zeros(0))
    owner = np.searchsorted((places[rows[:-1]] + places[rows[1:]]) / 2, places)
    near = np.flatnonzero(np.abs(places - places[rows[owner]]) <= reach)
    chances = np.where(near == rows[owner[near]], 2.0, p_lost[near])
    ranked = near[np.lexsort((-chances, owner[near]))]
    totals = np.bincount(owner[ranked], p_lost[ranked])
    ahead = np.cumsum(p_lost[ranked]) - p_lost[ranked] - (np.cumsum(totals) - totals)[owner[ranked]]
    is_needed = (ahead < COVERED * totals.clip(max=1)[owner[ranked]]) & (p_lost[ranked] > LEAST_CHANCE / REACH)
    needed = np.sort(np.r_[ranked[is_needed], rows])
    starts = np.searchsorted(owner[needed], np.arange(len(rows)))
    spans = Spans(rows, needed[starts], np.maximum.reduceat(needed, starts), np.zeros(len(rows)))
    members, span = spans.members()
    if is_joint:
        return spans._replace(probability=np.bincount(span, p_lost[members]).clip(max=1))
    return spans._replace(probability=-np.expm1(np.bincount(span, np.log((1 - p_lost[members]).clip(min=1e-300)))))


def worth_reporting(probability: Floats, places: Ints) -> Flags:
    """Those that are sure. Where those are common, so are all that are more likely than not."""
    is_sure = probability >= SURE
    return np.asarray(probability > 0.5) if is_sure.sum() >= COMMON * _rows_in(places) else is_sure


def _rows_in(places: Ints) -> int:
    apart = np.diff(places)
    return max(int(apart[apart < BETWEEN_SEQUENCES].sum()), 1)
