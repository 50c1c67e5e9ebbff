"""Trusted times on a few rows. A duration is a pair of them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from strode.clock.hints.base import Hint, Hints
from strode.clock.hints.registry import Trait
from strode.clock.hints.times import parse_times
from strode.clock.hints.total import warn_if_incredible
from strode.clock.posterior import ClockScale
from strode.data import Floats, Ints, Readings, known_pairs
from strode.errors import StrodeError
from strode.inference.intervals import speed_variance
from strode.inference.position_model import MOST_RATE_ERROR, PositionModel, TimeScale, choose_period
from strode.inference.positions import PositionLikelihood, PositionTransitions
from strode.io.columns import Columns
from strode.support.checks import check_positive

SHARPNESS = 0.2
"""In cells. The tails are heavy, so that a clock's wander between anchors is not taken for a loss."""
WANDER = 0.002
"""The share by which a steady clock may drift between two anchors."""
DURATION_TOLERANCE = 1e-3
PRIOR_STRETCHES = 0.3


class Anchors(Hint):
    def parse(self, cells: pd.Series, table: Columns, hints: Hints, notes: list[str]) -> Readings:
        anchors = parse_times(cells, "anchors", table, hints, notes)
        earlier, later = known_pairs(anchors.seconds, table.sequence)
        if len(falls := np.flatnonzero(anchors.seconds[later] <= anchors.seconds[earlier])):
            before, after = table.input_rows[[earlier[falls[0]], later[falls[0]]]] + 1
            raise StrodeError(
                f"--anchors contradict the order of the rows: the time in row {after} is not later than that in "
                f"row {before}" + "; if the times cannot be trusted, use --stamps" * (hints["stamps"] is None)
            )
        return anchors

    def weigh(self, model: PositionModel, hints: Hints) -> PositionModel:
        return _anchored(model, hints)


class Duration(Hint):
    def check(self, value: float) -> None:
        check_positive(value, "--duration")

    def weigh(self, model: PositionModel, hints: Hints) -> PositionModel:
        """Any anchors have already taken it in among their own."""
        return model if hints["anchors"] else _anchored(model, hints)


@dataclass(frozen=True, kw_only=True)
class AnchoredScale(TimeScale):
    known: Floats
    """The time of each row, or NaN."""
    sequence: Ints
    stamps: TimeScale | None
    starts_at_stamps: bool
    """A duration has no origin of its own, so the stamps give the first row's time."""

    def seconds(self, cells: Floats) -> Floats:
        """The line is bent slightly, so that it meets every anchor."""
        origin = self.stamps.seconds(cells)[0] if self.stamps and self.starts_at_stamps else 0.0
        # The stamps know how the period changed, so it is their time that is bent.
        cells = self.stamps.seconds(cells) / self.stamps.period if isinstance(self.stamps, ClockScale) else cells
        table = pd.DataFrame({"seconds": self.known, "cells": np.where(self.exact, cells, np.nan)}).groupby(
            self.sequence
        )
        (start, start_cells), (end, end_cells) = table.ffill().to_numpy().T, table.bfill().to_numpy().T
        between = end_cells > start_cells
        period = np.where(between, (end - start) / np.where(between, end_cells - start_cells, 1), self.period)
        seconds = np.where(np.isnan(start), end + period * (cells - end_cells), start + period * (cells - start_cells))
        return np.asarray(origin + np.where(np.isnan(seconds), period * cells, seconds))


