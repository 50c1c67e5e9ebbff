"""Where each real row goes once the lost rows are inserted. It holds only the places where something changes."""

from bisect import bisect_left

import numpy as np
import pandas as pd

from strode.analysis.content import content_of
from strode.data import Flags, Floats, Ints, Timing
from strode.data.events import MOST_DISPLACED, NEAR_LOSS, RUN_KINDS
from strode.data.segments import Segments
from strode.data.table import spans

LONGEST_FILLED = 32
"""In steps. A longer gap is an outage, and what happened in it is not predicted."""
LONGEST_WRITTEN = 1_000_000
"""In rows. An outage that is longer than this, and than the whole stream, is a break."""
SCANNED_ROWS = 100_000


def losses_before(timing: Timing, rows: Ints) -> tuple[Ints, Flags]:
    """For those input rows: how many to insert before each, and whether a gap there is left as a break."""
    events, longest = timing._findings.events, max(LONGEST_WRITTEN, content_of(timing).dataset.rows)
    first, last = events.row.searchsorted([rows.min(), rows.max() + 1])
    near = events.iloc[first:last]
    sizes = near[near.kind == "loss"].set_index("row")["size"].reindex(rows, fill_value=0).to_numpy(float)
    is_break = ~(sizes <= longest)
    return np.where(is_break | (timing.law != "drops"), 0, sizes).astype(np.int64), is_break


def around_unsure_losses(timing: Timing) -> tuple[Ints, Ints]:
    """For each loss whose row is unsure: the last position that is surely before it, and the first surely after."""
    events, layout = timing._findings.events, timing._layout
    unsure = events[events.row_low < events.row_high]
    positions = layout.positions(unsure.row.to_numpy())
    earlier, later = layout.reach_of(unsure)
    return (positions - earlier - 1).clip(min=0), positions + later


def in_bursts(timing: Timing, slots: Ints, path: Floats, begins: Flags, wanted: Ints) -> Floats:
    """The times of the `wanted` output rows, from those of the real ones at `slots`, some of which begin a burst.

    Samples lost beside a pause fill up the burst before it. The rest lead up to the row after it.
    """
    times = np.interp(wanted, slots, path)
    if not timing._layout.burst:
        return times
    (length, pause), step = timing._layout.burst, timing._layout.step
    after = np.searchsorted(slots, wanted).clip(1, len(slots) - 1)
    ahead, back = wanted - slots[after - 1], slots[after] - wanted
    begun = np.maximum.accumulate(np.where(begins, slots, slots[0]))[after - 1]
    ending = np.clip(length - 1 - (slots[after - 1] - begun), 0, ahead + back - 1)
    pauses = np.ceil((back - (ahead + back - 1 - ending) % length) / length).clip(min=0)
    beside = np.where(ahead <= ending, path[after - 1] + step * ahead, path[after] - step * back - pause * pauses)
    return np.where(begins[after] & (ahead > 0) & (back > 0), beside, times)


