"""Times from the content and every hint together."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from strode.errors import StrodeError
from strode.hints import Hints, known_pairs
from strode.recording import Flags, Floats, Ints
from strode.timeline.anchors import Anchored, apply_anchors, interval_scale, through_anchors
from strode.timeline.counter import apply_counts
from strode.timeline.intervals import Estimate, time_estimates
from strode.timeline.ladder import LEAST_CHANCE, Ladder
from strode.timeline.placing import Placement, place, rising
from strode.timeline.stamps import PRECISE_SPREAD, Stamped, apply_stamps
from strode.timeline.tally import MOST_RATE_ERROR, Tally

LEAST_GAP_CELLS = 0.05
MEAN_RATE_TOLERANCE = 1.5
"""A mean rate is a rough figure, so it must be off by this factor to contradict anything."""
Z_90 = 1.645
DOUBTFUL_TURN = 0.05
MOST_STRAY = 0.75


class Timeline(NamedTuple):
    """Per row of the timeline. Times count from the origin of the anchors or stamps, or from 0."""

    times: Estimate
    gaps: Estimate
    path: Floats
    ticks: Ints | None
    p_lost: Floats | None
    lost_est: Ints | None
    step: float
    """The length of a tick under drops, and otherwise the mean gap."""
    unmeasured: Flags
    jumps: Floats
    notes: list[str]


def hinted_timeline(content: Ladder, hints: Hints, unbroken: Flags) -> Timeline:
    """Counts come first, then stamps, then anchors: each learns its rate against the positions so far."""
    ladder, marks, notes = apply_counts(content, hints)
    nominal = 1 / hints.rate if hints.rate and ladder.lattice else None
    placed = place(ladder, marks)
    counted = hints.missing is not None or (bool(marks) and ladder.stride == 1)
    tally = Tally.of(placed) if counted else Tally.by_content(ladder)
    period, stamped, anchored = nominal or 1.0, None, None
    if hints.stamps is not None:
        stamped = apply_stamps(hints.stamps, ladder, marks, tally, nominal, unbroken)
        if hints.missing is not None and hints.counter is None:
            alone = apply_stamps(hints.stamps, ladder, [], Tally.by_content(ladder), nominal, unbroken)
            _check_total(hints.missing, alone, ladder)
        marks, period, notes = [*marks, *stamped.marks], stamped.period, [*notes, *stamped.notes]
        placed = place(ladder, marks)
        tally = Tally.of(placed)
    if hints.anchors is not None or hints.duration is not None:
        anchored = apply_anchors(hints, ladder, tally, period if stamped else nominal)
        placed, period = place(ladder, [*marks, *anchored.marks]), anchored.period
        _check_anchors(hints, anchored, placed, tally, stamped)

    cells = ladder.cells(placed.positions.mean)
    rise = LEAST_GAP_CELLS * np.arange(len(cells))
    cells = rising(cells - rise, ladder.sequence) + rise

    def in_seconds(positions: Floats) -> Floats:
        if anchored is None:
            return period * positions + (stamped.offset if stamped else 0)
        start = stamped.offset[0] + stamped.period * positions[0] if stamped and hints.anchors is None else 0.0
        return start + through_anchors(positions, anchored, ladder.sequence)

    time = in_seconds(cells)
    gap = np.where(ladder.first, np.nan, np.diff(time, prepend=0))
    steps = np.nansum(np.diff(cells)[~ladder.first[1:]]) if ladder.lattice else np.sum(~ladder.first)
    step = float(np.nansum(gap) / steps)
    notes += _check_rate(hints, step, ladder.lattice)
    times = _time_intervals(time, period, placed, stamped, anchored)
    jumps = stamped.jumps if stamped else np.zeros(len(time))
    unmeasured = _unmeasured(content, placed)
    mean = placed.positions.mean
    path = _likeliest_between(placed, mean - MOST_STRAY, mean + MOST_STRAY) if ladder.lattice else cells
    ticks = (path - path[ladder.first][ladder.sequence]).astype(np.int64) if ladder.lattice else None
    gaps = _gap_intervals(gap, cells, placed)
    return Timeline(times, gaps, in_seconds(path), ticks, *_losses(placed), step, unmeasured, jumps, notes)


def _check_total(missing: int, alone: Stamped, ladder: Ladder) -> None:
    """A wrong total can pass for sloppy stamps at another rate, but not if they are precise without it."""
    if alone.marks and alone.spread < PRECISE_SPREAD:
        positions = place(ladder, alone.marks).positions
        if not positions.low[-1] - positions.high[0] <= missing <= positions.high[-1] - positions.low[0]:
            lost = positions.mean[-1] - positions.mean[0]
            raise StrodeError(
                f"--missing and --stamps contradict each other: the stamps skip {lost:,.0f} samples, not {missing:,}"
            )


def _check_anchors(hints: Hints, anchored: Anchored, placed: Placement, tally: Tally, stamped: Stamped | None) -> None:
    """Anchors always win, so refuse where they could win only by bending the clock."""
    ladder = placed.ladder
    earlier, later = known_pairs(anchored.seconds, ladder.sequence)
    spans = anchored.seconds[later] - anchored.seconds[earlier]
    cells = ladder.cells(placed.positions.mean)
    period, slack = anchored.period, 2 * anchored.period
    if stamped and stamped.marks:
        heard = stamped.marks[0]
        cells, period = tally.cells, stamped.period
        slack += period * float(np.nanmedian(heard.high - heard.low))
    elif not ladder.lattice:
        return
    implied = period * (cells[later] - cells[earlier])
    wrong = np.flatnonzero(np.abs(implied - spans) > MOST_RATE_ERROR * spans + slack)
    if len(wrong):
        flags = hints.named("anchors", "duration", "stamps", "counter", "missing", "rate")
        raise StrodeError(
            f"{flags} contradict each other{'' if ' and ' in flags else ' on a steady clock'}: "
            f"a stretch of {later[wrong[0]] - earlier[wrong[0]] + 1:,} rows is said to last {spans[wrong[0]]:g} s, "
            f"and the rest makes it {implied[wrong[0]]:g} s"
        )


def _check_rate(hints: Hints, step: float, lattice: bool) -> list[str]:
    if not hints.reads_clock:
        return []
    if hints.rate is None:
        return [f"the {'real' if lattice else 'mean'} rate is {1 / step:.6g} Hz"]
    error = 1 / (step * hints.rate) - 1
    if abs(error) > MOST_RATE_ERROR if lattice else abs(np.log1p(error)) > np.log(MEAN_RATE_TOLERANCE):
        raise StrodeError(
            f"{hints.named('rate', 'duration', 'stamps', 'anchors', 'missing', 'counter')} contradict each other: "
            f"the rate is given as {hints.rate:g} Hz, and the rest makes it {1 / step:.6g} Hz"
        )
    off = f"the {'real' if lattice else 'mean'} rate is {1 / step:.6g} Hz, {error:+.3%} from the one given"
    return [off] if abs(error) > 5e-6 else []


def _time_intervals(
    time: Floats, period: float, placed: Placement, stamped: Stamped | None, anchored: Anchored | None
) -> Estimate:
    ladder, positions = placed.ladder, placed.positions
    scale = interval_scale(anchored, ladder) if anchored and not stamped else 1.0
    sides = np.stack([positions.mean - positions.low, positions.high - positions.mean]).clip(min=0)
    sides = scale * np.maximum(sides + (not ladder.lattice) / 2, Z_90 * placed.cut_spread)
    if ladder.stride == 1:
        sides = np.maximum(sides, _beyond_the_marks(placed))
    sides = np.hypot(period * ladder.stride * sides, stamped.doubt if stamped and not anchored else 0.0)
    if anchored:
        sides[:, np.isfinite(anchored.seconds)] = 0
    return Estimate(time, time - sides[0], time + sides[1])


def _beyond_the_marks(placed: Placement) -> Floats:
    """Before a sequence's first mark and after its last, time drifts as it does with no hint."""
    ladder, rows = placed.ladder, np.arange(len(placed.marked))
    mean, variance = ladder.moments
    sides = np.zeros((2, len(rows)))
    seen = ladder.running(placed.marked.astype(float))
    total = np.bincount(ladder.sequence, placed.marked)[ladder.sequence]
    for order, free, gap_row in ((rows, seen == total, rows), (rows[::-1], seen == 0, (rows[::-1] + 1) % len(rows))):
        counts = (free & ~placed.marked)[order]
        if counts.sum() > 1:
            gaps = np.where(counts, (mean + ladder.lattice)[gap_row], np.nan)
            p_lost = 1 - ladder.steps[gap_row, 0].astype(float) if ladder.lattice else None
            drift = time_estimates(gaps, np.where(counts, variance[gap_row], np.nan), ladder.sequence[order], p_lost)
            both = np.stack([drift.value - drift.low, drift.high - drift.value])
            sides[:, order] += counts * (both if order is rows else both[::-1])
    return sides


