"""Parquet files. Arrow's types keep whole numbers whole beside empty cells."""

import json
import threading
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.compute as pc
from pyarrow import types

from strode.data import Stream, Table
from strode.data.table import Column, spans, unique_names
from strode.io.numbers import exact_types
from strode.io.reader import Reader, ReadOptions, parsing
from strode.io.spool import Spool
from strode.io.writer import TableBlock, TableWriter

KIND = "a Parquet"
BATCH_ROWS = 1 << 17
BUFFER_BYTES = 1 << 18
KEPT_CELLS = 1 << 23
"""Of the rows last read, so that a block which overlaps them is not decoded from the start of its row group."""
GROUP_ROWS, GROUP_CELLS = 1 << 20, 1 << 24
TEXT = (pyarrow.string(), pyarrow.large_string())
VIEWS = {"string_view": pyarrow.large_string(), "binary_view": pyarrow.large_binary()}


class ParquetReader(Reader):
    endings = (".parquet", ".pq")

    def read(self, path: Path, options: ReadOptions) -> Stream:
        """A stored index is a column like any other."""
        import pyarrow.parquet

        with parsing(path, KIND):
            file = pyarrow.parquet.ParquetFile(pyarrow.OSFile(str(path)), buffer_size=BUFFER_BYTES, pre_buffer=False)
            schema = file.schema_arrow
            edges = [0, *accumulate(file.metadata.row_group(group).num_rows for group in range(file.num_row_groups))]
        cursors = [_Cursor(file, schema, edges, place) for place in range(len(schema))]
        lock = threading.Lock()

        def read(start: int, stop: int, places: Sequence[int]) -> list[pyarrow.ChunkedArray]:
            with lock, parsing(path, KIND):
                return [_without_views(cursors[place].read(start, stop)) for place in places]

        def cells(start: int, stop: int, places: Sequence[int]) -> list[Column]:
            return [*map(_as_stored, read(start, stop, places))]

        table = Table(schema.names, edges[-1], cells, values=lambda *block: [*map(_as_values, read(*block))])
        return Stream(_with_range_index(table, schema))


