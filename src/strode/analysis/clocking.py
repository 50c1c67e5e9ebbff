"""Reading a stream's clock block by block, and cutting each block into stretches that are settled or in doubt."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from strode.analysis.accounted import Accounted, take_out
from strode.analysis.content import FEWEST_SCREENED_ROWS, Content
from strode.analysis.dataset import Block, Dataset
from strode.analysis.questions import questioned, standing_in
from strode.analysis.settings import Settings
from strode.clock.counts import Counts, read_counts
from strode.clock.hints.registry import Trait
from strode.clock.sampling import records_gaps
from strode.clock.schedule import FEWEST_PAUSES, Schedule, find_schedule, long_gaps
from strode.clock.settling import Settlement, is_scheduled, settle
from strode.clock.straight import straight_pieces
from strode.content.model import Model
from strode.content.screen import Screen
from strode.data import TABLE, Flags, Readings
from strode.data.events import MOST_DISPLACED, run_edges, widened
from strode.data.piece import Piece
from strode.data.types import IRREGULAR, STEADY
from strode.priors.drops import Drops
from strode.priors.jitter import Jitter
from strode.priors.poisson import Poisson
from strode.training.holdout import FEWEST_GAPS

MARGIN_ROWS = MOST_DISPLACED
"""The posterior sees so many settled rows on each side of a doubt. They show it the clock's rate and noise."""
QUIET_ROWS = 128
MOST_SCHEDULE_ROWS = 4_000_000
WIDEST_JITTER = 0.9
"""Gaps that vary more, for their mean, are described as Poisson's."""


class Stretch(NamedTuple):
    """Its first row is the last of the stretch before it."""

    block: Block
    span: slice
    clock: Settlement
    filler: Flags | None
    """Flags on the block's rows. None if the stretch is in doubt."""
    start: Readings | None
    """The clock whose first reading is the first row's time, where the rows are placed without it."""
    accounted: Accounted | None

    def restored(self, piece: Piece) -> tuple["Stretch", Piece]:
        """With what was taken out of the block put back."""
        if self.accounted is None:
            return self, piece
        whole = self._replace(block=self.accounted.whole, span=self.accounted.whole_span(self.span))
        return whole, self.accounted.restored(piece, self.span)


def known_law(dataset: Dataset, settings: Settings) -> str:
    """The gap law, if the user, a model or the format says it. Otherwise "auto"."""
    if isinstance(dataset.wanted, Model):
        return dataset.wanted.law
    if settings.gaps != "auto":
        return settings.gaps
    is_declared = dataset.stream.rate and dataset.stream.steady and dataset.stream.frames is None
    # Events are numbered too, so beside stamps a counter that was only found says nothing of the sampling.
    counts = set(dataset.hints.that(Trait.COUNTS)) - (
        dataset.hints.suggested if "stamps" in dataset.hints.values else set()
    )
    return Drops.name if is_declared or counts else "auto"


def stretches(content: Content) -> Iterator[Stretch]:
    """In order. The first block's clock settles `content.law`, if it can."""
    dataset, progress = content.dataset, content.settings.budget.progress
    first = _next_block(dataset, 0, None)
    block, start = first, _computed_stamps(dataset, first)
    is_measured = start is None
    sampling = _known_sampling(content)
    content.schedule = _schedule(dataset, first) if is_measured and content.law in ("auto", Drops.name) else None
    sampling = STEADY if content.schedule else sampling
    while True:
        progress("Reading the clock", block.start / dataset.rows)
        placed, accounted = take_out(block, content.schedule) if is_measured else (_by_rate(block, start), None)
        clock = questioned(_settled(placed, content, sampling, is_measured), placed.recording)
        if block is first:
            _settle_law(content, clock)
        filler = None if clock.ticks.doubt.all() else standing_in(clock, placed.recording, placed.hints["stamps"])
        is_last = block.start + block.rows == dataset.rows
        unread = None if is_measured or placed is block else start
        for span, is_in_doubt in _spans(clock.ticks.doubt, placed.rows if is_last else _cut(placed, clock.ticks.doubt)):
            yield Stretch(placed, span, clock, None if is_in_doubt else filler, unread, accounted)
        if is_last:
            return
        sampling = clock.sampling or (STEADY if content.law == Drops.name else None)
        block = _next_block(dataset, block.start + (accounted.whole_span(span) if accounted else span).stop - 1, block)


def _schedule(dataset: Dataset, block: Block) -> Schedule | None:
    """A block may hold too few bursts to show one, so more stamps are read while they have long gaps."""
    if block.hints["stamps"] is None or len(block.recording.lengths) > 1 or dataset.is_coupled:
        return None
    seconds = block.hints["stamps"].seconds
    while dataset.stream.steady and (is_long := long_gaps(seconds)) is not None:
        if len(seconds) >= min(dataset.rows, MOST_SCHEDULE_ROWS) or is_long.sum() > 4 * FEWEST_PAUSES:
            return find_schedule(seconds, is_long)
        block = _next_block(dataset, len(seconds) - 1, block, signal=False)
        seconds = np.append(seconds, block.hints["stamps"].seconds[1:])
    return None


def _next_block(dataset: Dataset, start: int, earlier: Block | None, signal: bool = True) -> Block:
    """The last takes up any short remainder, which could not show its clock well."""
    is_last = dataset.rows - start < 1.5 * dataset.block_rows
    return dataset.block(start, dataset.rows if is_last else start + dataset.block_rows, earlier, signal)


def _known_sampling(content: Content) -> str | None:
    return STEADY if content.law == Drops.name else None if content.dataset.stream.steady else IRREGULAR


