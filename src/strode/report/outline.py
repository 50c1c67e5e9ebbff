"""What the figures need of a whole stream, gathered a block at a time. Places count rows in their true order from 0."""

from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from strode.analysis.content import content_of
from strode.data import FRAMES, Floats, Ints, Timing, basis_of
from strode.data.events import MOST_DISPLACED, RUN_KINDS
from strode.data.rests import silent_stretches
from strode.data.segments import NEGLIGIBLE
from strode.report.findings import in_order, most_uneven, ranked_gaps, surest_first
from strode.report.style import MOST_POINTS

LISTED = 40
BREAK_STEPS = 32
"""No line is drawn across a longer gap."""


class Outline(NamedTuple):
    """The rows in stretches, with the least and the most of each, so that no spike vanishes from a long plot."""

    first: pd.DataFrame
    """Each stretch's first `place`, its `time` from the first row, and whether it `follows_break`."""
    least: pd.DataFrame
    most: pd.DataFrame
    """Each has the channels by number, the gap's columns, and how far stamps and intervals lie from the times."""
    marks: pd.DataFrame
    """Each event's `kind`, and the times at which it `start`s and `stop`s."""
    ranked: pd.DataFrame
    """The first of `ranked_gaps`, indexed by place."""
    ranked_count: int
    silent: Ints
    """(stretch, 2): the first and last place of each stretch in which the content says nothing."""
    uneven: slice


_OUTLINES: WeakKeyDictionary[Timing, Outline] = WeakKeyDictionary()


def block_rows(timing: Timing) -> int:
    """Frames, and tables whose rows are not in the order of time, are held whole."""
    rows, template = content_of(timing).dataset.block_rows, timing._layout.template
    return rows if not template.is_permuted and template.kind != FRAMES else len(timing)


def excerpt(timing: Timing, start: int, stop: int) -> tuple[int, Timing]:
    """A part that holds those places, and its first place."""
    if len(timing) <= block_rows(timing):
        return 0, timing
    start = max(0, start - MOST_DISPLACED)
    return start, timing._part(start, min(len(timing), stop + MOST_DISPLACED))


def outline_of(timing: Timing) -> Outline:
    if timing not in _OUTLINES:
        blocks, scores = zip(*_outlines(timing), strict=True)
        first, least, most, marks, ranked, counts, silent, uneven = zip(*blocks, strict=True)
        edges = np.concatenate(silent).ravel()
        # A stretch that crosses a join ends at the very place at which it starts again.
        joins = 2 * np.flatnonzero(edges[1:-1:2] == edges[2::2])
        _OUTLINES[timing] = Outline(
            first=pd.concat(first, ignore_index=True),
            least=pd.concat(least, ignore_index=True),
            most=pd.concat(most, ignore_index=True),
            marks=pd.concat(marks, ignore_index=True),
            ranked=surest_first(pd.concat(ranked)).head(LISTED),
            ranked_count=sum(counts),
            silent=np.delete(edges, np.r_[joins + 1, joins + 2]).reshape(-1, 2),
            uneven=uneven[np.argmax(scores)],
        )
    return _OUTLINES[timing]


def _outlines(timing: Timing) -> Iterator[tuple[Outline, float]]:
    """Each block's, and how uneven it gets. A block begins on the last row of the one before, and goes on from it."""
    size, stretch = block_rows(timing), 1 + len(timing) // MOST_POINTS
    times = lead = np.zeros(1)
    for start in range(0, max(1, len(timing) - 1), size):
        part = timing._part(start, min(len(timing), start + size + 1))
        basis, rows, repeated = basis_of(part), in_order(part, start), int(start > 0)
        steps = np.where(np.diff(basis.recording.sequence) > 0, basis.step, np.diff(basis.times))
        times = times[-1] + np.append(0, steps.cumsum())
        lead = _lead(part) + np.append(0, lead[np.isfinite(lead)])[-1]

        breaks = np.flatnonzero((steps > BREAK_STEPS * basis.step) | (np.diff(basis.recording.sequence) > 0))
        breaks = 1 + breaks[np.argsort(-steps[breaks])[: 1 + len(rows) // stretch]]
        starts = np.union1d(np.arange(repeated, len(rows), stretch), breaks)
        first = pd.DataFrame({"place": start + starts, "time": times[starts], "follows_break": np.isin(starts, breaks)})
        columns = dict(enumerate(basis.recording.values.T)) | {
            **{name: rows[name].to_numpy() for name in ("gap_est", "gap_low", "gap_high")},
            **{name: (rows[name] - rows.time_est).to_numpy() for name in ("time_low", "time_high")},
            "lead": lead,
            "jump": np.abs(basis.jumps),
        }
        least, most = (
            pd.DataFrame({name: extreme.reduceat(column, starts) for name, column in columns.items()})
            for extreme in (np.fmin, np.fmax)
        )
        ranked = ranked_gaps(rows.iloc[repeated:])
        window, score = most_uneven(
            rows.assign(gap_est=rows.gap_est - basis.pauses), basis.step, int(basis.recording.lengths.max())
        )
        window = slice(start + window.start, start + window.stop)
        marks, silent = _marks(part, times, repeated), start + silent_stretches(basis.vague)
        yield Outline(first, least, most, marks, ranked.head(LISTED), len(ranked), silent, window), score


def _lead(timing: Timing) -> Floats:
    """How far the stamps, or else even spacing, have run ahead of the times since each sequence began."""
    basis = basis_of(timing)
    given = basis.step * np.arange(len(timing)) if basis.stamps is None else basis.stamps.seconds
    lead = pd.Series(given - basis.times)
    lead -= lead.groupby(basis.recording.sequence).transform("first")
    return np.asarray(lead.mask(lead.abs() < NEGLIGIBLE * basis.step, 0))


def _marks(timing: Timing, times: Floats, first_row: int) -> pd.DataFrame:
    basis = basis_of(timing)
    events = basis.findings.events[basis.findings.events.row >= first_row]
    places, is_run = np.argsort(basis.recording.input_rows)[events.row.to_numpy()], events.kind.isin(RUN_KINDS)
    earlier, later = timing._layout.reach_of(events)
    first = np.where(is_run, places, places - 1 - earlier)
    last = places + later + events["size"].where(is_run, 1).to_numpy(int) - 1
    ends = {"start": times.take(first, mode="clip"), "stop": times.take(last, mode="clip")}
    return pd.DataFrame({"kind": events.kind.to_numpy(), **ends})
