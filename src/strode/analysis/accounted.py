"""What the stamps account for outright: a clock that was set, rows stored twice and planned pauses.

These are taken out of a block before its ticks are counted, and put back into the result.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from strode.analysis.dataset import Block
from strode.clock.overlaps import stored_twice
from strode.clock.schedule import Schedule
from strode.clock.setting import first_setting, summer_time_steps
from strode.data import Flags, Floats, Ints
from strode.data.events import Event, runs_of
from strode.data.piece import Piece
from strode.data.segments import Segments, least_gap


class Accounted(NamedTuple):
    """`steps` and `pauses` are the seconds before each of the `kept` rows of the `whole` block."""

    whole: Block
    kept: Ints
    steps: Floats
    pauses: Floats
    setting: tuple[int, float] | None
    """See `first_setting`. The rows before it are put on the later clock."""

    def whole_span(self, span: slice) -> slice:
        return slice(
            int(self.kept[span.start]), self.whole.rows if span.stop == len(self.kept) else self.kept[span.stop - 1] + 1
        )

    def restored(self, piece: Piece, span: slice) -> Piece:
        """The piece of a `span` of the kept rows, on the rows and the clock of the whole."""
        whole = self.whole_span(span)
        rows, is_copy = self.kept[span] - whole.start, np.ones(whole.stop - whole.start, bool)
        is_copy[rows] = False
        steps, pauses = (np.append(0, part[span][1:]) for part in (self.steps, self.pauses))
        parts = piece.segments.split(np.flatnonzero((steps != 0) | (pauses != 0) | (np.diff(rows, prepend=-1) > 1)))
        paused = np.cumsum(pauses)[parts.row]
        parts = replace(
            parts,
            row=rows[parts.row],
            stop=len(is_copy),
            time=parts.time + paused + (self.steps + self.pauses)[: span.start + 1].sum(),
            gap=parts.gap + pauses[parts.row],
            tick=parts.tick + np.rint(paused / piece.step).astype(np.int64),
            jump=parts.jump + steps[parts.row],
            pause=pauses[parts.row],
        )
        events = [event.among(rows) for event in piece.events]
        events += [Event(int(rows[row]), "step", steps[row], 1.0) for row in np.flatnonzero(steps)]
        notes = ("the dates follow summer time; time goes on from before each change",) * bool(steps.any())
        if self.setting and whole.start < self.setting[0] < whole.stop:
            row, seconds = self.setting
            if row > 1:
                notes += (f"the clock was set before row {row + 1:,}, so earlier rows are timed back from there",)
                events.append(Event(row - whole.start, "step", seconds, 1.0))
            else:
                notes += ("stamps far from their neighbours were ignored (1 of them)",)
            parts = parts.split(np.array([row - whole.start]))
        parts = _with_copies(parts, is_copy, piece.step, self.whole.hints["stamps"].origin)
        return piece._replace(segments=parts, events=events + runs_of(is_copy, "duplicate"), notes=piece.notes + notes)


def take_out(block: Block, schedule: Schedule | None) -> tuple[Block, Accounted | None]:
    """The block that is left, whose stamps are on one clock that never pauses."""
    stamps, recording = block.hints["stamps"], block.recording
    if stamps is None or len(recording.lengths) > 1 or block.hints["anchors"] or block.hints["duration"]:
        return block, None
    if setting := first_setting(stamps) if block.start == 0 else None:
        stamps = replace(stamps, seconds=stamps.seconds + setting[1] * (np.arange(block.rows) < setting[0]))
    steps = summer_time_steps(stamps, [pause.length for pause in schedule.pauses] if schedule else ())
    seconds = stamps.seconds if steps is None else stamps.seconds - np.cumsum(steps)
    copies = np.zeros(block.rows, bool)
    if recording.can_reorder and not block.hints["reorder"]:
        copies = stored_twice(seconds, recording.values, block.hints["counter"], block.start == 0)
        # A block that ends among copies must still make headway.
        copies &= not (copies[-1] and copies.mean() > 0.5)
    if steps is None and not (schedule or setting or copies.any()):
        return block, None
    kept = np.flatnonzero(~copies)
    steps = np.zeros(len(kept)) if steps is None else np.diff(np.cumsum(steps)[kept], prepend=0)
    pauses = schedule.paused(seconds[kept]) if schedule else np.zeros(len(kept))
    hints = block.hints.take(kept).with_values(stamps=replace(stamps, seconds=seconds[kept] - np.cumsum(pauses)))
    return Block(block.start, recording.take(kept), hints), Accounted(block, kept, steps, pauses, setting)


def _with_copies(parts: Segments, is_copy: Flags, step: float, origin: float) -> Segments:
    """Each copy comes a negligible time after the row above it. So far they end segments, as if they took a tick."""
    if not is_copy.any():
        return parts
    parts = parts.split(np.flatnonzero(is_copy))
    rows = np.arange(len(is_copy))
    since = rows - np.maximum.accumulate(np.where(is_copy, 0, rows))
    least = min(least_gap(parts.time, step, origin), step / (2 * since.max()))
    copied, nth, above = is_copy[parts.row], since[parts.row], since[parts.row - 1]
    return replace(
        parts,
        time=parts.time - nth * (parts.period - least),
        tick=parts.tick - nth,
        gap=np.where(copied, least, parts.gap - above * least),
        filler=parts.filler | copied,
    )
