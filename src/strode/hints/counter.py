"""A column that counts samples or packets, and may wrap or restart."""

from dataclasses import replace

import numpy as np
import pandas as pd

from strode.data import Floats, Ints, known_pairs
from strode.errors import StrodeError
from strode.hints.base import Hint, Hints
from strode.hints.registry import Trait
from strode.inference.position_model import PositionModel
from strode.inference.position_posterior import infer_positions
from strode.inference.positions import PositionLikelihood, PositionTransitions
from strode.io.columns import Columns
from strode.io.numbers import to_numbers

NEAR_TOP = 0.05
"""A counter that wraps falls from within this share of its range below its top."""
SURE = 0.9


class Counter(Hint):
    def parse(self, cells: pd.Series, table: Columns, hints: Hints, notes: list[str]) -> Floats:
        counts = to_numbers(cells, str(cells.name))
        if counts is None or np.isnan(counts).all():
            raise StrodeError("--counter: the column holds no numbers")
        if len(odd := np.flatnonzero((np.abs(counts) > 2**53) | (np.floor(counts) < counts))):
            raise StrodeError(
                f"--counter, row {odd[0] + 1}: {counts[odd[0]]:g} is not a count; for times, use --stamps"
            )
        return counts[table.order]

    def weigh(self, model: PositionModel, hints: Hints) -> PositionModel:
        return _with_counter(model, hints["counter"], hints)


def _with_counter(model: PositionModel, counter: Floats, hints: Hints) -> PositionModel:
    transitions = model.transitions
    counter, per_count, notes = _one_reading_per_count(counter, transitions.sequence)
    earlier, later = known_pairs(counter, transitions.sequence)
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
        likeliest = np.cumsum(transitions.steps.argmax(1) + 1)
        rises[restarts] = (likeliest[later] - likeliest[earlier])[restarts]
        notes.append(f"the counter restarts or stalls {restarts.sum():,} time(s); the content alone gave those gaps")

    ticks = np.zeros(len(counter))
    ticks[later] = rises - (later - earlier)
    if not ticks.any() and (transitions.steps[:, 0] < 1 - SURE).any():
        note = "the counter never skips though the content shows losses, as if computed from the row number"
        return model.adding(notes=[f"{note}, so it was ignored"])
    likelihood = PositionLikelihood.exactly(
        np.where(np.isfinite(counter), transitions.cells(transitions.running(ticks)), np.nan)
    )
    complete = np.isfinite(counter).all()
    if not period or not (complete or hints.that(Trait.CLOCK) or hints["missing"] is not None):
        return model.adding(likelihood, notes=notes, counted=True)
    filled = (
        likelihood.centre
        if complete
        else transitions.cells(infer_positions(transitions, [likelihood]).band.likeliest())
    )
    turns = _in_turns(transitions, np.diff(filled, prepend=0).astype(np.int64) * ~transitions.first, period)
    return model.adding(
        PositionLikelihood.exactly(np.where(transitions.first, 0.0, np.nan)), notes=notes, transitions=turns
    )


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


def _in_turns(transitions: PositionTransitions, shortest: Ints, period: int) -> PositionTransitions:
    """A counter fixes each gap only modulo its period. Give the probability of 0, 1, 2 ... extra turns in each."""
    longest = transitions.steps.shape[1]
    gaps = shortest.clip(min=1)[:, None] + period * np.arange(longest // period + 2)
    outage = transitions.long[:, None] * longest / (gaps * (gaps + 1.0))
    steps = np.where(gaps < longest, np.take_along_axis(transitions.steps, gaps.clip(max=longest) - 1, axis=1), outage)
    steps[:, -1] *= 1 + gaps[:, -1] / period / 2
    steps[transitions.first, 1:] = 0
    return replace(transitions, steps=steps / steps.sum(1, keepdims=True), shortest=shortest, stride=period)
