"""A stream with its lost rows inserted, a block at a time. Real cells are copied, and never pass through numbers."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from strode.analysis.content import content_of
from strode.data import Flags, Floats, Ints, Timing
from strode.data.events import MOST_DISPLACED
from strode.data.table import spans
from strode.io.writer import Repaired, RepairedBlock
from strode.repair.cells import Gaps, Inventor
from strode.repair.plan import LONGEST_FILLED, Plan, in_bursts
from strode.repair.series import Places, Series

if TYPE_CHECKING:
    from strode.repair.filling import Filler

BLOCK_ROWS, BLOCK_CELLS = 250_000, 2_000_000
NEAR_ROWS = 128
"""No prediction reads further from its gap."""


class Rows(NamedTuple):
    """Successive output rows."""

    source: Ints
    cells: pd.DataFrame
    times: Floats
    """From the clock's origin."""
    spreads: Floats
    """(row, channel)."""
    after_break: Flags
    places: Floats
    """Where each stands among the input's rows. An inserted one is between two."""
    empty: int = 0
    """How many lie in outages."""


def repaired(timing: Timing) -> Repaired | None:
    """None if no row changes, and there is no break to mark."""
    inserter = Inserter(timing)
    plan = inserter.plan

    def blocks() -> Iterator[RepairedBlock]:
        return (RepairedBlock(rows.source, rows.cells, rows.times + timing._layout.origin) for rows in inserter)

    if plan.changes.empty and not (plan.is_reordered and content_of(timing).dataset.hints["reorder"]):
        return None
    return Repaired(timing._layout.stream, plan.rows, timing.rate, blocks, plan.places, plan.marks())


class Inserter:
    """Gives the rows in time order, with each sequence's together."""

    def __init__(self, timing: Timing) -> None:
        self.timing = timing
        self.plan = Plan(timing)
        self._dataset = content_of(timing).dataset
        self._filler: Filler | None = None

    @cached_property
    def _inventor(self) -> Inventor:
        return Inventor(self._dataset)

    def __iter__(self) -> Iterator[Rows]:
        length = min(BLOCK_ROWS, 1 + BLOCK_CELLS // len(self._dataset.stream.columns))
        return (self._rows(*span) for span in spans(0, self.plan.rows, length))

    def _rows(self, first: int, last: int) -> Rows:
        plan, layout = self.plan, self.timing._layout
        margin = max(MOST_DISPLACED, layout.burst[0] if layout.burst else 0)
        start, stop = max(0, plan.position(first) - margin), min(len(self.timing), plan.position(last) + margin)
        rows, segments = plan.ordered(start, stop)
        kept = np.flatnonzero(~plan.flagged("is_copy", start, stop))
        slots, wanted = plan.slots(start + kept), np.arange(first, last)
        before = np.searchsorted(slots, wanted, "right") - 1
        is_inserted, own_row = slots[before] != wanted, kept[before]
        is_invented = is_inserted | plan.flagged("is_filler", start, stop)[own_row]
        path, pauses = (segments.time + segments.off_path)[kept], np.asarray(segments.pause)[kept]
        times = in_bursts(self.timing, slots, path, pauses > 0, wanted)
        is_break = plan.flagged("is_break", start, stop)

        cells = layout.stream.cells(int(rows.min()), int(rows.max()) + 1)
        spreads = np.zeros((len(wanted), len(layout.template.columns)))
        taken, empty = rows[own_row] - rows.min(), 0
        if len(asked := np.flatnonzero(is_invented)):
            # The signal is not followed across a break or a pause, and a line that holds only a marker takes no step.
            ticks = slots + np.cumsum(is_break[kept] * 2 * LONGEST_FILLED + pauses / layout.step)
            ticks = ticks - np.cumsum(plan.takes_no_time(segments)[kept])
            is_real = ~np.asarray(segments.filler)[kept]
            ahead = wanted[asked] - slots[before[asked]]
            values, spreads[asked] = self._predicted(
                rows[kept[is_real]], ticks[is_real], ticks[before[asked]] + ahead, (start, stop)
            )
            empty = int(np.isnan(values).all(1).sum()) * bool(values.size)
            after = before[asked] + (ahead > 0)
            lengths = np.where(ahead > 0, path[after] - path[before[asked]], 1)
            shares = (times[asked] - path[before[asked]]) / lengths
            gaps = Gaps(before[asked], after, ahead, slots[after] - slots[before[asked]], shares)
            real = cells.iloc[rows[kept] - rows.min()].reset_index(drop=True)
            signal = dict(zip(self._dataset.columns, values.T, strict=True))
            cells = self._inventor.extended(real.set_axis(list(layout.stream.columns), axis=1), gaps, signal)
            cells, taken = cells.set_axis(real.columns, axis=1), before.copy()
            taken[asked] = len(real) + np.arange(len(asked))
        places = np.interp(wanted, slots, layout.input_rows(start + kept))
        cells = cells.iloc[taken].set_axis(pd.RangeIndex(first, last))
        source = np.where(is_invented, -1, rows[own_row])
        return Rows(source, cells, times, spreads, is_break[own_row] & ~is_inserted, places, empty)

    def _predicted(self, rows: Ints, ticks: Floats, wanted: Floats, span: tuple[int, int]) -> tuple[Floats, Floats]:
        """Values and standard deviations at the `wanted` ticks, from the real input `rows`. Both are NaN in outages."""
        values, spreads = np.full((2, len(wanted), len(self._dataset.columns)), np.nan)
        before = np.searchsorted(ticks, wanted) - 1
        is_short = np.r_[False, np.diff(ticks) <= LONGEST_FILLED + 1, False][before + 1]
        if not (is_short.any() and values.size):
            return values, spreads
        from strode.repair.filling import Filler  # Here, since SciPy takes long to import.

        reach = MOST_DISPLACED * self.plan.is_reordered
        first = max(0, span[0] - reach)
        recording = self._dataset.block(first, min(len(self.timing), span[1] + reach)).recording
        recording = recording.take(self.timing._layout.positions(rows) - first)
        series = Series.of_real(self.timing, recording, ticks)
        is_short &= series.signal.after[before] > 0
        self._filler = self._filler or Filler.fit(series)
        before = before[is_short]
        edges = np.bincount((before - NEAR_ROWS).clip(min=0), minlength=len(rows) + NEAR_ROWS)
        near = np.flatnonzero(np.cumsum(edges - np.bincount(before + NEAR_ROWS, minlength=len(edges)))[: len(rows)])
        series = series.take(near, near - np.arange(len(near)) + recording.sequence[near])
        places = Places(np.searchsorted(near, before), wanted[is_short] - ticks[before])
        if len(before):
            values[is_short], spreads[is_short] = series.in_units(
                *self._filler.fill(series, places), recording.values[before]
            )
        return values, spreads