def _gap_intervals(gap: Floats, cells: Floats, placed: Placement) -> Estimate:
    ladder = placed.ladder
    period, half = gap / np.diff(cells, prepend=np.nan).clip(min=LEAST_GAP_CELLS), (not ladder.lattice) / 4
    low = period * (ladder.shortest + ladder.stride * placed.steps.low - half).clip(min=0)
    high = period * (ladder.shortest + ladder.stride * placed.steps.high + half)
    return Estimate(gap, np.minimum(low, gap), np.maximum(high, gap))


def _likeliest_between(placed: Placement, low: Floats, high: Floats) -> Floats:
    """In whole ticks. The likeliest path of all would heap every unseen loss into one outage."""
    lowest, highest = (rising(edge, placed.ladder.sequence).astype(np.int64) for edge in (np.ceil(low), np.floor(high)))
    steps = placed.band.steps
    steps = np.where(np.arange(steps.shape[1]) <= placed.steps.high.clip(min=1)[:, None], steps, LEAST_CHANCE * steps)
    return placed.ladder.cells(replace(placed.band, steps=steps, low=lowest, high=highest).likeliest())


def _losses(placed: Placement) -> tuple[Floats | None, Ints | None]:
    ladder = placed.ladder
    if not ladder.lattice:
        return None, None
    p_lost = np.where(ladder.shortest > 1, 1.0, (1 - placed.steps.least).clip(0, 1))
    path = _likeliest_between(placed, placed.positions.low, placed.positions.high)
    lost = np.diff(path, prepend=0).astype(np.int64) - 1
    return p_lost * ~ladder.first, lost * ~ladder.first


def _unmeasured(content: Ladder, placed: Placement) -> Flags:
    """Gaps that no hint spans, and that look long or may hide whole turns of a counter."""
    ladder = placed.ladder
    seen = ladder.running(placed.marked.astype(float))
    spanned = (seen > placed.marked) & (
        seen - placed.marked < np.bincount(ladder.sequence, placed.marked)[ladder.sequence]
    )
    if ladder.stride == 1:
        return np.asarray((content.steps[:, -1] > 0.5) & ~spanned)
    unexplained = (content.long > 0.5) & (ladder.shortest < content.steps.shape[1] // 2)
    unseen = (ladder.shortest > 1) & (content.steps[:, 0] > 0.5)
    return np.asarray((unexplained | unseen | (placed.steps.least < 1 - DOUBTFUL_TURN)) & ~spanned)
