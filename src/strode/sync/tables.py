"""Aligned inputs as tables: each with its rows' new times, or all merged into one."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from strode.data import Floats, Timing
from strode.data.table import BLOCK_CELLS, spans, unique_names
from strode.data.timing import source_of
from strode.io.columns import check_names
from strode.io.limits import check_held
from strode.io.tables import table_ending, table_writer
from strode.io.writer import TableBlock
from strode.sync.aligning import Alignment
from strode.sync.device import SLOW_GAP, Device, is_event_list, marker_onsets, row_times
from strode.sync.features import LONGEST_BRIDGED

AVERAGED_FROM = 1.5
"""Where a merged row spans so many of a signal's, it takes their mean."""


def write_stream(alignment: Alignment, name: str, source: Path, path: Path) -> list[str]:
    """The stream's rows as they were, with their times on the reference's clock. Gives notes for the user."""
    timings = alignment._devices[1].timings
    stream = timings[name]._layout.stream
    check_names(stream.columns, list(alignment.to_frame(0, 0, name).columns))
    writer = table_writer(path)
    writer.check_size(stream.rows, len(stream.columns) + 4)
    blocks = (
        TableBlock(np.arange(*span), stream.cells(*span), alignment.to_frame(*span, name))
        for span in spans(0, stream.rows, BLOCK_CELLS // (2 * len(stream.columns) + 20))
    )
    if table_ending(source) and not name:
        return writer.write_back(source, stream, blocks, path)
    writer.write((block.whole() for block in blocks), path)
    return []


def merged(
    reference: Device, others: Mapping[str, Alignment], label: str, rate: float | None
) -> tuple[pd.DataFrame, bool]:
    """On the rows of the reference's longest stream, or on an even grid. Also says whether any marker lies outside.

    `label`, and the keys of `others`, go before the names of their inputs' columns.
    """
    base = max(reference.timings.values(), key=len)
    timings = [
        timing
        for device in (reference, *(a._devices[1] for a in others.values()))
        for timing in device.timings.values()
    ]
    start, stop = reference.extent
    rows = len(base) if rate is None else int((stop - start) * rate + 1e-6) + 1
    width = sum(len(timing._layout.stream.columns) for timing in timings)
    check_held(max(rows, *map(len, timings)), width, "one merged table")
    grid = row_times(base) if rate is None else start + np.arange(rows) / rate
    parts = [base._layout.stream.cells()] if rate is None else []
    parts.append(pd.DataFrame({"time_est": grid}))
    order, outside = np.argsort(grid, kind="stable"), False
    sources = [(label, None, reference), *((key, result, result._devices[1]) for key, result in others.items())]
    for key, result, device in sources:
        for name, timing in device.timings.items():
            if rate is None and timing is base:
                continue
            prefix = ".".join(filter(None, [key, name])) + "."
            columns = list(_columns(timing, result, grid[order]))
            parts += [pd.DataFrame({prefix + column: cells[np.argsort(order)]}) for column, cells, _ in columns]
            outside |= any(missed for *_, missed in columns)
    table = pd.concat(parts, axis=1)
    return table.set_axis(unique_names(table.columns), axis=1), outside


def _columns(timing: Timing, result: Alignment | None, grid: Floats) -> Iterator[tuple[str, np.ndarray, int]]:
    def mapped(times: Floats) -> Floats:
        return times if result is None else np.asarray(result.to_reference(times).time_est)

    times, stream = mapped(row_times(timing)), timing._layout.stream
    if is_event_list(timing) and timing._layout.step > SLOW_GAP:
        # Each row is an event, and nothing lies between two of them.
        for name, cells in stream.cells().items():
            yield str(name), *_on_nearest_rows(grid, times, cells.astype(object).fillna("").map(str).to_numpy())
        return
    for name in timing._layout.markers:
        onsets = marker_onsets(timing, name)
        yield name, *_on_nearest_rows(grid, mapped(onsets.time.to_numpy()), onsets.text.to_numpy())
    times, first = np.unique(times, return_index=True)
    if stream.frames is not None:
        yield "frame", np.rint(_interpolated(grid, times, first.astype(float))), 0
        return
    recording = source_of(timing).loaded(0, len(timing))[0]
    for name, values in zip(timing.columns, recording.values[np.argsort(recording.input_rows)[first]].T, strict=True):
        yield name, _interpolated(grid, times, values), 0


def _on_nearest_rows(grid: Floats, times: Floats, texts: np.ndarray) -> tuple[np.ndarray, int]:
    """Markers that fall on one row are joined."""
    half = np.median(np.diff(grid)) / 2 if len(grid) > 1 else 0
    inside = (times >= grid[0] - half) & (times <= grid[-1] + half)
    rows = np.searchsorted((grid[1:] + grid[:-1]) / 2, times[inside])
    joined = pd.Series(texts[inside], dtype=object).groupby(rows).agg("; ".join)
    return joined.reindex(range(len(grid)), fill_value="").to_numpy(object), int((~inside).sum())


def _interpolated(grid: Floats, times: Floats, values: Floats) -> Floats:
    """Empty outside the signal, and in its gaps."""
    times, values = times[np.isfinite(values)], values[np.isfinite(values)]
    if len(times) < 2:
        return np.full(len(grid), np.nan)
    step, width = np.median(np.diff(times)), np.median(np.diff(grid)) if len(grid) > 1 else 0
    if width > AVERAGED_FROM * step:
        area = np.append(0, np.cumsum(np.diff(times) * (values[1:] + values[:-1]) / 2))
        starts, stops = ((grid + side * width / 2).clip(times[0], times[-1]) for side in (-1, 1))
        result = (np.interp(stops, times, area) - np.interp(starts, times, area)) / (stops - starts).clip(min=step / 9)
    else:
        result = np.interp(grid, times, values)
    gaps = np.diff(times)[(np.searchsorted(times, grid) - 1).clip(0, len(times) - 2)]
    return np.where((gaps <= LONGEST_BRIDGED * step) & (grid >= times[0]) & (grid <= times[-1]), result, np.nan)