def _settle_law(content: Content, clock: Settlement) -> None:
    if content.law != "auto":
        return
    is_presumed = content.settings.presumes_steady or content.dataset.hints.that(Trait.COUNTS)
    if clock.sampling == STEADY or (clock.sampling is None and is_presumed):
        content.law = Drops.name
    elif clock.sampling == IRREGULAR:
        rises = np.zeros(0) if clock.seconds is None else np.diff(clock.seconds)[clock.ticks.gaps[1:] > 0]
        content.law = Jitter.name if len(rises) and rises.std() < WIDEST_JITTER * rises.mean() else Poisson.name


def _settled(block: Block, content: Content, sampling: str | None, is_measured: bool) -> Settlement:
    recording, hints = block.recording, block.hints
    nothing = Settlement.nothing(np.diff(recording.sequence, prepend=-1) > 0, sampling)
    if content.dataset.is_coupled:
        return nothing
    if sampling is None and hints["stamps"] and records_gaps(recording.values, hints["stamps"].seconds):
        sampling = IRREGULAR
    counts = None if hints["counter"] is None else read_counts(hints["counter"], recording.sequence, hints["packet"])
    if counts and hints["stamps"] is None and _is_row_number(counts, block) and block.rows > FEWEST_GAPS:
        return nothing
    is_idle = hints["stamps"] is not None and not is_measured
    if is_idle and (counts is None or not _is_unbroken(counts) or _is_row_number(counts, block)):
        return nothing
    found = settle(hints["stamps"], counts, recording.lengths, sampling, hints["rate"] and 1 / hints["rate"])
    if content.law not in ("auto", Drops.name) and found.sampling != IRREGULAR:
        return nothing
    witnesses = ("counter",) if is_idle else found.witnesses
    return found._replace(witnesses=witnesses, notes=(*hints.notes, *(counts.notes if counts else ())))


def _is_unbroken(counts: Counts) -> bool:
    rises = np.diff(counts.ticks)
    return bool(((rises % counts.modulus if counts.modulus else rises) == 1).all())


def _is_row_number(counts: Counts, block: Block) -> bool:
    return not counts.modulus and counts.ticks[0] - block.start in (0, 1) and _is_unbroken(counts)


def _computed_stamps(dataset: Dataset, block: Block) -> Readings | None:
    """The first stamp and the next one's due, if all rise so evenly that they may have been computed from the rows."""
    stamps = block.hints["stamps"]
    if stamps is None or dataset.rows <= FEWEST_GAPS:
        return None
    first = int(np.isfinite(stamps.seconds).argmax())
    while straight_pieces(block.hints["stamps"], block.recording.sequence) is not None:
        if block.start + block.rows == dataset.rows:
            seconds = block.hints["stamps"].seconds
            last = len(seconds) - 1 - int(np.isfinite(seconds[::-1]).argmax())
            period = (seconds[last] - stamps.seconds[first]) / (block.start + last - first)
            due = stamps.seconds[first] + period * (np.arange(2) - first)
            return None if is_scheduled(stamps, period) else replace(stamps, seconds=due)
        block = _next_block(dataset, block.start + block.rows - MARGIN_ROWS, block, signal=False)
    return None


def _by_rate(block: Block, start: Readings | None) -> Block:
    """Computed stamps give a start and a rate. A long stream is then screened like any other that has no clock."""
    is_long = block.start + block.rows > FEWEST_SCREENED_ROWS and block.recording.kind == TABLE
    if start is None or not is_long or len(block.recording.lengths) > 1 or block.recording.is_permuted:
        return block
    pieces = straight_pieces(block.hints["stamps"], block.recording.sequence)
    if set(block.hints.that(Trait.POSITIONS)) - {"stamps", "counter"} or pieces is None or pieces.any():
        return block
    note = "the stamps rise evenly, as if computed from the row number, so they give only the start and the rate"
    hints = block.hints.without("stamps").with_values(rate=block.hints["rate"] or 1 / float(np.diff(start.seconds)[0]))
    return block._replace(hints=replace(hints, notes=(*hints.notes, note)))


def _cut(block: Block, doubt: Flags) -> int:
    """The row from which the next block takes over. The content sees less at a cut, so it must look plain there."""
    stop = block.rows - MARGIN_ROWS
    values = block.recording.values[stop - MARGIN_ROWS : stop]
    if not doubt[stop] or not values.size:
        return stop
    surprise = Screen.fit(values).surprise(values).reshape(-1, QUIET_ROWS).max(1)
    return stop - MARGIN_ROWS + int(surprise.argmin()) * QUIET_ROWS + QUIET_ROWS // 2


def _spans(doubt: Flags, stop: int) -> Iterator[tuple[slice, bool]]:
    """Up to `stop`, each with whether it is in doubt. The rest is left for the next block, which sees beyond."""
    rows = len(doubt)
    # A short settled stretch between doubts is not worth a piece of its own.
    is_clear = ~widened(doubt, 3 * MARGIN_ROWS // 2)
    windows = run_edges(~widened(is_clear, MARGIN_ROWS // 2)).tolist()
    if stop < rows:
        stop = min([stop, *(start + 1 for start, end in windows if rows // 2 < start < stop < end)])
    row = 0
    for start, end in windows:
        if start + 1 >= stop:
            break
        if start > row:
            yield slice(row, start + 1), False
        yield slice(start, min(end, stop)), True
        row = min(end, stop) - 1
    if row + 1 < stop or not row:
        yield slice(row, stop), False
