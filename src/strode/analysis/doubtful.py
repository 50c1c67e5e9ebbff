"""Placing rows that the clock leaves in doubt: the posterior of the gap law, the content's evidence and the hints."""

from dataclasses import replace

import numpy as np

from strode.analysis.assembly import as_arrived, row_events, row_segments, with_cleared_rows
from strode.analysis.content import Content
from strode.analysis.dataset import Block
from strode.analysis.losses import with_losses
from strode.analysis.reading import read_gaps
from strode.clock.hints.base import Hints
from strode.clock.hints.registry import Trait
from strode.clock.straight import straight_pieces
from strode.data import Flags, Ints, Recording
from strode.data.events import Arrangement
from strode.data.piece import Piece
from strode.data.segments import Segments
from strode.errors import StrodeError
from strode.inference.filler import FillerAssignment, assign_filler
from strode.inference.gap_posterior import GapPosterior
from strode.inference.intervals import MOST_LOST
from strode.inference.law_fitting import fit_law
from strode.inference.position_model import PositionModel
from strode.inference.positions import PositionTransitions
from strode.inference.timeline import Timeline, timeline_from_gaps, timeline_from_positions
from strode.priors.drops import Drops
from strode.priors.registry import candidates

SNAPPED = 0.98
"""Stamps whose resolution is this share of the period lie on its ticks."""
UNSEEN_LOSSES = 2.3
"""Where none was seen, a count that is 90% sure not to be passed."""


def place_doubtful(block: Block, doubt: Flags, content: Content) -> Piece:
    """`doubt` flags the rows whose gaps the clock does not settle."""
    model = content.calibrated
    block = block._replace(hints=under_law(model.law, block.hints))
    arrangement = block.hints.arrangement(block.recording)
    _, recording, hints = block.arranged(arrangement)
    if recording.lengths.max() < 2:
        raise StrodeError("too few rows: no sequence has two, so there is no gap to measure")

    # With no clock, every gap is in doubt. A cheap screen then clears most of them.
    screened = None if hints.that(Trait.POSITIONS) else content.screened(recording)
    doubt, power = screened or (doubt[arrangement.kept], 1.0)
    suspects = recording.suspected_filler
    is_stamped = bool(hints["stamps"]) and straight_pieces(hints["stamps"], recording.sequence) is None
    reading = read_gaps(content, recording, doubt, is_screened=bool(screened), is_stamped=is_stamped)
    asked, evidence = reading.asked, reading.evidence

    # Filler either stands in for a lost sample and takes up time, or was sent twice and takes none.
    content.settings.budget.progress("Placing the rows", 0.0)
    counted = hints["stamps"].seconds if hints["stamps"] and hints["stamps"].monotonic else hints["counter"]
    filler = assign_filler(recording, suspects, evidence, model.prior, model.grid, counted)
    rows = np.arange(len(asked))
    if screened:
        asked[[0, 1, -1]] = True
        rows = np.flatnonzero(asked)
        filler = FillerAssignment(filler.timed[rows], filler.filler[rows], filler.evidence[asked[filler.timed]])
        recording, arrangement = recording.take(rows), Arrangement.unchanged(len(rows))
    timed = np.flatnonzero(filler.timed)
    sequence, hints = recording.sequence[timed], hints.take(timed)

    # The law is fitted to these rows, and with the evidence gives the posterior of each gap.
    first = np.diff(sequence, prepend=-1) > 0
    laws = candidates(model.law)
    cleared = len(asked) - len(rows)
    law = reading.law or fit_law(laws[:2] if screened else laws, filler.evidence, first, model.grid, cleared)
    by_tones = reading.tones.noticed if reading.tones else 0.0
    information = max(model.calibration.information, by_tones)
    chain = law.chain(model.grid)
    gaps = GapPosterior(filler.evidence, sequence, chain, model.grid, information, rows[timed], bool(reading.tones))
    gaps.widen(max((source.widening for source in model.used), default=1.0))
    line, notes = _with_hints(gaps, hints, recording.input_rows[timed], recording is not block.recording)
    vague = gaps.vague & asked[rows][timed]
    witnesses = hints.showing_losses(line, sequence)
    line = with_losses(line, gaps, bool(witnesses) or _is_clocked(hints, sequence), bool(witnesses))

    arrived = recording if screened else block.recording
    clock = hints["anchors"] or hints["stamps"]
    segments = row_segments(line, arrangement, filler, vague, arrived.sequence, clock.origin if clock else 0.0)
    events = row_events(line, arrangement, filler, arrived.take(arrangement.order))
    if not any(event.is_likely for event in events if event.kind != "filler"):
        segments = _on_even_stamps(segments, block)
    if clock and clock.date is not None and clock.resolution >= max(1, SNAPPED * line.step):
        segments = _on_schedule(segments, clock.resolution)
    segments, events = as_arrived(segments, events, arrangement.order, bool(hints["reorder"]))
    steps = float(np.nansum(line.gaps.value) / line.step) + cleared
    if screened:
        seen = float(np.sum(segments.p_lost)) + UNSEEN_LOSSES
        unseen = min(MOST_LOST, seen * (1 / max(power * gaps.information, by_tones, 1e-12) - 1) / len(asked))
        segments = with_cleared_rows(segments, rows, unseen)
        events = [event.among(rows) for event in events]

    notes += _notes(recording, arrangement, hints, vague[np.cumsum(filler.timed) - 1], line)
    noticed = model.calibration.noticed and model.calibration.noticed * power
    if reading.tones:
        noticed = max(noticed or 0, by_tones)
        notes.append(reading.tones.describe(1 / line.step if hints.that(Trait.SECONDS) else None))
    parameters = law.describe() if screened or asked.all() else None
    return Piece(
        segments, events, line.step, steps, witnesses, noticed, gaps.information, parameters, (*content.notes, *notes)
    )


