"""Output tables, whose kind is told by their ending."""

import gzip
import zlib
from pathlib import Path

import pandas as pd
import pyarrow
import pyarrow.parquet

from strode.errors import StrodeError
from strode.io.formats.parquet import PARQUET, write_parquet
from strode.io.formats.text import write_text
from strode.io.formats.workbook import check_fits_a_sheet, read_workbook, write_workbook

SEPARATORS = {".csv": ",", ".txt": ",", "": ",", ".tsv": "\t"}


def column_names(path: Path) -> list[str]:
    """Of a table that this package wrote, without reading its rows where that can be helped. Of anything else, none."""
    try:
        if path.suffix.lower() in PARQUET:
            return list(pyarrow.parquet.read_schema(path).names)
        if path.suffix.lower() == ".xlsx":
            return [*map(str, read_workbook(path, None).source.labels)]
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
    elif path.suffix.lower() not in PARQUET and not is_text(path):
        raise StrodeError(f"cannot write {path.name}; end its name in .csv or .tsv (and .gz), .parquet or .xlsx")


def write_table(table: pd.DataFrame, path: Path) -> None:
    if path.suffix.lower() == ".xlsx":
        write_workbook(table, path)
    elif path.suffix.lower() in PARQUET:
        write_parquet(table, path)
    else:
        with path.open("wb") as file:
            # With no name or date inside it, the same table gives the same bytes.
            packed = gzip.GzipFile("", "wb", 6, file, mtime=0) if path.suffix.lower() == ".gz" else file
            with packed:
                write_text(table, packed, SEPARATORS[_text_ending(path)])


def is_text(path: Path) -> bool:
    return _text_ending(path) in SEPARATORS


def _text_ending(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix
