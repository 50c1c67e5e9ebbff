"""The reference and the aligned inputs as one table, made a block at a time."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from strode.data import Floats
from strode.data.table import BLOCK_CELLS, spans, unique_names
from strode.io.limits import check_held
from strode.sync.aligning import Alignment
from strode.sync.device import Device
from strode.sync.features import LONGEST_BRIDGED
from strode.sync.streams import SLOW_GAP, ClockedStream

AVERAGED_FROM = 1.5
"""Where a merged row spans so many of a signal's, it takes their mean."""
INDEXED_ROWS = 256
"""The time of one row in so many is kept, to find those that a block needs."""


class MergedTable:
    """On the rows of the reference's longest stream, or on an even grid at `rate`.

    `label`, and the keys of `others`, go before the names of their inputs' columns.
    """

    def __init__(self, reference: Device, others: Mapping[str, Alignment], label: str, rate: float | None) -> None:
        self._base = reference.longest if rate is None else None
        start, stop = reference.extent
        self.rows = reference.longest.rows if rate is None else int((stop - start) * rate + 1e-6) + 1
        check_held(self.rows, 1, "one merged table")
        self._grid = reference.longest.times() if rate is None else start + np.arange(self.rows) / rate
        sources = [(label, None, reference), *((key, result, result._devices[1]) for key, result in others.items())]
        self._parts = [
            _Part(".".join(filter(None, [key, name])) + ".", stream, result, self._grid)
            for key, result, device in sources
            for name, stream in device.streams.items()
            if stream is not self._base
        ]
        self.markers_outside = sum(part.outside for part in self._parts)
        self.width = len(reference.longest.stream.columns) + sum(len(part.own.stream.columns) for part in self._parts)

    def blocks(self) -> Iterator[pd.DataFrame]:
        step = np.ptp(self._grid) / self.rows
        cells = self.width + sum((len(part.own.stream.columns) + 20) * step / part.own.step for part in self._parts)
        for start, stop in spans(0, self.rows, 1 + int(BLOCK_CELLS / cells)):
            frames = [self._base.stream.cells(start, stop).reset_index(drop=True)] if self._base else []
            frames += [pd.DataFrame({"time_est": self._grid[start:stop]})]
            table = pd.concat([*frames, *(part.block(start, stop) for part in self._parts)], axis=1)
            yield table.set_axis(unique_names(table.columns), axis=1)


class _Part:
    """One stream's columns. `result` is None for a stream of the reference."""

    def __init__(self, prefix: str, own: ClockedStream, result: Alignment | None, grid: Floats) -> None:
        self._prefix, self.own, self._grid = prefix, own, grid
        self._mapped = result.estimates if result else np.asarray
        self._width = float(np.median(np.abs(np.diff(grid)))) if len(grid) > 1 else 0.0
        # Where each row is an event, nothing lies between two of them.
        self._is_sparse = own.is_event_list and own.step > SLOW_GAP
        if self._is_sparse:
            cells = own.stream.cells().astype(object).fillna("").map(str)
            marks = {str(name): pd.DataFrame({"time": own.times(), "text": cells[name]}) for name in cells}
        else:
            marks = {name: own.markers(name) for name in own.dataset.markers}
        self.outside = 0
        self._marks = {name: self._on_nearest_rows(onsets) for name, onsets in marks.items()}
        self._index = np.maximum.accumulate(self._mapped(own.times_at(np.arange(0.0, own.rows, INDEXED_ROWS))))

    def _on_nearest_rows(self, onsets: pd.DataFrame) -> pd.Series:
        """Markers that fall on one row are joined."""
        times, order = self._mapped(onsets.time.to_numpy()), np.argsort(self._grid, kind="stable")
        grid = self._grid[order]
        inside = (times >= grid[0] - self._width / 2) & (times <= grid[-1] + self._width / 2)
        self.outside += int((~inside).sum())
        rows = order[np.searchsorted((grid[1:] + grid[:-1]) / 2, times[inside])]
        return pd.Series(onsets.text[inside], dtype=object).groupby(rows).agg("; ".join)

    def block(self, start: int, stop: int) -> pd.DataFrame:
        columns = {
            name: marks.reindex(range(start, stop), fill_value="").to_numpy(object)
            for name, marks in self._marks.items()
        }
        if not self._is_sparse:
            columns |= self._signals(self._grid[start:stop])
        return pd.DataFrame(columns, range(stop - start)).add_prefix(self._prefix)

    def _signals(self, grid: Floats) -> dict[str, Floats]:
        own = self.own
        low, high = np.searchsorted(self._index, [grid.min() - self._width, grid.max() + self._width])
        span = max(0, low - 2) * INDEXED_ROWS, min(own.rows, (high + 1) * INDEXED_ROWS)
        span = (0, own.rows) if own.dataset.template.is_permuted else span
        if own.stream.frames is not None:
            names, times, values = ["frame"], own.times(*span), np.arange(*span, dtype=float)[:, None]
        else:
            names = [*own.dataset.columns]
            times, values = own.read(names, *span)
        # Where the reference lost a stretch, the rows from that stretch have no place.
        times = self._mapped(times)
        is_kept = times > np.maximum.accumulate(np.append(-np.inf, times))[:-1]
        columns = (_interpolated(grid, self._width, times[is_kept], column[is_kept]) for column in values.T)
        return dict(zip(names, map(np.rint, columns) if own.stream.frames else columns, strict=True))


def _interpolated(grid: Floats, width: float, times: Floats, values: Floats) -> Floats:
    """Empty outside the signal, and in its gaps."""
    times, values = times[np.isfinite(values)], values[np.isfinite(values)]
    if len(times) < 2:
        return np.full(len(grid), np.nan)
    step = np.median(np.diff(times))
    if width > AVERAGED_FROM * step:
        area = np.append(0, np.cumsum(np.diff(times) * (values[1:] + values[:-1]) / 2))
        starts, stops = ((grid + side * width / 2).clip(times[0], times[-1]) for side in (-1, 1))
        result = (np.interp(stops, times, area) - np.interp(starts, times, area)) / (stops - starts).clip(min=step / 9)
    else:
        result = np.interp(grid, times, values)
    gaps = np.diff(times)[(np.searchsorted(times, grid) - 1).clip(0, len(times) - 2)]
    return np.where((gaps <= LONGEST_BRIDGED * step) & (grid >= times[0]) & (grid <= times[-1]), result, np.nan)