class _Cursor:
    """Reads one column forwards in batches, since a row group may not fit in memory. `edges` bound the groups."""

    def __init__(self, file: Any, schema: pyarrow.Schema, edges: list[int], place: int) -> None:
        self._file = file
        self._edges = edges
        self._field = schema.field(place)
        self._namesake = schema.names[:place].count(self._field.name)
        self._recent: deque[tuple[int, pyarrow.Array]] = deque(maxlen=2 + KEPT_CELLS // (BATCH_ROWS * len(schema)))
        self._restart(0)

    def read(self, start: int, stop: int) -> pyarrow.ChunkedArray:
        group = bisect_right(self._edges, start) - 1
        if not self._recent or start < self._recent[0][0] or self._edges[group] > self._row:
            self._restart(group)
        batches = [(first, batch) for first, batch in self._recent if first + len(batch) > start]
        while start < stop and self._row < stop:
            batch = next(self._batches)
            self._recent.append((self._row, batch))
            self._row += len(batch)
            batches += [self._recent[-1]] * (self._row > start)
        pieces = [batch[max(0, start - first) : stop - first] for first, batch in batches if first < stop]
        return pyarrow.chunked_array(pieces, self._field.type)

    def _restart(self, group: int) -> None:
        file, name, namesake = self._file, self._field.name, self._namesake
        self._recent.clear()
        self._row = self._edges[group]
        self._batches: Iterator[pyarrow.Array] = (
            batch.column(batch.schema.get_all_field_indices(name)[namesake])
            for index in range(group, len(self._edges) - 1)
            for batch in file.iter_batches(BATCH_ROWS, [index], [name], use_threads=False)
        )


def _as_stored(column: pyarrow.ChunkedArray) -> pd.Series:
    return pd.Series(pd.arrays.ArrowExtensionArray(column), copy=False)


def _as_values(column: pyarrow.ChunkedArray) -> Column:
    if types.is_floating(column.type) or (types.is_integer(column.type) and not column.null_count):
        return column.to_numpy()
    return column.to_pandas().copy() if types.is_timestamp(column.type) else _as_stored(column)


def _with_range_index(table: Table, schema: pyarrow.Schema) -> Table:
    """pandas stores a range as its ends alone. A program that changed the rows since may have left those stale."""
    with suppress(ValueError, KeyError, TypeError):
        (index,) = schema.pandas_metadata["index_columns"]
        numbers, name = range(index["start"], index["stop"], index["step"]), index["name"]
        if len(numbers) == table.rows and (name is not None or numbers != range(table.rows)):
            # The name and the place that pandas gives to any other index.
            name = "__index_level_0__" if name is None or name in table.labels else str(name)
            column = Table.in_blocks([name], table.rows, lambda *span: numbers.start + numbers.step * np.arange(*span))
            return table.beside(column)
    return table


def _without_views(column: pyarrow.ChunkedArray) -> pyarrow.ChunkedArray:
    """pandas can do next to nothing with Arrow's view types."""
    if (plain := _plain_type(column.type)) == column.type:
        return column
    # Arrow's cast of a list view can misplace its items.
    return pyarrow.chunked_array([column.to_pylist()], plain) if types.is_nested(plain) else column.cast(plain)


def _plain_type(kind: pyarrow.DataType) -> pyarrow.DataType:
    fields = [kind.field(place) for place in range(kind.num_fields)]
    plain = [field.with_type(_plain_type(field.type)) for field in fields]
    if plain == fields and not (types.is_list_view(kind) or types.is_large_list_view(kind)):
        return VIEWS.get(str(kind), kind)
    if types.is_map(kind):
        return pyarrow.map_(*plain[0].type)
    return pyarrow.struct(plain) if types.is_struct(kind) else pyarrow.large_list(plain[0])


class ParquetWriter(TableWriter):
    endings = ParquetReader.endings

    def write(self, blocks: Iterable[pd.DataFrame], path: Path) -> None:
        """The file begins with its types, which only the last block settles. So the blocks wait in a spool."""
        import pyarrow.parquet

        spool = Spool()
        typed = set()
        for block in blocks:
            for place, (_, cells) in enumerate(block.items()):
                spool.add(place, _arrow(cells))
                if isinstance(cells.dtype, pd.StringDtype):
                    typed.add(place)
        names = enumerate(unique_names(block.columns))
        schema = pyarrow.schema({name: _common_type(spool.blocks(place), place in typed) for place, name in names})
        with path.open("wb") as file, pyarrow.parquet.ParquetWriter(file, schema) as writer:
            for span in spans(0, spool.rows(0), min(GROUP_ROWS, 1 + GROUP_CELLS // max(1, len(schema)))):
                columns = [_joined(spool.pieces(place, *span), kind) for place, kind in enumerate(schema.types)]
                writer.write_table(pyarrow.table(columns, schema=schema))

    def write_back(self, source: Path, stream: Stream, blocks: Iterable[TableBlock], path: Path) -> list[str]:
        """With the source's types, metadata and compression. Its types are known, so no block has to wait."""
        import pyarrow.parquet

        with parsing(source, KIND), pyarrow.parquet.ParquetFile(source) as file:
            stored, group = file.schema_arrow, file.metadata.row_group(0)
        codec = group.column(0).compression.replace("UNCOMPRESSED", "none").removesuffix("_RAW")
        tables = (_arrow_table(block, stored) for block in blocks)
        first = next(tables)
        fields = [
            stored.field(place) if place < len(stored) and stored.types[place] == field.type else field
            for place, field in enumerate(first.schema)
        ]
        if any(name.endswith("invented") for name in first.schema.names):
            fields = [field.with_nullable(True) for field in fields]
        schema = pyarrow.schema(fields, _metadata(stored, stream))
        # A dictionary of floats that hardly repeat costs time and saves nothing.
        coded = [
            column.path_in_schema
            for column in map(group.column, range(group.num_columns))
            if column.has_dictionary_page
        ]
        with (
            path.open("wb") as out,
            pyarrow.parquet.ParquetWriter(out, schema, compression=codec, use_dictionary=coded) as writer,
        ):
            for table in chain([first], tables):
                writer.write_table(pyarrow.table(table.columns, schema=schema))
        return []

    def column_names(self, path: Path) -> list[str]:
        import pyarrow.parquet

        return list(pyarrow.parquet.read_schema(path).names)


def _arrow_table(block: TableBlock, stored: pyarrow.Schema) -> pyarrow.Table:
    whole = block.whole()
    columns = [_arrow(cells) for _, cells in whole.items()]
    for place, kind in enumerate(stored.types):
        # Views were read as their plain types.
        if columns[place].type != kind:
            is_nested = types.is_nested(kind)
            columns[place] = pyarrow.array(columns[place].to_pylist(), kind) if is_nested else columns[place].cast(kind)
    return pyarrow.table(columns, [*map(str, whole.columns)])


def _metadata(stored: pyarrow.Schema, stream: Stream) -> dict[bytes, bytes]:
    """An index that pandas stored as a range is now a column, and stays the index."""
    metadata = dict(stored.metadata or {})
    with suppress(ValueError, KeyError, TypeError, IndexError):
        facts, name = stored.pandas_metadata, stream.source.labels[len(stored)]
        (index,) = facts["index_columns"]
        if name in (index["name"], "__index_level_0__"):
            kinds = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
            columns = [*facts["columns"], {"name": index["name"], "field_name": name, **kinds}]
            metadata[b"pandas"] = json.dumps(facts | {"index_columns": [name], "columns": columns}).encode()
    return metadata


def _common_type(blocks: Iterable[pyarrow.Array], is_typed: bool) -> pyarrow.DataType:
    """The type that holds every block of a column. Text that was typed becomes numbers, if nothing would be lost."""
    kinds = set()
    exact = {"int64", "float64"}
    has_text = False
    for block in blocks:
        if not (is_typed and block.type in TEXT):
            kinds.add(block.type)
        elif pc.max(pc.binary_length(block)).as_py():
            exact = exact and exact & exact_types(block.to_pandas())
            has_text = True
    if has_text:
        kinds.add("int64" if "int64" in exact else "float64" if exact else "large_string")
    try:
        schemas = [pyarrow.schema({"cells": kind}) for kind in kinds or ["large_string"]]
        return pyarrow.unify_schemas(schemas, promote_options="permissive").types[0]
    except pyarrow.ArrowException:
        return pyarrow.large_string()


def _arrow(cells: pd.Series) -> pyarrow.Array:
    """Cells from a workbook may mix types, and then only text holds them all."""
    try:
        array = pyarrow.array(cells.where(cells.ne(""), None) if cells.dtype == object else cells)
    except pyarrow.ArrowException:
        array = pyarrow.array(cells.astype(str))
    return array.combine_chunks() if isinstance(array, pyarrow.ChunkedArray) else array


def _joined(pieces: list[pyarrow.Array], kind: pyarrow.DataType) -> pyarrow.ChunkedArray:
    def cast(piece: pyarrow.Array) -> pyarrow.Array:
        if piece.type in TEXT and kind not in TEXT:
            piece = pc.if_else(pc.equal(piece, ""), None, piece)
        return pyarrow.nulls(len(piece), kind) if piece.null_count == len(piece) else piece.cast(kind, safe=False)

    return pyarrow.chunked_array([piece if piece.type == kind else cast(piece) for piece in pieces], kind)
