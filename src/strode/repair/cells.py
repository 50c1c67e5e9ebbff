"""The cells of invented rows, in the types and the spelling of their neighbours. What is not known stays empty."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from strode.analysis.dataset import Dataset
from strode.data import Flags, Floats, Ints
from strode.errors import StrodeError
from strode.io.clocks import TIME_WORDS, is_clock, words_in
from strode.io.numbers import EMPTY_WORDS, respelled, to_numbers
from strode.io.spelling import spelled_numbers, taken
from strode.io.split_times import Split
from strode.repair.markers import between_markers
from strode.repair.stamps import between_split_stamps, between_stamps, holds_times

STILL_ROWS = 4
"""A signal that is the same on so many rows on each side of a gap is held."""


class Gaps(NamedTuple):
    """For each invented row, the real rows around it. Filler has its own row on both sides."""

    before: Ints
    after: Ints
    ahead: Ints
    length: Ints
    """With `ahead`, the output rows from the one before to this one, and to the one after."""
    share: Floats
    """Of the time between the two."""


class Inventor:
    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset

    def extended(self, real: pd.DataFrame, gaps: Gaps, signal: Mapping[str, Floats]) -> pd.DataFrame:
        """The `real` rows, and then the invented ones. The columns have the stream's names for them."""
        made, hints = {}, self._dataset.hints
        if isinstance(split := hints["stamps"], Split):
            made = between_split_stamps(real, split, gaps.before, gaps.after, gaps.share, hints["date_format"])
        made |= {name: _signal(real[name], gaps, values) for name, values in signal.items()}
        made |= {name: self._other(real[name], name, gaps) for name in real.columns if name not in made}
        columns = {name: pd.concat([real[name], made[name]], ignore_index=True) for name in real.columns}
        return pd.DataFrame(columns, pd.RangeIndex(len(real) + len(gaps.before)), copy=False)

    def _other(self, cells: pd.Series, name: str, gaps: Gaps) -> pd.Series:
        dataset = self._dataset
        is_same = _are_equal(cells, gaps.before, gaps.after)
        constant = taken(cells, np.where(is_same, gaps.before, -1))
        is_stamps = name in dataset.clock_names.get("stamps", ())
        if name in dataset.markers and not holds_times(cells):
            return taken(cells, between_markers(cells, gaps.before, gaps.after, is_same))
        if is_same.all() and name not in dataset.clock_names.get("counter", ()):
            return constant
        with suppress(StrodeError):
            numbers = None if is_stamps or holds_times(cells) else to_numbers(cells, name)
            if numbers is not None:
                is_whole = not (np.floor(numbers) < numbers).any()
                if is_whole and not words_in(name) & TIME_WORDS:
                    counts = _counted(numbers, gaps)
                    return _where(np.isnan(counts), constant, spelled_numbers(counts, cells, gaps.before))
                is_stamps = is_clock(name, numbers, np.zeros(len(numbers), np.int64))
            if is_stamps or holds_times(cells):
                date_format = dataset.hints["date_format"] if is_stamps and numbers is None else None
                return _where(
                    is_same, constant, between_stamps(cells, gaps.before, gaps.after, gaps.share, date_format)
                )
        return constant


def _signal(cells: pd.Series, gaps: Gaps, values: Floats) -> pd.Series:
    around = (gaps.before[:, None] + np.arange(1 - STILL_ROWS, STILL_ROWS + 1)).clip(0, len(cells) - 1)
    is_still = _are_equal(cells, around.ravel(), gaps.before.repeat(2 * STILL_ROWS)).reshape(around.shape).all(1)
    # A slower sensor's cells are empty between its readings.
    sides = cells.iloc[np.r_[gaps.before, gaps.after]]
    is_empty = sides.isna() if sides.dtype.kind in "fiub" else respelled(sides).isin(EMPTY_WORDS)
    is_still = (is_still | np.asarray(is_empty, bool).reshape(2, -1).all(0)) & (gaps.ahead > 0) & np.isfinite(values)
    return _where(is_still, taken(cells, gaps.before), spelled_numbers(values, cells, gaps.before))


def _where(flags: Flags, chosen: pd.Series, others: pd.Series) -> pd.Series:
    if flags.all() or not flags.any():
        return chosen if flags.all() else others
    rows = np.arange(len(flags))
    both = pd.concat([chosen, others], ignore_index=True).iloc[np.where(flags, rows, len(rows) + rows)]
    # The empty cells that made whole numbers nullable may all be gone.
    is_masked = isinstance(both.array, pd.arrays.IntegerArray) and not both.hasnans
    return both.astype(both.dtype.numpy_dtype) if is_masked else both  # type: ignore[union-attr]


def _are_equal(cells: pd.Series, rows: Ints, others: Ints) -> Flags:
    left, right = (cells.iloc[chosen].reset_index(drop=True) for chosen in (rows, others))
    if cells.dtype.kind == "O" and not isinstance(cells.dtype, pd.StringDtype):
        left, right = left.map(str), right.map(str)
    return np.asarray(left.eq(right).fillna(False) | (left.isna() & right.isna()), bool)


def _counted(counts: Floats, gaps: Gaps) -> Floats:
    """A counter of samples or packets, where counting on from the row before arrives at the row after. Else NaN."""
    result, steps = np.full(len(gaps.before), np.nan), np.diff(counts)
    rising = steps[steps > 0]
    if 2 * len(rising) <= np.count_nonzero(steps) or np.nanmax(np.abs(counts)) > 2**53:
        return result
    starts = np.append(0, np.flatnonzero(steps) + 1)
    step, packet = np.quantile(rising, 0.5, method="lower"), np.quantile(np.diff(starts), 0.5, method="lower")
    phase = gaps.before - starts[np.searchsorted(starts, gaps.before, "right") - 1]
    # The first packet may have begun before these rows.
    phase = np.where(gaps.before < starts[1], gaps.before - starts[1] + packet, phase)
    here, there = (counts[gaps.before] + step * ((phase + rows) // packet) for rows in (gaps.ahead, gaps.length))
    least, most = np.nanmin(counts), np.nanmax(counts)
    powers = [(0, base ** np.ceil(np.log(max(most, 1) + 0.5) / np.log(base))) for base in (10, 2)]
    # Later ones take precedence. A counter that was seen to wrap may have gone round in the gap.
    turns = [*powers, (least, most - least + step)] if (steps < 0).any() else [(0, 2.0**54)]
    for first, turn in turns:
        arrives = first + (there - first) % turn == counts[gaps.after]
        result = np.where(arrives & (gaps.ahead > 0), first + (here - first) % turn, result)
    return result
