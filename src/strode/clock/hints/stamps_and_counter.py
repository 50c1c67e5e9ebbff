"""The options of the clock model. The counter, the stamps and the packet size are weighed together, once."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from strode.clock.counts import Counts, find_wrap, read_counts
from strode.clock.envelope import resolves_a_tick
from strode.clock.hints.base import Hint, Hints, listed_rows
from strode.clock.hints.times import MOST_GARBLED, legible, parse_times, stamp_cells
from strode.clock.stamps import spacing, unwrapped
from strode.clock.straight import straight_pieces, unstraightened, with_straight_stamps
from strode.data import Floats, Ints, Readings, Recording, known_pairs
from strode.data.events import Arrangement
from strode.errors import StrodeError
from strode.inference.position_model import PositionModel
from strode.inference.timeline import Timeline
from strode.io.columns import Columns
from strode.io.numbers import to_numbers
from strode.support.checks import check_count
from strode.training.holdout import FEWEST_GAPS

DISBELIEF_NATS = 3.0
JUDGED_ROWS = 40_000
"""So many of a block's rows show whether a column is a clock at all."""


class _Clock(Hint):
    """Whichever of these hints comes last in the registry acts for all."""

    def _acts(self, hints: Hints) -> bool:
        return type(self) is [type(hint) for _, hint in hints if isinstance(hint, _Clock)][-1]

    def arrange(self, recording: Recording, hints: Hints) -> Arrangement | None:
        counter, stamps = hints["counter"], hints["stamps"]
        if not self._acts(hints) or (counter is None and stamps is None) or not recording.columns:
            return None
        from strode.clock.order import arrange

        return arrange(recording, counter, stamps)

    def weigh(self, model: PositionModel, hints: Hints) -> PositionModel:
        if not self._acts(hints):
            return model
        stamps, packet, sequence, error = hints["stamps"], hints["packet"], model.transitions.sequence, 0.0
        counts = None if hints["counter"] is None else read_counts(hints["counter"], sequence, packet)
        if counts and _is_row_number(counts, model):
            note = "the counter never skips though the content shows losses, as if computed from the row number"
            model, counts = model.adding(notes=[f"{note}, so it was ignored"]), None
        # Stamps that put rows back in order were measured, however even they are.
        # A few with no content to doubt them are taken at their word.
        is_measured = (model.rearranged and not counts) or (len(sequence) <= FEWEST_GAPS and not model.gaps.information)
        piece = straight_pieces(stamps, sequence) if stamps and not is_measured else None
        straight = stamps if piece is not None and piece[-1] == sequence[-1] else None
        if straight:
            stamps = None
        elif piece is not None:
            stamps, error = unstraightened(model, stamps, piece)
            model = model.adding(
                notes=["the stamps rise evenly between their breaks, as if a loader had straightened them"]
            )
        if stamps or counts or packet:
            from strode.clock.observations import fitted_clock
            from strode.clock.posterior import with_clock

            fitted = fitted_clock(model, stamps, counts, packet and int(packet), error)
            model = with_clock(model.adding(notes=counts.notes if counts else ()), fitted, stamps, hints)
        return with_straight_stamps(model, straight) if straight else model


def _is_row_number(counts: Counts, model: PositionModel) -> bool:
    """A counter that neither wraps nor skips may be no counter. It is doubted if the content plainly shows losses."""
    earlier, later = known_pairs(counts.ticks, model.transitions.sequence)
    if counts.modulus or model.rearranged or (counts.ticks[later] - counts.ticks[earlier] != later - earlier).any():
        return False
    kept = model.transitions.steps[~model.transitions.first, 0].astype(float)
    return bool(np.log(kept / kept.mean()).sum() < -DISBELIEF_NATS and kept.min() < 0.1)


class Packet(_Clock):
    def check(self, value: int) -> None:
        check_count(value, "--packet", 1, 100_000)


class Counter(_Clock):
    def parse(self, cells: pd.Series, table: Columns, hints: Hints, notes: list[str]) -> Floats:
        counts = to_numbers(legible(cells, "counter", notes), str(cells.name))
        if counts is None or np.isnan(counts).all():
            raise StrodeError("--counter: the column holds no numbers")
        odd = np.flatnonzero((np.abs(counts) > 2**53) | (np.floor(counts) < counts))
        if len(odd) > MOST_GARBLED * len(counts):
            advice = "" if hints["stamps"] is not None else "; for times, use --stamps"
            raise StrodeError(f"--counter, row {cells.index[odd[0]] + 1}: {counts[odd[0]]:g} is not a count{advice}")
        if len(odd):
            counts = np.where(np.isin(np.arange(len(counts)), odd), np.nan, counts)
            notes.append(
                f"the counter is no whole number in {listed_rows(np.asarray(cells.index[odd]))}, and was ignored there"
            )
        counts = counts[table.order]
        with _naming("--counter", cells):
            find_wrap(counts[:JUDGED_ROWS], table.sequence[:JUDGED_ROWS])
        return counts

    def shows_losses(self, line: Timeline, hints: Hints, sequence: Ints) -> bool:
        return True


class Stamps(_Clock):
    def cells(self, column: Any, table: Columns, hints: Hints, notes: list[str]) -> pd.Series:
        return stamp_cells(column, table, hints, notes)

    def parse(self, cells: pd.Series, table: Columns, hints: Hints, notes: list[str]) -> Readings:
        stamps, modulus = unwrapped(
            parse_times(legible(cells, "stamps", notes), "stamps", table, hints, notes), table.sequence
        )
        with _naming("--stamps", cells):
            spacing(stamps.seconds[:JUDGED_ROWS], table.sequence[:JUDGED_ROWS])
        notes += [f"the stamps wrap every {modulus:.10g} s"] * bool(modulus)
        return stamps

    def shows_losses(self, line: Timeline, hints: Hints, sequence: Ints) -> bool:
        """Many even stamps may have been computed from the row number."""
        stamps = hints["stamps"]
        if straight_pieces(stamps, sequence) is not None:
            return len(sequence) <= FEWEST_GAPS
        return resolves_a_tick((stamps.seconds - line.path) / line.step)

    def describe(self, line: Timeline, hints: Hints, input_rows: Ints) -> list[str]:
        stamps, back = hints["stamps"], line.jumps < 0
        before = np.minimum(-line.jumps, np.abs(stamps.origin + line.times.value))
        zero = back & (np.abs(stamps.origin + stamps.seconds) <= 0.05 * before)
        kinds = ("restarts at zero", zero), ("jumps back", back & ~zero), ("jumps forward", line.jumps > 0)
        notes = [
            f"the stamps' clock {words} at {listed_rows(input_rows[rows])}; time goes on from before"
            for words, rows in kinds
            if rows.any()
        ]
        changes = [event for event in line.events if event.kind == "rate" and event.probability > 0.5]
        return notes + [
            f"the rate changes to {new.size:.5g} Hz at row {input_rows[new.row] + 1}" for new in changes[:5]
        ]


@contextmanager
def _naming(flag: str, cells: pd.Series) -> Iterator[None]:
    try:
        yield
    except StrodeError as error:
        named = f"{flag}: column {cells.name!r}" if cells.name else f"{flag}: the column"
        raise type(error)(str(error).replace(f"{flag}: the column", named)) from None


class Reorder(Hint):
    def check(self, value: bool) -> None:
        if not isinstance(value, bool | np.bool_):
            raise StrodeError(f"--reorder is True or False; got {value!r}")

    def describe(self, line: Timeline, hints: Hints, input_rows: Ints) -> list[str]:
        idle = hints["counter"] is None and hints["stamps"] is None
        return ["no rows were reordered, since only --counter or --stamps can show their order"] * idle