def _anchored(model: PositionModel, hints: Hints) -> PositionModel:
    transitions, elapsed, stamped = model.transitions, model.elapsed, model.scale
    seconds, nominal = _with_duration(hints, elapsed.cells), stamped.period if stamped else model.nominal
    earlier, later = known_pairs(seconds, transitions.sequence)
    if not len(later):
        if nominal is None and hints["rate"] is None:
            raise StrodeError("--anchors: one time in a sequence gives no scale; add another, or --rate or --duration")
        period = nominal or 1 / (hints["rate"] or 1.0) / elapsed.unit(transitions)
    else:
        spans, counts = seconds[later] - seconds[earlier], elapsed.cells[later] - elapsed.cells[earlier]
        long = np.cumsum(transitions.long)
        # The content undercounts across an outage, unless another hint has measured it.
        counted = (long[later] - long[earlier] < 0.5) | (hints["stamps"] is not None) | bool(hints.that(Trait.COUNTS))
        doubt = (elapsed.doubt + 0.2) / counts[counted].sum() if counted.any() else np.inf
        counted |= not counted.any()
        period = choose_period(float(spans[counted].sum() / counts[counted].sum()), doubt, nominal)

    known = np.isfinite(seconds)
    firsts = pd.DataFrame({"seconds": seconds, "cells": np.where(known, elapsed.cells.round(), np.nan)})
    first_seconds, first_cells = firsts.groupby(transitions.sequence).transform("first").to_numpy().T
    centre = first_cells + (seconds - first_seconds) / period
    leeway = np.zeros(len(centre))
    leeway[later] = 1 + transitions.grid.shortest * WANDER * (centre[later] - centre[earlier])

    def log_likelihood(rows: Ints, cells: Floats) -> Floats:
        return np.asarray(-1.5 * np.log1p(((cells - centre[rows]) / SHARPNESS) ** 2))

    scale = AnchoredScale(
        period,
        jumps=stamped.jumps if stamped else 0.0,
        inflation=1.0 if stamped else _inflation(seconds, period, transitions),
        exact=known,
        known=seconds,
        sequence=transitions.sequence,
        stamps=stamped,
        starts_at_stamps=not hints["anchors"],
    )
    model = model.adding(scale=scale, pinned=known)
    # Anchors always win, so refuse where they could win only by bending the clock.
    if stamped and stamped.slack is not None:
        _check(hints, scale, stamped.seconds(elapsed.cells), 2 * period + stamped.period * stamped.slack)
        return model
    surplus = np.diff(centre[known] - elapsed.cells[known])[np.diff(transitions.sequence[known]) == 0].max(initial=0)
    notes = warn_if_incredible(model, float(surplus), hints.flags("anchors", "duration"))
    model = model.adding(PositionLikelihood(centre, centre - leeway, centre + leeway, log_likelihood), notes=notes)
    if transitions.grid.lattice:
        _check(hints, scale, period * transitions.cells(model.posterior.positions.mean), 2 * period)
    return model


def _check(hints: Hints, scale: AnchoredScale, unbent: Floats, slack: float) -> None:
    earlier, later = known_pairs(scale.known, scale.sequence)
    spans, implied = (times[later] - times[earlier] for times in (scale.known, unbent))
    if len(wrong := np.flatnonzero(np.abs(implied - spans) > MOST_RATE_ERROR * spans + slack)):
        flags = hints.flags("anchors", "duration", "stamps", "counter", "missing", "rate")
        raise StrodeError(
            f"{flags} contradict each other{'' if ' and ' in flags else ' on a steady clock'}: "
            f"a stretch of {later[wrong[0]] - earlier[wrong[0]] + 1:,} rows is said to last {spans[wrong[0]]:g} s, "
            f"and the rest makes it {implied[wrong[0]]:g} s"
        )


def _with_duration(hints: Hints, cells: Floats) -> Floats:
    seconds = np.full(len(cells), np.nan) if hints["anchors"] is None else hints["anchors"].seconds.copy()
    if (duration := hints["duration"]) is None:
        return seconds
    known = np.flatnonzero(np.isfinite(seconds))
    if not len(known):
        seconds[[0, -1]] = 0, duration
        return seconds
    span = seconds[known[-1]] - seconds[known[0]]
    head, tail = cells[known[0]] - cells[0], cells[-1] - cells[known[-1]]
    if known[0] == 0 and known[-1] == len(cells) - 1 and abs(span / duration - 1) <= DURATION_TOLERANCE:
        return seconds
    if span >= duration or head + tail == 0:
        raise StrodeError(
            f"--duration and --anchors contradict each other: the anchors span {span:g} s, "
            f"and the duration is {duration:g} s"
        )
    seconds[0] = seconds[known[0]] - (duration - span) * head / (head + tail)
    seconds[-1] = seconds[0] + duration if tail else seconds[-1]
    return seconds


def _inflation(seconds: Floats, period: float, transitions: PositionTransitions) -> float:
    """Errors in neighbouring gaps are related. How far the content's sums miss the anchors shows by how much."""
    earlier, later = known_pairs(seconds, transitions.sequence)
    if not transitions.grid.bin_width or not len(later):
        return 1.0
    mean, variance = transitions.moments
    counts, own = (np.cumsum(part)[later] - np.cumsum(part)[earlier] for part in (mean, variance + 1 / 12))
    misses = (seconds[later] - seconds[earlier]) / period - counts
    assumed = (
        1 + speed_variance(later - earlier, mean[~transitions.first], variance[~transitions.first]).sum() / own.sum()
    )
    return float(np.sqrt((np.sum(misses**2 / own) + PRIOR_STRETCHES * assumed) / (len(own) - 1 + PRIOR_STRETCHES)))
