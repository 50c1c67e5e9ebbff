"""An evenly spaced table from rows at their recovered times."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from strode.analysis.content import content_of
from strode.data import Floats, Timing, basis_of
from strode.data.events import MOST_DISPLACED
from strode.errors import StrodeError
from strode.io.columns import columns_of
from strode.io.numbers import to_numbers
from strode.repair.antialiasing import HALF_WIDTH, low_passed
from strode.repair.even_rows import SAME_TIME, EvenRows, check_output_size
from strode.repair.markers import placed_markers
from strode.repair.plan import losses_before
from strode.repair.tables import repaired_table
from strode.support.checks import check_positive

PART_CELLS = 2_000_000
SAME_RATE = 0.95
"""Above this share of the recording's rate, nothing is filtered: 250 Hz is no lower than a real 250.3."""


def resample(timing: Timing, to_rate: float | None = None, *, prefix: str = "") -> pd.DataFrame:
    """The signal, its markers and the added columns. The index is the nearest input row, unless a row is invented."""
    return pd.concat(
        part.table.iloc[part.kept].pipe(_renumbered, part.start) for part in parts(timing, to_rate, prefix)
    )


class Part(NamedTuple):
    """The repair of some successive rows, with a margin on each side. `kept` leaves out those margins."""

    start: int
    timing: Timing
    table: pd.DataFrame
    rows: EvenRows
    kept: slice


def parts(timing: Timing, to_rate: float | None, prefix: str) -> Iterator[Part]:
    """The repair, a bounded number of rows at a time."""
    is_single = not content_of(timing).dataset.template.is_permuted
    if to_rate is not None:
        check_rate(to_rate, timing.unit == "seconds")
    per_step = 1.0 if to_rate is None else to_rate * timing._layout.step
    check_output_size(len(timing) * per_step, len(timing.columns))
    margin = MOST_DISPLACED + int(2 * HALF_WIDTH / per_step)
    length = max(4 * margin, int(PART_CELLS / (len(timing.columns) + 4) / max(1, per_step)))
    count, origin = max(1, round(len(timing) / length)) if is_single else 1, None
    for start, stop in pairwise(np.linspace(0, len(timing), count + 1).astype(int).tolist()):
        first = max(0, start - margin)
        part = timing._part(first, min(len(timing), stop + margin))
        table, rows = resampled(part, to_rate, prefix, origin)
        origin = rows.times[0] if origin is None else origin
        edges = (
            None if row in (0, len(timing)) else int(np.ceil(rows.slots[row - first] - SAME_TIME))
            for row in (start, stop)
        )
        yield Part(first, part, table.iloc[::-1] if timing._layout.template.is_reversed else table, rows, slice(*edges))


def _renumbered(table: pd.DataFrame, start: int) -> pd.DataFrame:
    return table.set_axis(table.index + start)


def resampled(
    timing: Timing, to_rate: float | None, prefix: str, origin: float | None = None
) -> tuple[pd.DataFrame, EvenRows]:
    basis = basis_of(timing)
    if to_rate is None:
        rows, per_step = EvenRows.with_lost_rows(timing), 1.0
        values, spreads = _values(rows, _cells_as_numbers(timing), fills_cells=False)
    else:
        check_rate(to_rate, timing.unit == "seconds")
        rows, per_step = EvenRows.at_rate(timing, to_rate, origin), to_rate * basis.step
        values, spreads = (
            _filtered(timing, rows, per_step) if per_step < SAME_RATE else _values(rows, basis.recording.values)
        )
    invented = (rows.distance >= min(1, 1 / per_step) * (0.5 - SAME_TIME)) & ~rows.copied
    added = {"time_est": rows.times, "invented": invented}
    if to_rate is None:
        added["after_break"] = losses_before(timing, basis.recording.input_rows)[1][rows.real[rows.nearest]] & ~invented
    table = repaired_table(timing, rows.sequence, values, spreads, added, prefix)
    markers, after = placed_markers(timing, rows), len(timing.columns) + (basis.recording.by is not None)
    table = pd.concat(
        [table.iloc[:, :after], markers.drop(columns=table.columns, errors="ignore"), table.iloc[:, after:]], axis=1
    )
    sources = pd.arrays.IntegerArray(basis.recording.input_rows[rows.real[rows.nearest]], invented)
    return table.set_axis(pd.Index(sources, name="input_row")), rows


def check_rate(to_rate: float, has_scale: bool) -> None:
    check_positive(to_rate, "--to-rate")
    if not has_scale:
        raise StrodeError(
            "--to-rate is in hertz, so the times need a scale: give --rate, --duration, --stamps or --anchors"
        )


def _cells_as_numbers(timing: Timing) -> Floats:
    """The recording's values, with the points that a pose tracker was unsure of."""
    table, order = columns_of(timing._basis.stream), timing._basis.recording.input_rows
    columns = [to_numbers(table.column(name), name) for name in timing.columns]
    return np.array(columns, float).reshape(len(columns), len(order)).T[order]


def _values(rows: EvenRows, known: Floats, fills_cells: bool = True) -> tuple[Floats, Floats]:
    """Values and standard deviations. `known` has the recording's rows."""
    values = known[rows.real[rows.nearest]]
    unknown = (~rows.copied[:, None] | (np.isnan(values) & fills_cells)) & ~rows.in_outage[:, None]
    values[rows.in_outage] = np.nan
    spreads = np.where(np.isnan(values), np.nan, 0.0)
    if len(asked := np.flatnonzero(unknown.any(1))):
        from strode.repair.filling import Filler  # Here, since SciPy takes long to import.

        predicted = Filler.fit(rows.series).fill(rows.series, rows.places.take(asked))
        filled, doubt = rows.series.in_units(*predicted, values[asked])
        values[asked] = np.where(unknown[asked], filled, values[asked])
        spreads[asked] = np.where(unknown[asked], doubt, spreads[asked])
    return values, spreads


def _filtered(timing: Timing, rows: EvenRows, per_step: float) -> tuple[Floats, Floats]:
    """The recording is repaired at its own rate, and each stretch between its outages is filtered down."""
    own = EvenRows.at_rate(timing, 1 / timing._basis.step)
    fine, sequences = np.hstack(_values(own, timing._basis.recording.values)), np.arange(own.sequence[-1] + 1)
    orientations, width = rows.series.orientations, fine.shape[1] // 2
    fine[:, :width] = orientations.unwrapped(fine[:, :width])
    own_starts, starts = np.searchsorted(own.sequence, sequences), np.searchsorted(rows.sequence, sequences)
    positions = own_starts[rows.sequence] + (np.arange(len(rows.times)) - starts[rows.sequence]) / per_step
    positions += (rows.times[0] - own.times[0]) / timing._basis.step
    nearest = np.minimum(positions.round().astype(np.int64), np.append(own_starts[1:], len(fine))[rows.sequence] - 1)
    stretch = np.cumsum((np.diff(own.sequence, prepend=0) > 0) | np.diff(own.in_outage, prepend=False))
    result = np.full((len(positions), fine.shape[1]), np.nan)
    for asked in np.split(np.arange(len(nearest)), np.flatnonzero(np.diff(stretch[nearest])) + 1):
        first, stop = np.searchsorted(stretch, stretch[nearest[asked[0]]] + np.arange(2))
        result[asked] = low_passed(fine[first:stop], positions[asked] - first, 1 / per_step)
    values, spreads = np.hsplit(result, 2)
    return orientations.wrapped(values, timing._basis.recording.values[rows.real[rows.nearest]]), np.abs(spreads)
