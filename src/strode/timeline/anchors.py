"""Trusted times on a few rows. A duration is a pair of them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from strode.errors import StrodeError
from strode.hints import Hints, known_pairs
from strode.recording import Floats, Ints
from strode.timeline.intervals import speed_variance
from strode.timeline.ladder import Ladder, Mark
from strode.timeline.tally import Tally, choose_period

SHARPNESS = 0.2
"""In cells. The tails are heavy, so that a clock's wander between anchors is not taken for a loss."""
WANDER = 0.002
DURATION_TOLERANCE = 1e-3
PRIOR_STRETCHES = 0.3


class Anchored(NamedTuple):
    marks: list[Mark]
    seconds: Floats
    period: float


def apply_anchors(hints: Hints, ladder: Ladder, tally: Tally, nominal: float | None) -> Anchored:
    seconds = _with_duration(hints, tally.cells)
    earlier, later = known_pairs(seconds, ladder.sequence)
    if not len(later):
        if nominal is None and hints.rate is None:
            raise StrodeError("--anchors: one time in a sequence gives no scale; add another, or --rate or --duration")
        period = nominal or 1 / (hints.rate or 1.0) / tally.cells_per_gap(ladder)
    else:
        spans, counts = seconds[later] - seconds[earlier], tally.cells[later] - tally.cells[earlier]
        long = np.cumsum(ladder.long)
        # The content undercounts across an outage, unless another hint has measured it.
        counted = (long[later] - long[earlier] < 0.5) | (hints.stamps is not None) | hints.counts_samples
        doubt = (tally.doubt + 0.2) / counts[counted].sum() if counted.any() else np.inf
        counted |= not counted.any()
        period = choose_period(float(spans[counted].sum() / counts[counted].sum()), doubt, nominal)

    known = np.isfinite(seconds)
    firsts = pd.DataFrame({"seconds": seconds, "cells": np.where(known, tally.cells.round(), np.nan)})
    first_seconds, first_cells = firsts.groupby(ladder.sequence).transform("first").to_numpy().T
    centre = first_cells + (seconds - first_seconds) / period
    leeway = np.zeros(len(centre))
    leeway[later] = 1 + ladder.lattice * WANDER * (centre[later] - centre[earlier])

    def log_likelihood(rows: Ints, cells: Floats) -> Floats:
        return np.asarray(-1.5 * np.log1p(((cells - centre[rows]) / SHARPNESS) ** 2))

    return Anchored([Mark(centre, centre - leeway, centre + leeway, log_likelihood)], seconds, period)


def _with_duration(hints: Hints, cells: Floats) -> Floats:
    seconds = np.full(len(cells), np.nan) if hints.anchors is None else hints.anchors.seconds.copy()
    if hints.duration is None:
        return seconds
    known = np.flatnonzero(np.isfinite(seconds))
    if not len(known):
        seconds[[0, -1]] = 0, hints.duration
        return seconds
    span = seconds[known[-1]] - seconds[known[0]]
    head, tail = cells[known[0]] - cells[0], cells[-1] - cells[known[-1]]
    if known[0] == 0 and known[-1] == len(cells) - 1 and abs(span / hints.duration - 1) <= DURATION_TOLERANCE:
        return seconds
    if span >= hints.duration or head + tail == 0:
        raise StrodeError(
            f"--duration and --anchors contradict each other: the anchors span {span:g} s, "
            f"and the duration is {hints.duration:g} s"
        )
    seconds[0] = seconds[known[0]] - (hints.duration - span) * head / (head + tail)
    seconds[-1] = seconds[0] + hints.duration if tail else seconds[-1]
    return seconds


def through_anchors(cells: Floats, anchored: Anchored, sequence: Ints) -> Floats:
    """Seconds for each position, bent slightly so that they meet every anchor."""
    known = np.isfinite(anchored.seconds)
    at_anchors = pd.DataFrame({"seconds": anchored.seconds, "cells": np.where(known, cells, np.nan)}).groupby(sequence)
    (start, start_cells), (end, end_cells) = at_anchors.ffill().to_numpy().T, at_anchors.bfill().to_numpy().T
    between = end_cells > start_cells
    period = np.where(between, (end - start) / np.where(between, end_cells - start_cells, 1), anchored.period)
    seconds = np.where(np.isnan(start), end + period * (cells - end_cells), start + period * (cells - start_cells))
    return np.where(np.isnan(seconds), period * cells, seconds)


def interval_scale(anchored: Anchored, ladder: Ladder) -> float:
    """Errors in neighbouring gaps are related. How far the content's sums miss the anchors shows by how much."""
    earlier, later = known_pairs(anchored.seconds, ladder.sequence)
    if ladder.lattice or not len(later):
        return 1.0
    mean, variance = ladder.moments
    counts, own = (np.cumsum(part)[later] - np.cumsum(part)[earlier] for part in (mean, variance + 1 / 12))
    misses = (anchored.seconds[later] - anchored.seconds[earlier]) / anchored.period - counts
    assumed = 1 + speed_variance(later - earlier, mean[~ladder.first], variance[~ladder.first]).sum() / own.sum()
    return float(np.sqrt((np.sum(misses**2 / own) + PRIOR_STRETCHES * assumed) / (len(own) - 1 + PRIOR_STRETCHES)))
