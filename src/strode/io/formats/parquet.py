"""Parquet files. Arrow's types keep whole numbers whole beside empty cells."""

from pathlib import Path

import pandas as pd
import pyarrow
import pyarrow.parquet

from strode.data import Stream
from strode.errors import StrodeError
from strode.io.columns import unique_names
from strode.io.limits import check_size
from strode.io.numbers import as_typed
from strode.io.reader import Reader, ReadOptions

PARQUET = (".parquet", ".pq")


class ParquetReader(Reader):
    endings = PARQUET

    def read(self, path: Path, options: ReadOptions) -> Stream:
        """A stored index is a column like any other."""
        try:
            with path.open("rb") as file:
                parquet = pyarrow.parquet.ParquetFile(file)
                rows, columns = parquet.metadata.num_rows, parquet.metadata.num_columns
                check_size(rows=rows, unpacked=8 * rows * columns)
                return Stream(parquet.read().to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True))
        except pyarrow.ArrowException as error:
            raise StrodeError(f"{path} is damaged, or is not a Parquet file") from error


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
