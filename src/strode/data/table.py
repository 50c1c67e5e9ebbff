"""Rows and columns that are read a block at a time."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pyarrow
from numpy.typing import NDArray

Column: TypeAlias = "NDArray[Any] | pd.Series | pyarrow.ChunkedArray"
ReadBlock = Callable[[int, int, Sequence[int]], list[Any]]
"""From `start`, `stop` and the places of some columns, to a `Column` for each. Arrow's arrays hold text."""
BLOCK_CELLS = 1 << 22


@dataclass(frozen=True)
class Table:
    """`cells` reads what is stored. `values` reads it for analysis, and is the same for most formats."""

    labels: Sequence[Hashable]
    rows: int
    cells: ReadBlock
    values: ReadBlock

    @classmethod
    def of(cls, cells: pd.DataFrame, values: pd.DataFrame | None = None) -> "Table":
        """A table that is already in memory."""

        def reader(frame: pd.DataFrame) -> ReadBlock:
            return lambda start, stop, places: [frame.iloc[start:stop, place] for place in places]

        return cls(list(cells.columns), len(cells), reader(cells), reader(cells if values is None else values))

    @classmethod
    def in_blocks(
        cls, labels: Sequence[Hashable], rows: int, read: Callable[[int, int], Any], row_cells: int = 0
    ) -> "Table":
        """For a source that gives whole rows: `read(start, stop)` is a (row, column) array or a DataFrame.

        `row_cells` is how many cells it must load for each row, where that is more than it gives.
        """
        block_rows = max(1, BLOCK_CELLS // max(1, len(labels), row_cells))

        def cells(start: int, stop: int, places: Sequence[int]) -> list[Column]:
            blocks = (pd.DataFrame(read(*span), copy=False) for span in spans(start, stop, block_rows))
            # A view of a few columns would keep its whole block in memory.
            is_part = len(places) < len(labels)
            pieces = [[block.iloc[:, place].copy(deep=is_part) for place in places] for block in blocks]
            return [pd.concat(column) if len(column) > 1 else column[0].copy() for column in zip(*pieces, strict=True)]

        return cls(labels, rows, cells, cells)

    def part(self, start: int, stop: int) -> "Table":
        def shifted(read: ReadBlock) -> ReadBlock:
            return lambda first, last, places: read(start + first, start + last, places)

        return Table(self.labels, stop - start, shifted(self.cells), shifted(self.values))

    def without(self, rows: Sequence[int]) -> "Table":
        """`rows` are in rising order."""
        kept_before = np.asarray(rows) - np.arange(len(rows))

        def skipping(read: ReadBlock) -> ReadBlock:
            def read_kept(start: int, stop: int, places: Sequence[int]) -> list[Column]:
                wanted = np.arange(start, stop)
                wanted += np.searchsorted(kept_before, wanted, side="right")
                first, last = (int(wanted[0]), int(wanted[-1]) + 1) if len(wanted) else (0, 0)
                return [column.take(wanted - first) for column in read(first, last, places)]

            return read_kept

        return Table(self.labels, self.rows - len(rows), skipping(self.cells), skipping(self.values))

    def take(self, rows: NDArray[np.int64]) -> "Table":
        """Those rows, which rise."""

        def taken(read: ReadBlock) -> ReadBlock:
            def block(start: int, stop: int, places: Sequence[int]) -> list[Column]:
                first, last = (int(rows[start]), int(rows[stop - 1]) + 1) if stop > start else (0, 0)
                return [column.take(rows[start:stop] - first) for column in read(first, last, places)]

            return block

        return Table(self.labels, len(rows), taken(self.cells), taken(self.values))

    def beside(self, other: "Table") -> "Table":
        width = len(self.labels)

        def joined(left: ReadBlock, right: ReadBlock) -> ReadBlock:
            def read(start: int, stop: int, places: Sequence[int]) -> list[Column]:
                on_left = [place for place in places if place < width]
                on_right = [place - width for place in places if place >= width]
                lefts = iter(left(start, stop, on_left) if on_left else [])
                rights = iter(right(start, stop, on_right) if on_right else [])
                return [next(lefts if place < width else rights) for place in places]

            return read

        labels = [*self.labels, *other.labels]
        return Table(labels, self.rows, joined(self.cells, other.cells), joined(self.values, other.values))

    def __reduce__(self) -> tuple[Any, ...]:
        """Open files cannot be pickled, so their rows are."""
        block = (0, self.rows, range(len(self.labels)))
        return Table.of, tuple(as_frame(read(*block), self.labels, 0, self.rows) for read in (self.cells, self.values))


class Origin(NamedTuple):
    """Where a table stands in a text file or on a sheet. Lines are counted from 0."""

    lines: Table
    """One column, with the line that each row ends on."""
    header: int | None
    start: int
    """The first line under the titles, names and units."""
    columns: int
    width: int
    """The cells of a line, up to the table's right edge."""
    separator: str = ""
    continued: NDArray[np.int64] = np.zeros(0, np.int64)
    """The lines that end inside a quoted cell."""
    sheet: str = ""

    def lines_of(self, start: int, stop: int) -> NDArray[np.int64]:
        return np.asarray(self.lines.cells(start, stop, [0])[0], np.int64)


def spans(start: int, stop: int, length: int) -> Iterator[tuple[int, int]]:
    """The start and stop of each block. No rows make one empty block."""
    return ((first, min(first + length, stop)) for first in range(start, max(stop, start + 1), length))


def as_frame(columns: Sequence[Column], labels: Sequence[Hashable], start: int, stop: int) -> pd.DataFrame:
    index = pd.RangeIndex(start, stop)

    def writable(column: Column) -> Any:
        if isinstance(column, np.ndarray):
            return column if column.flags.writeable else column.copy()
        return (column if isinstance(column, pd.Series) else column.to_pandas()).set_axis(index)

    frame = pd.DataFrame(dict(enumerate(map(writable, columns))), index, copy=False)
    frame.columns = pd.Index(list(labels))
    return frame


def unique_names(labels: Iterable[Hashable]) -> list[str]:
    names: dict[str, None] = {}
    for position, label in enumerate(labels):
        name = str(label).strip() or f"unnamed {position}"
        while name in names:
            name += "'"
        names[name] = None
    return list(names)


def listed(names: Sequence[str], most: int = 8) -> str:
    shown = ", ".join(repr(name[:40]) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"
