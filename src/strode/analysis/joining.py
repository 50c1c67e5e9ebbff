"""Joining the pieces of a stream into one `Timing`. Time, ticks and doubt run on from each piece to the next."""

from dataclasses import replace

import numpy as np
import pandas as pd

from strode.analysis.clocking import Stretch
from strode.analysis.content import Content
from strode.clock.hints.rate import rate_notes
from strode.clock.hints.registry import Trait
from strode.data import Readings, Timing
from strode.data.events import Event
from strode.data.piece import Piece
from strode.data.segments import Segments, SegmentStore
from strode.data.timing import Layout
from strode.data.verdict import WEAK, Grounds
from strode.errors import Caution, HintWarning, StrodeError, WeakTimingWarning
from strode.priors.drops import Drops

MOST_NOTES = 30


class Joiner:
    def __init__(self, content: Content) -> None:
        self._content = content
        self._store = SegmentStore()
        self._pieces: list[Piece] = []
        """Without their segments, and with their events on the stream's rows and clock."""
        self._clock: Readings | None = None
        self._last: Segments | None = None
        self._stepped = 0.0
        """How far the stamps' clock has been set since the sequence began."""
        self._gap_moments = np.zeros(3)
        self._empty_cells = 0

    def add(self, stretch: Stretch, piece: Piece) -> None:
        block, span = stretch.block, stretch.span
        segments, sequence = piece.segments, block.recording.sequence[span]
        clock = block.hints["anchors"] or block.hints["stamps"]
        if not (np.isfinite(segments.time).all() and not np.isnan(segments.early + segments.late).any()):
            raise StrodeError("the times came out as not finite; look for extreme values in the data or the hints")
        if self._last is None:
            self._clock = clock or stretch.start
            segments = replace(segments, time=segments.time + (stretch.start.seconds[0] if stretch.start else 0))
        else:
            runs_on = sequence[segments.row] == sequence[0]
            segments = self._continued(segments, runs_on, is_stamped=bool(clock and piece.witnesses))
        jumps = np.broadcast_to(segments.jump, segments.row.shape)[sequence[segments.row] == sequence[-1]]
        self._stepped = self._stepped * (sequence[0] == sequence[-1]) + float(jumps.sum())

        start = block.start + span.start
        events = [event for event in piece.events if event.row or self._last is None]
        times = _times(segments, events)
        events = [event._replace(row=start + event.row, time=time) for event, time in zip(events, times, strict=True)]
        kept = segments if self._last is None else segments.after_first_row()
        self._store.append(replace(kept, row=kept.row + start, stop=kept.stop + start))
        self._empty_cells += int(np.isnan(block.recording.values[span][self._last is not None :]).sum())
        self._gap_moments += [np.isfinite(kept.gap).sum(), np.nansum(kept.gap), np.nansum(kept.gap**2)]
        self._last = segments.rows(segments.stop - 1, segments.stop)
        self._pieces.append(piece._replace(segments=self._last, events=events))

    def _continued(self, segments: Segments, runs_on: np.ndarray, is_stamped: bool) -> Segments:
        """`runs_on` flags the segments of the sequence that the last piece ended in."""
        assert self._last is not None
        last, (first, second) = self._last, (segments.rows(row, row + 1) for row in range(2))
        joining = float(last.time[0] - first.time[0])
        # Stamps keep errors from adding up, so long as time still rises across the join.
        shift = max(-self._stepped, joining - np.nan_to_num(second.gap[0]) / 2) if is_stamped else joining
        early, late = (max(0.0, np.max(getattr(last, side) - getattr(first, side))) for side in ("early", "late"))
        return replace(
            segments,
            time=segments.time + shift * runs_on,
            tick=segments.tick + np.max(last.tick) * runs_on,
            early=segments.early + np.where(runs_on, early, 0),
            late=segments.late + np.where(runs_on, late, 0),
        )

    def timing(self) -> Timing:
        content, pieces = self._content, self._pieces
        dataset, hints = content.dataset, content.dataset.hints
        steps = sum(piece.steps for piece in pieces)
        if not steps:
            raise StrodeError("too few rows: no sequence has two, so there is no gap to measure")
        step = pieces[0].step + sum((piece.step - pieces[0].step) * piece.steps for piece in pieces) / steps
        is_steady = content.law == Drops.name
        events = [event for piece in pieces for event in piece.events]

        asked = [piece for piece in pieces if piece.information is not None]
        information = min((piece.information or 0.0 for piece in asked), default=None)
        noticed = [piece.noticed for piece in asked if piece.noticed is not None]
        witnesses = [piece.witnesses for piece in pieces]
        clocks = tuple(dict.fromkeys(name for names in witnesses for name in names)) if all(witnesses) else ()
        is_even, suspected = is_steady and dataset.stream.steady, self._store.expected_losses
        grounds = Grounds(clocks, min(noticed, default=None), (*hints.values,), is_even, information, suspected)

        notes = [*dataset.notes, *(note for piece in pieces for note in piece.notes)]
        notes += [f"empty cells count as unobserved ({self._empty_cells:,} of them)"] * bool(self._empty_cells)
        notes = list(dict.fromkeys(notes))
        if len(notes) > MOST_NOTES:
            notes[MOST_NOTES:] = [f"and {len(notes) - MOST_NOTES:,} more notes, on events that --events lists"]
        changes = any(event.kind == "rate" for event in events)
        notes += rate_notes(hints if dataset.given["rate"] else hints.without("rate"), 1 / step, is_steady, changes)

        is_weak = len(asked) == len(pieces) and (information or 0) < WEAK
        left = "the hints alone" if hints.that(Trait.POSITIONS) else "even spacing"
        cautions: list[Warning] = [HintWarning(note) for note in notes if isinstance(note, Caution)]
        cautions += [
            WeakTimingWarning(f"the content carries next to no timing, so these times are little more than {left}")
        ] * is_weak
        burst = content.schedule and (content.schedule.burst_ticks, content.schedule.pauses[-1].length)
        layout = Layout(dataset.stream, dataset.template, dataset.markers, self._clock, step, grounds, burst)
        fitted = next((piece.law_parameters for piece in pieces if piece.law_parameters is not None), None)
        return Timing(
            rate=1 / step if hints.that(Trait.SECONDS) else None,
            law=content.law,
            law_parameters=fitted if fitted is not None else self._counted_law(events, is_steady),
            notes=tuple(notes),
            _warnings=tuple(cautions),
            _layout=layout,
            _segments=self._store,
            _events=_table(events, layout),
            _source=content,
            _span=range(dataset.rows),
        )

    def _counted_law(self, events: list[Event], is_steady: bool) -> dict[str, float]:
        if not is_steady:
            count, total, squares = self._gap_moments
            return {"spread": float(np.sqrt(max(count * squares / total**2 - 1, 1e-4)))}
        sizes = np.nan_to_num([event.size for event in events if event.kind == "loss" and event.is_likely], nan=1)
        return {
            "loss": len(sizes) / self._content.dataset.rows,
            "burst": float(1 - len(sizes) / sizes.sum()) if len(sizes) else 0.0,
        }


