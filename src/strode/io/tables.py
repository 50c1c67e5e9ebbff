"""Output tables, whose kind is told by their ending."""

import zlib
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from strode.data import Stream
from strode.errors import StrodeError
from strode.io.formats.text import TextReader, TextWriter
from strode.io.formats.unsupported import cannot_write
from strode.io.formats.workbook import WorkbookReader, WorkbookWriter
from strode.io.reader import ReadOptions
from strode.io.registry import is_same_format, reader_for, writer_for
from strode.io.text.cells import without_formulas
from strode.io.writer import TableBlock, TableWriter, inner_ending


def table_writer(path: Path) -> TableWriter:
    if not isinstance(writer := writer_for(path), TableWriter):
        raise StrodeError(f"{cannot_write(path)}; end its name in .csv or .tsv (and .gz), .parquet or .xlsx")
    return writer


def write_table(table: pd.DataFrame, path: Path) -> None:
    table_writer(path).write([table], path)


def write_blocks(blocks: Iterable[pd.DataFrame], path: Path, source: Path) -> None:
    """A plain table of what was read from `source`. Text from another format never becomes a formula."""
    writer = table_writer(path)
    # A spreadsheet runs the cells of these just as it would the output's.
    is_as_live = is_same_format(source, path) or inner_ending(source) in (".csv", ".tsv")
    writer.write(map(without_formulas, blocks) if isinstance(writer, TextWriter) and not is_as_live else blocks, path)


def write_back(source: Path, stream: Stream, blocks: Iterable[TableBlock], path: Path) -> list[str]:
    """With all else that the source holds, if the two are of one format. Gives notes for the user."""
    if writer := writer_back(source, path):
        return writer.write_back(source, stream, blocks, path)
    write_blocks((block.whole() for block in blocks), path, source)
    return left_behind(stream)


def left_behind(stream: Stream) -> list[str]:
    """A note on the lines that a plain table has no place for."""
    if not (origin := stream.origin):
        return []
    last = int(origin.lines_of(origin.lines.rows - 1, origin.lines.rows)[0])
    count = last + 1 - len(origin.continued) - origin.lines.rows - (origin.header is not None)
    return [f"the output is a plain table, without the {count:,} other lines above and among the rows"] * (count > 0)


def writer_back(source: Path, path: Path) -> TableWriter | None:
    """The writer of a table's own format, if the path has that. Loggers give text files every ending there is."""
    if not is_same_format(source, path):
        return None
    reader, writer = reader_for(source, ReadOptions()), writer_for(path)
    if isinstance(reader, TextReader | WorkbookReader):
        return TextWriter() if isinstance(reader, TextReader) else WorkbookWriter()
    return writer if isinstance(writer, TableWriter) and not isinstance(writer, TextWriter) else None


def check_table_name(path: Path, rows: int = 0, columns: int = 0) -> None:
    """Refuse a kind of file that cannot be written, or that cannot hold such a table."""
    table_writer(path).check_size(rows, columns)


def column_names(path: Path) -> list[str]:
    """Of a table that this package wrote. Of anything else, none."""
    try:
        return (writer_back(path, path) or table_writer(path)).column_names(path)
    except (OSError, EOFError, ValueError, zlib.error):
        return []


def table_ending(path: Path) -> str:
    """The ending of a kind of table that can be written, or nothing."""
    count = 2 if path.suffix.lower() == ".gz" else 1
    is_table = isinstance(writer_for(path), TableWriter) and len(path.suffixes) >= count
    return "".join(path.suffixes[-count:]) if is_table else ""
