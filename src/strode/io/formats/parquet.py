"""Parquet files. Arrow's types keep whole numbers whole beside empty cells."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
from pyarrow import types

from strode.data import Stream
from strode.errors import StrodeError
from strode.io.columns import unique_names
from strode.io.limits import check_size
from strode.io.numbers import as_typed
from strode.io.reader import Reader, ReadOptions

PARQUET = (".parquet", ".pq")
VIEWS = {"string_view": pyarrow.large_string(), "binary_view": pyarrow.large_binary()}


class ParquetReader(Reader):
    endings = PARQUET

    def read(self, path: Path, options: ReadOptions) -> Stream:
        """A stored index is a column like any other."""
        try:
            with path.open("rb") as file:
                parquet = pyarrow.parquet.ParquetFile(file)
                rows, columns = parquet.metadata.num_rows, parquet.metadata.num_columns
                check_size(rows=rows, unpacked=8 * rows * columns)
                table = _with_range_index(parquet.read())
                table = pyarrow.table([*map(_without_views, table.columns)], table.column_names)
                return Stream(table.to_pandas(types_mapper=pd.ArrowDtype))
        except pyarrow.ArrowException as error:
            raise StrodeError(f"{path} is damaged, or is not a Parquet file") from error


def _with_range_index(table: pyarrow.Table) -> pyarrow.Table:
    """pandas stores a range as its ends alone. A program that changed the rows since may have left those stale."""
    with suppress(ValueError, KeyError, TypeError):
        (index,) = table.schema.pandas_metadata["index_columns"]
        numbers, name = range(index["start"], index["stop"], index["step"]), index["name"]
        if len(numbers) == len(table) and (name is not None or numbers != range(len(table))):
            # The name and the place that pandas gives to any other index.
            name = "__index_level_0__" if name is None or name in table.column_names else str(name)
            return table.append_column(name, pyarrow.array(np.arange(numbers.start, numbers.stop, numbers.step)))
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


def write_parquet(table: pd.DataFrame, path: Path) -> None:
    columns = zip(unique_names(list(table.columns)), table.items(), strict=True)
    with path.open("wb") as file:
        pyarrow.parquet.write_table(pyarrow.table({name: _arrow(cells) for name, (_, cells) in columns}), file)


def _arrow(cells: pd.Series) -> pyarrow.Array:
    """Cells from a workbook may mix types, and then only text holds them all."""
    if cells.dtype != object:
        return pyarrow.array(cells if isinstance(cells.dtype, pd.ArrowDtype) else as_typed(cells))
    try:
        return pyarrow.array(cells.where(cells.ne(""), None))
    except pyarrow.ArrowException:
        return pyarrow.array(cells.astype(str))