def _is_clocked(hints: Hints, sequence: Ints) -> bool:
    """Whether some hint speaks of where the rows are. Stamps on one straight line do not."""
    if (given := set(hints.that(Trait.POSITIONS))) != {"stamps"}:
        return bool(given)
    pieces = straight_pieces(hints["stamps"], sequence)
    return pieces is None or bool(pieces[-1] != sequence[-1])


def _on_schedule(segments: Segments, resolution: float) -> Segments:
    """Dates on a round schedule are exact, so a time that is next to one is that one."""
    shift = np.rint(segments.time / resolution) * resolution - segments.time
    if np.abs(shift).max() > (1 - SNAPPED) * resolution or np.any(segments.filler):
        return segments
    return replace(segments, time=segments.time + shift, gap=segments.gap + np.diff(shift, prepend=0), off_path=0.0)


def _on_even_stamps(segments: Segments, block: Block) -> Segments:
    """Even stamps may have been computed, but they stand where the content calls no loss. Its doubt stays."""
    stamps, sequence = block.hints["stamps"], block.recording.sequence
    if (
        stamps is None
        or _is_clocked(block.hints, sequence)
        or np.isnan(stamps.seconds).any()
        or not np.any(segments.tick)
    ):
        return segments
    first = np.searchsorted(sequence, sequence)
    time, gap = stamps.seconds, np.where(np.isnan(segments.gap), np.nan, np.diff(stamps.seconds, prepend=0))
    return replace(
        segments,
        time=time,
        early=(time - segments.time + segments.early).clip(min=0),
        late=(segments.time + segments.late - time).clip(min=0),
        gap=gap,
        shorter=(gap - segments.gap + segments.shorter).clip(min=0),
        longer=(segments.gap + segments.longer - gap).clip(min=0),
        lost=0,
        tick=segments.row - first,
        off_path=0.0,
    )


def under_law(law: str, hints: Hints) -> Hints:
    """Only a steady clock has samples to count. A counter that was found, and not asked for, is then left aside."""
    if law in (Drops.name, "auto"):
        return hints
    unused = hints.that(Trait.COUNTS)
    if counts := [name for name in unused if name not in hints.suggested]:
        raise StrodeError(
            f"{hints.flags(*counts[::-1])} can count samples only on a steady clock, which contradicts --gaps {law}"
        )
    notes = (f"the {name} was left aside, since it can count only on a steady clock" for name in unused)
    return replace(hints.without(*unused), notes=(*hints.notes, *notes))


def _with_hints(gaps: GapPosterior, hints: Hints, input_rows: Ints, is_rearranged: bool) -> tuple[Timeline, list[str]]:
    """Hints speak of sums of gaps, so each in turn weighs the rows' positions in time."""
    if hints.that(Trait.POSITIONS):
        positions = PositionModel(
            PositionTransitions.of(gaps.pmfs, gaps.sequence, gaps.grid), gaps, input_rows, is_rearranged
        )
        for _, hint in hints:
            positions = hint.weigh(positions, hints)
        line, notes = timeline_from_positions(positions), positions.notes
    else:
        line, notes = timeline_from_gaps(gaps, hints["rate"]), ()
    return line, [*hints.notes, *notes, *hints.describe(line, input_rows)]


def _notes(recording: Recording, arrangement: Arrangement, hints: Hints, vague: Flags, line: Timeline) -> list[str]:
    notes = recording.describe_vague(vague, line.p_lost is not None)
    if arrangement.moved.any():
        done = "were put back in order" if hints["reorder"] else "keep their places; --reorder puts them back in order"
        notes.append(f"the rows that arrived out of order {done}")
    return notes
