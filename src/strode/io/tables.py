"""Output tables, whose kind is told by their ending."""

import zlib
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from strode.data import Stream
from strode.errors import StrodeError
from strode.io.formats.text import TextWriter
from strode.io.registry import is_same_format, writer_for
from strode.io.writer import TableBlock, TableWriter


def table_writer(path: Path) -> TableWriter:
    if not isinstance(writer := writer_for(path), TableWriter):
        raise StrodeError(f"cannot write {path.name}; end its name in .csv or .tsv (and .gz), .parquet or .xlsx")
    return writer


def write_table(table: pd.DataFrame, path: Path) -> None:
    table_writer(path).write([table], path)


def write_blocks(blocks: Iterable[pd.DataFrame], path: Path, source: Path) -> list[str]:
    """A plain table of what was read from `source`. Gives notes for the user."""
    table_writer(path).write(blocks, path)
    return []


def write_back(source: Path, stream: Stream, blocks: Iterable[TableBlock], path: Path) -> list[str]:
    """With all else that the source holds, if the two are of one format. Gives notes for the user."""
    if is_same_format(source, path):
        return table_writer(path).write_back(source, stream, blocks, path)
    return write_blocks((block.whole() for block in blocks), path, source)


def check_table_name(path: Path, rows: int = 0, columns: int = 0) -> None:
    """Refuse a kind of file that cannot be written, or that cannot hold such a table."""
    table_writer(path).check_size(rows, columns)


def column_names(path: Path) -> list[str]:
    """Of a table that this package wrote. Of anything else, none."""
    try:
        return table_writer(path).column_names(path)
    except (OSError, EOFError, ValueError, zlib.error):
        return []


def table_ending(path: Path) -> str:
    """The ending of a kind of table that can be written, or nothing."""
    count = 2 if path.suffix.lower() == ".gz" else 1
    is_table = isinstance(writer_for(path), TableWriter) and len(path.suffixes) >= count
    return "".join(path.suffixes[-count:]) if is_table else ""


def is_text(path: Path) -> bool:
    return isinstance(writer_for(path), TextWriter)