class Plan:
    """A position counts the input's rows in their true order, with each sequence's together. A slot is an output row.

    A copy has the slot of the row before it. A line that holds only a marker is no copy, and keeps a slot.
    """

    def __init__(self, timing: Timing) -> None:
        self.timing = timing
        events, template = timing._findings.events, timing._layout.template
        self.is_reordered = bool((events.kind == "order").any())
        reach = len(timing) if template.is_permuted else MOST_DISPLACED * self.is_reordered
        firsts, lengths = events.row.to_numpy(), events["size"].where(events.kind.isin(RUN_KINDS), 1).to_numpy(int)
        begins, ends = firsts - reach, firsts + lengths + reach
        changes = [self._changes(0, 1).iloc[:0]]
        for start, stop in spans(0, len(timing), len(timing) if template.is_permuted else SCANNED_ROWS):
            if (near := (begins < stop) & (ends > start)).any():
                changes.append(self._changes(max(start, begins[near].min()), min(stop, ends[near].max())))
        self.changes = pd.concat(changes, ignore_index=True)
        self._positions = self.changes.position.to_numpy()
        self._shifts = np.append(0, np.cumsum(self.changes.lost - self.changes.is_copy))
        self.rows = len(timing) + int(self._shifts[-1])

    def _changes(self, start: int, stop: int) -> pd.DataFrame:
        rows, segments = self.ordered(start, stop)
        lost, is_break = losses_before(self.timing, rows)
        filler, is_copy = np.asarray(segments.filler), np.zeros(len(rows), bool)
        is_timeless = self.takes_no_time(segments)
        if is_timeless.any():
            events = self.timing._findings.events
            runs = events[events.kind == "duplicate"]
            firsts = self.timing._layout.positions(runs.row.to_numpy())
            ends = np.append(0, (firsts + runs["size"].to_numpy())[np.argsort(firsts)])
            arrived = np.arange(start, stop) + self.moved(start, stop)
            is_copy = is_timeless & (arrived < ends[np.searchsorted(np.sort(firsts), arrived, "right")])
        kinds = {"lost": lost, "is_break": is_break, "is_copy": is_copy, "is_filler": filler & ~is_timeless}
        table = pd.DataFrame({"position": np.arange(start, stop), **kinds})
        return table.iloc[np.flatnonzero((lost > 0) | is_break | is_copy | kinds["is_filler"])]

    def takes_no_time(self, segments: Segments) -> Flags:
        return np.asarray(segments.filler & (segments.gap < 0.01 * self.timing._layout.step))

    def moved(self, start: int, stop: int) -> Ints:
        return np.asarray(self.timing._segments.rows(start, stop).moved) if self.is_reordered else np.zeros(1, np.int64)

    def ordered(self, start: int, stop: int) -> tuple[Ints, Segments]:
        """The input row at each of those positions, and its time."""
        arrived = np.arange(start, stop) + self.moved(start, stop)
        first = int(arrived.min())
        segments = self.timing._segments.rows(first, int(arrived.max()) + 1)
        return self.timing._layout.input_rows(arrived), segments.take(
            arrived - first
        ) if self.is_reordered else segments

    def slots(self, positions: Ints) -> Ints:
        return np.asarray(positions + self._shifts[np.searchsorted(self._positions, positions, "right")])

    def position(self, slot: int) -> int:
        """The first whose slot is no earlier."""
        return bisect_left(range(len(self.timing)), slot, key=lambda position: int(self.slots(np.array(position))))

    def flagged(self, kind: str, start: int, stop: int) -> Flags:
        """For each of those positions, a column of `changes`."""
        near = self.changes.iloc[slice(*np.searchsorted(self._positions, [start, stop]))]
        flags = np.zeros(stop - start, bool)
        flags[near.position.to_numpy() - start] = near[kind]
        return flags

    def places(self, rows: Floats) -> Floats:
        """From places among the input's rows to slots. Beyond the ends, rows go on evenly."""
        rows = np.asarray(rows, float)
        before = np.floor(np.nan_to_num(rows)).clip(0, len(self.timing) - 2).astype(np.int64)
        early, late = (self.slots(self.timing._layout.positions(before + side)) for side in (0, 1))
        inside = (rows - before).clip(0, 1)
        return np.asarray(early + inside * (late - early) + (rows - before - inside))

    def marks(self) -> pd.DataFrame:
        """The `start` and `stop` slots of each run of invented rows, and of the span around an unsure one.

        A break has no length.
        """
        changes = self.changes
        slots = self.slots(self._positions)
        runs = pd.DataFrame({"start": slots - changes.lost, "stop": slots + changes.is_filler})
        runs = runs[runs.stop > runs.start]
        runs = runs.groupby((runs.start != runs.stop.shift()).cumsum()).agg({"start": "first", "stop": "last"})
        runs["text"] = np.where(runs.stop - runs.start > LONGEST_FILLED, "BAD_outage", "BAD_loss")
        breaks = pd.DataFrame({"start": slots, "stop": slots, "text": "BAD_break"})[changes.is_break]
        before, after = around_unsure_losses(self.timing)
        near = pd.DataFrame({"start": self.slots(before) + 1, "stop": self.slots(after), "text": NEAR_LOSS})
        return pd.concat([runs, breaks, near]).sort_values("start", kind="stable", ignore_index=True)
