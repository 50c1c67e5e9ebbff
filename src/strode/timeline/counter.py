"""Hints that count samples: a counter, which may wrap or restart, and a total of missing samples."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from strode.errors import StrodeError
from strode.hints import Hints, known_pairs
from strode.recording import Floats, Ints
from strode.timeline.ladder import Ladder, Mark
from strode.timeline.placing import place

NEAR_TOP = 0.05
"""A counter that wraps falls from within this share of its range below its top."""
SURE = 0.9


class Counts(NamedTuple):
    ladder: Ladder
    marks: list[Mark]
    notes: list[str]


def apply_counts(ladder: Ladder, hints: Hints) -> Counts:
    counts = Counts(ladder, [], []) if hints.counter is None else _apply_counter(ladder, hints.counter, hints)
    if hints.missing is None:
        return counts
    ticks = np.full(len(ladder.base), np.nan)
    ticks[[0, -1]] = 0, len(ticks) - 1 + hints.missing
    if counts.marks:
        counted = counts.ladder.base if counts.ladder.stride > 1 else counts.marks[0].centre
        known = np.flatnonzero(np.isfinite(counted))
        least = int(counted[known[-1]] - counted[known[0]] - (known[-1] - known[0]))
        spare, whole = hints.missing - least, known[-1] - known[0] == len(ticks) - 1
        if spare < 0 or (spare % counts.ladder.stride if counts.ladder.stride > 1 else spare and whole):
            raise StrodeError(
                f"--missing and --counter contradict each other: the counter skips {least:,} samples, "
                f"not {hints.missing:,}"
            )
        if counts.ladder.stride == 1 and known[0] > 0:
            # The counter's marks start from its first reading, and the total from the first row.
            head = ladder.moments[0][: known[0] + 1].sum() + 1e-9
            early = round(spare * head / (head + ladder.moments[0][known[-1] + 1 :].sum()))
            ticks[[0, -1]] += counted[known[0]] - known[0] - early
    return Counts(counts.ladder, [*counts.marks, Mark.exactly(ticks)], counts.notes)


def _apply_counter(ladder: Ladder, counter: Floats, hints: Hints) -> Counts:
    counter, per_count, notes = _one_reading_per_count(counter, ladder.sequence)
    earlier, later = known_pairs(counter, ladder.sequence)
    rises = (counter[later] - counter[earlier]).astype(np.int64)
    if not (rises > 0).sum() > len(rises) / 2:
        raise StrodeError("--counter: the column does not count upwards")
    period = _period(counter, earlier[rises < 0])
    if per_count == 1 and (later - earlier == 1).any():
        # A counter may go up by any fixed amount. Its period need not be a multiple of that.
        unit = int(np.gcd.reduce(np.append(rises[rises > 0], rises[rises < 0] % period if period else 0)))
        rises = (rises % period if period else rises) // unit
        period = period // unit if period % unit == 0 else 0
    rises, period = rises * per_count, period * per_count
    if period:
        rises = later - earlier + (rises - (later - earlier)) % period
        notes.append(f"the counter wraps every {period:,} samples")
    elif (restarts := rises < later - earlier).any():
        likeliest = np.cumsum(ladder.steps.argmax(1) + 1)
        rises[restarts] = (likeliest[later] - likeliest[earlier])[restarts]
        notes.append(f"the counter restarts or stalls {restarts.sum():,} time(s); the content alone gave those gaps")

    ticks = np.zeros(len(counter))
    ticks[later] = rises - (later - earlier)
    if not ticks.any() and (ladder.steps[:, 0] < 1 - SURE).any():
        note = "the counter never skips though the content shows losses, as if computed from the row number"
        return Counts(ladder, [], [f"{note}, so it was ignored"])
    mark = Mark.exactly(np.where(np.isfinite(counter), ladder.cells(ladder.running(ticks)), np.nan))
    complete = np.isfinite(counter).all()
    if not period or not (complete or hints.reads_clock or hints.missing is not None):
        return Counts(ladder, [mark], notes)
    filled = mark.centre if complete else ladder.cells(place(ladder, [mark]).band.likeliest())
    turns = _in_turns(ladder, np.diff(filled, prepend=0).astype(np.int64) * ~ladder.first, period)
    return Counts(turns, [Mark.exactly(np.where(ladder.first, 0.0, np.nan))], notes)


def _one_reading_per_count(counter: Floats, sequence: Ints) -> tuple[Floats, int, list[str]]:
    """A counter that most rows repeat counts packets. Its first reading in each whole packet is kept."""
    earlier, later = known_pairs(counter, sequence)
    starts = later[counter[later] != counter[earlier]]
    if len(starts) < 2:
        raise StrodeError("--counter: the column has too few different values to count anything")
    size = int(np.bincount(np.diff(starts)).argmax())
    if size == 1:
        return counter, 1, []
    readings = np.full(len(counter), np.nan)
    readings[starts] = counter[starts]
    packets = len(starts) < 0.75 * len(later)
    return (readings, size, [f"the counter counts packets of {size} rows"]) if packets else (counter, 1, [])


def _period(counter: Floats, before_falls: Ints) -> int:
    """The counter's period, or 0 if it never falls or restarts from anywhere."""
    if not len(before_falls):
        return 0
    bottom, top = np.nanmin(counter), np.nanmax(counter)
    near = NEAR_TOP * (top - bottom) + 2
    for base in (2, 10):
        usual = base ** int(np.ceil(np.log(top - bottom + 1) / np.log(base) - 1e-12))
        if usual - (top - bottom) <= near and (counter[before_falls] == top).sum() < 3:
            return int(usual)
    repeated = len(before_falls) > 1 and np.mean(counter[before_falls] >= top - near) > 0.5
    return int(top - bottom + 1) if repeated else 0


def _in_turns(ladder: Ladder, shortest: Ints, period: int) -> Ladder:
    """The ladder whose steps are whole turns of the counter, on top of the gaps that it shows."""
    longest = ladder.steps.shape[1]
    gaps = shortest.clip(min=1)[:, None] + period * np.arange(longest // period + 2)
    outage = ladder.long[:, None] * longest / (gaps * (gaps + 1.0))
    steps = np.where(gaps < longest, np.take_along_axis(ladder.steps, gaps.clip(max=longest) - 1, axis=1), outage)
    steps[:, -1] *= 1 + gaps[:, -1] / period / 2
    steps[ladder.first, 1:] = 0
    return replace(ladder, steps=steps / steps.sum(1, keepdims=True), shortest=shortest, stride=period)
