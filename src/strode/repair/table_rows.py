"""The rows of an output table, in the order of the input's. Several devices may have written into one."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from strode.analysis.content import content_of
from strode.data import Floats, Ints, Stream, Timing
from strode.data.events import MOST_DISPLACED
from strode.data.table import spans
from strode.data.timing import OUTPUT_COLUMNS
from strode.io.writer import TableBlock
from strode.repair.cells import Gaps, Inventor
from strode.repair.inserting import Inserter
from strode.repair.resampling import parts
from strode.repair.tables import added_columns

WRITTEN_CELLS = 2_000_000
BESIDE = 1e-6
"""In rows: enough to set an inserted row on one side of a real one."""


class Placed(NamedTuple):
    block: TableBlock
    places: Floats
    """Where each row stands among those of the input's table. An inserted one is between two."""
    times: Floats

    def take(self, rows: Ints | slice) -> "Placed":
        source, cells, added = self.block
        return Placed(TableBlock(source[rows], cells.iloc[rows], added.iloc[rows]), self.places[rows], self.times[rows])


def retimed_rows(timing: Timing, reorder: bool, prefix: str) -> Iterator[Placed]:
    stream = timing._layout.stream
    for start, stop in spans(0, len(timing), WRITTEN_CELLS // (len(stream.columns) + len(OUTPUT_COLUMNS))):
        rows = timing._true_order(start, stop) if reorder else np.arange(start, stop)
        span = int(rows.min()), int(rows.max()) + 1
        cells, added = stream.cells(*span), timing.to_frame(*span)
        cells, added = (cells.loc[rows], added.loc[rows]) if reorder else (cells, added)
        block = TableBlock(rows, cells, added.add_prefix(prefix))
        yield _in_table(stream, Placed(block, np.arange(start, stop, dtype=float), added.time_est.to_numpy()))


def repaired_rows(timing: Timing, prefix: str, counts: dict[str, int]) -> Iterator[Placed]:
    """`counts` gains the rows that were written, invented and left empty, and the breaks."""

    def blocks() -> Iterator[Placed]:
        for rows in Inserter(timing):
            flags = {"invented": rows.source < 0, "after_break": rows.after_break}
            for name, count in (flags | {"written": len(rows.source), "empty": rows.empty}).items():
                counts[name] += int(np.sum(count))
            added = added_columns(timing, rows.spreads, {"time_est": rows.times, **flags}, prefix)
            yield Placed(TableBlock(rows.source, rows.cells, added), rows.places, rows.times + timing._layout.origin)

    if not timing._layout.template.is_permuted:
        return (_in_table(timing._layout.stream, placed) for placed in blocks())
    whole = _joined([*blocks()])
    order = np.argsort(whole.places, kind="stable")
    pieces = spans(0, len(order), max(MOST_DISPLACED, WRITTEN_CELLS // whole.block.cells.shape[1]))
    return (_in_table(timing._layout.stream, whole.take(order[slice(*span)])) for span in pieces)


def rows_at_rate(timing: Timing, to_rate: float, prefix: str, counts: dict[str, int]) -> Iterator[Placed]:
    """As `repaired_rows`. Several devices' rows go in the order of their times."""
    inventor, direction = Inventor(content_of(timing).dataset), -1 if timing._layout.template.is_reversed else 1
    for part in parts(timing, to_rate, prefix):
        even, rows, basis = part.table.iloc[::direction], part.rows, part.timing._basis
        is_invented, ahead = np.asarray(even.index.isna()), rows.places.ahead
        before = rows.places.row[is_invented]
        shares = (ahead / rows.series.span(rows.places))[is_invented]
        gaps = Gaps(before, np.minimum(before + 1, len(rows.real) - 1), 0 * before, 0 * before, shares)
        real = basis.stream.cells().iloc[basis.recording.input_rows[rows.real]].reset_index(drop=True)
        real, names = real.set_axis(list(basis.stream.columns), axis=1), basis.stream.source.labels
        others = real.drop(columns=even.columns, errors="ignore")
        others = inventor.extended(others, gaps, {}) if len(before) else others
        others = others.iloc[np.where(is_invented, len(real) + np.cumsum(is_invented) - 1, rows.nearest)]
        table = pd.concat([others.reset_index(drop=True), even.reset_index(drop=True)], axis=1)
        table = table.iloc[part.kept].iloc[::direction]
        counts["written"] += len(table)
        counts["invented"] += int(is_invented[part.kept].sum())
        counts["empty"] += int(rows.in_outage[part.kept].sum())
        cells, times = table[real.columns].set_axis(list(names), axis=1), table[f"{prefix}time_est"].to_numpy()
        if len(table):
            block = TableBlock(np.full(len(table), -1), cells, table.drop(columns=real.columns))
            yield Placed(block, times if direction > 0 else -times, times)


def _in_table(stream: Stream, placed: Placed) -> Placed:
    if (rows := stream.table_rows) is None:
        return placed
    source, before = placed.block.source, placed.places.astype(np.int64)
    ahead = (placed.places - before) * (rows.take(before + 1, mode="clip") - rows[before])
    places = np.asarray(rows[before] + ahead, float)
    return Placed(placed.block._replace(source=np.where(source < 0, -1, rows[source])), places, placed.times)


def merged(streams: Sequence[Iterable[Placed]]) -> Iterator[TableBlock]:
    """One table. Every block has the added columns of all the streams."""
    if len(streams) == 1:
        yield from (placed.block for placed in streams[0])
        return
    waiting = {rest: next(rest) for rest in map(iter, streams)}
    names = list(dict.fromkeys(name for placed in waiting.values() for name in placed.block.added))
    while waiting:
        reached = min(placed.places[-1] for placed in waiting.values())
        ready = []
        for rest, placed in [*waiting.items()]:
            cut = int(np.searchsorted(placed.places, reached, "right"))
            ready += [placed.take(slice(cut))] * bool(cut)
            if following := placed.take(slice(cut, None)) if cut < len(placed.places) else next(rest, None):
                waiting[rest] = following
            else:
                del waiting[rest]
        whole = _joined(ready)
        real = np.flatnonzero(whole.block.source >= 0)
        real = real[np.argsort(whole.places[real])]
        places = [_by_time(part, whole.times[real], whole.places[real]) if len(real) else part.places for part in ready]
        block = whole.take(np.argsort(np.concatenate(places), kind="stable")).block
        yield block._replace(added=block.added.reindex(columns=names))


def _by_time(part: Placed, times: Floats, places: Floats) -> Floats:
    """Inserted rows go among the other devices' by their time, though never past a row of their own device."""
    real = pd.Series(part.places).where(part.block.source >= 0)
    wanted = np.interp(part.times, np.maximum.accumulate(times), places, places[0] - BESIDE, places[-1] + BESIDE)
    wanted = np.fmin(np.fmax(wanted, real.ffill() + BESIDE), real.bfill() - BESIDE)
    return np.where(real.isna(), wanted, real)


def _joined(parts: Sequence[Placed]) -> Placed:
    blocks, places, times = zip(*parts, strict=True)
    source, cells, added = zip(*blocks, strict=True)
    block = TableBlock(np.concatenate(source), pd.concat(cells), pd.concat(added))
    return Placed(block, np.concatenate(places), np.concatenate(times))