def _times(segments: Segments, events: list[Event]) -> list[float]:
    """Each event begins a segment. A run of swapped rows has the time of the row that belongs in its first place."""
    places = np.searchsorted(segments.row, [event.row for event in events], "right") - 1
    is_order = np.array([event.kind == "order" for event in events], bool)
    times: list[float] = segments.time[
        places + np.broadcast_to(segments.moved, segments.row.shape)[places] * is_order
    ].tolist()
    return times


def _table(events: list[Event], layout: Layout) -> pd.DataFrame:
    """In the order of the input's rows, which it names."""
    rows, kinds, sizes, probabilities, times, likely, earlier, later = (
        zip(*events, strict=True) if events else [()] * len(Event._fields)
    )
    places = np.array(rows, np.int64)
    input_rows = layout.input_rows(places)
    ends = [
        layout.input_rows(end) for end in (places - np.array(earlier, np.int64), places + np.array(later, np.int64))
    ]
    order = np.argsort(input_rows, kind="stable")
    columns = {
        "row": input_rows,
        "time": np.array(times, float) + layout.origin,
        "kind": np.array(kinds, str),
        "size": np.array(sizes, float),
        "probability": np.array(probabilities, float),
        "row_low": np.minimum(*ends),
        "row_high": np.maximum(*ends),
        "is_likely": np.array(likely, bool),
    }
    return pd.DataFrame({name: column[order] for name, column in columns.items()}, copy=False)
