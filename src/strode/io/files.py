"""Input and output files, told apart by their endings."""

import gzip
import zlib
from pathlib import Path

import pandas as pd
import pyarrow
import pyarrow.parquet

from strode.errors import StrodeError
from strode.io.arrays import Data, read_array
from strode.io.columns import unique_names
from strode.io.delimited import parse_table, write_text
from strode.io.layout import HEAD_LINES
from strode.io.limits import check_size
from strode.io.numbers import as_typed
from strode.io.workbook import check_fits_a_sheet, read_workbook, write_workbook

SEPARATORS = {".csv": ",", ".txt": ",", "": ",", ".tsv": "\t"}
PARQUET = (".parquet", ".pq")
CHUNK_BYTES = 1 << 24


def read_data(path: Path, sheet: str | None = None) -> tuple[Data, list[str]]:
    """The file's table or array, and notes on how it was read."""
    ending = path.suffix.lower()
    try:
        if ending in (".xlsx", ".xlsm"):
            return read_workbook(path, sheet)
        if sheet is not None:
            raise StrodeError(f"--sheet applies to xlsx workbooks, and {path} is not one")
        if ending in (".npy", ".npz"):
            return read_array(path), []
        return (_read_parquet(path), []) if ending in PARQUET else parse_table(_read_text(path))
    except (OSError, EOFError, zlib.error) as error:
        raise StrodeError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


def _read_text(path: Path) -> bytes:
    """In chunks, so that a file past a limit is refused before the rest is unpacked."""
    check_size(unpacked=path.stat().st_size)
    chunks, lines = [], 0
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            chunks.append(chunk)
            lines += chunk.count(b"\n")
            check_size(rows=lines - HEAD_LINES, unpacked=sum(map(len, chunks)))
    return b"".join(chunks)


def _read_parquet(path: Path) -> pd.DataFrame:
    """Arrow types keep whole numbers whole beside empty cells. A stored index is a column like any other."""
    try:
        with path.open("rb") as file:
            parquet = pyarrow.parquet.ParquetFile(file)
            rows, columns = parquet.metadata.num_rows, parquet.metadata.num_columns
            check_size(rows=rows, unpacked=8 * rows * columns)
            table: pd.DataFrame = parquet.read().to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
    except pyarrow.ArrowException as error:
        raise StrodeError(f"{path} is damaged, or is not a Parquet file") from error
    return table


def column_names(path: Path) -> list[str]:
    """Of a table that this package wrote, without reading its rows where that can be helped. Of anything else, none."""
    try:
        if path.suffix.lower() in PARQUET:
            return list(pyarrow.parquet.read_schema(path).names)
        if path.suffix.lower() == ".xlsx":
            return [*map(str, read_workbook(path, None)[0].columns)]
        return list(pd.read_csv(path, sep=SEPARATORS[_text_ending(path)], nrows=0).columns)
    except (OSError, EOFError, ValueError, zlib.error):
        return []


def table_ending(path: Path) -> str:
    """The ending of a kind of table that can be written, or nothing."""
    if path.suffix.lower() in (".xlsx", *PARQUET):
        return path.suffix
    text = _text_ending(path)
    return "".join(path.suffixes[-1 - (path.suffix.lower() == ".gz") :]) if text and text in SEPARATORS else ""


def check_table_name(path: Path, rows: int = 0, columns: int = 0) -> None:
    """Refuse a kind of file that cannot be written, or that cannot hold such a table."""
    if path.suffix.lower() == ".xlsx":
        check_fits_a_sheet(rows, columns)
    elif path.suffix.lower() not in PARQUET and _text_ending(path) not in SEPARATORS:
        raise StrodeError(f"cannot write {path.name}; end its name in .csv or .tsv (and .gz), .parquet or .xlsx")


def write_table(table: pd.DataFrame, path: Path) -> None:
    if path.suffix.lower() == ".xlsx":
        write_workbook(table, path)
    elif path.suffix.lower() in PARQUET:
        columns = zip(unique_names(list(table.columns)), table.items(), strict=True)
        with path.open("wb") as file:
            pyarrow.parquet.write_table(pyarrow.table({name: _arrow(cells) for name, (_, cells) in columns}), file)
    else:
        with path.open("wb") as file:
            # With no name or date inside it, the same table gives the same bytes.
            packed = gzip.GzipFile("", "wb", 6, file, mtime=0) if path.suffix.lower() == ".gz" else file
            with packed:
                write_text(table, packed, SEPARATORS[_text_ending(path)])


def _text_ending(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _arrow(cells: pd.Series) -> pyarrow.Array:
    """Cells from a workbook may mix types, and then only text holds them all."""
    if cells.dtype != object:
        return pyarrow.array(cells if isinstance(cells.dtype, pd.ArrowDtype) else as_typed(cells))
    try:
        return pyarrow.array(cells.where(cells.ne(""), None))
    except pyarrow.ArrowException:
        return pyarrow.array(cells.astype(str))
