"""Excel workbooks. Cells keep their types, and text never becomes a formula or a link."""

import datetime
import io
import math
import tempfile
import traceback
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow

from strode.data import Stream, Table
from strode.data.table import listed
from strode.errors import StrodeError
from strode.io.limits import check_size
from strode.io.numbers import exact_types, is_number
from strode.io.reader import Reader, ReadOptions
from strode.io.sheet import DAY, MOST_EXACT_INTEGER, rewrite_sheet
from strode.io.text.cells import as_text
from strode.io.text.layout import HEAD_LINES, find_start, headed, remarks_under
from strode.io.writer import TableBlock, TableWriter

if TYPE_CHECKING:
    from python_calamine import CalamineSheet
    from xlsxwriter import Workbook
    from xlsxwriter.worksheet import Worksheet

MOST_NOTES = 5
"""Rows with a number, such as a serial number or a gain, on a sheet that is no table."""
MOST_SHEET_ROWS = 1_048_575
MOST_SHEET_COLUMNS = 16_384
MOST_CELL_CHARACTERS = 32_767
DATE_FORMATS = {
    datetime.datetime: "yyyy-mm-dd hh:mm:ss.000",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss.000",
    datetime.timedelta: "[h]:mm:ss.000",
}


class WorkbookReader(Reader):
    endings, options = (".xlsx", ".xlsm"), ("sheet",)

    def read(self, path: Path, options: ReadOptions) -> Stream:
        sheets = _filled_sheets(path, options.sheet)
        name = _sheet_of_numbers(sheets)
        rows = [[_whole_if_it_is(cell) for cell in row] for row in sheets[name].to_python()]
        head = [[str(cell) for cell in row] for row in rows[:HEAD_LINES]]
        header, start = find_start(head)
        table = pd.DataFrame(rows[start:], columns=range(len(rows[0])), dtype=object)
        # As with blank lines in text: only in a single column is an empty row an empty cell.
        spacers = table.eq("").all(axis=1) & (table.shape[1] > 1)
        table = table[~spacers]
        remarks = remarks_under(head, header, start)
        table = table[~remarks.among([pyarrow.array(map(str, cells), "large_string") for _, cells in table.items()])]
        top, left = sheets[name].start or (0, 0)
        numbers = Table.of(pd.DataFrame({"line": top + start + table.index}))
        lines = ["\t".join(row) + "\n" for row in head]
        stream = headed(Table.of(table), numbers, head, header, start, lines, remarks.count)
        origin = stream.origin and stream.origin._replace(
            header=None if header is None else top + header,
            start=top + start,
            width=left + len(stream.columns),
            sheet=name,
        )
        notes = (f"empty rows were left out ({spacers.sum():,} of them)",) * bool(spacers.any())
        notes += (f"read the sheet {name!r}, since no other holds a table of numbers",) * (len(sheets) > 1)
        return replace(stream, origin=origin, notes=(*stream.notes, *notes))


def _filled_sheets(path: Path, wanted: str | None) -> dict[str, "CalamineSheet"]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with zipfile.ZipFile(path) as archive:
            check_size(unpacked=sum(member.file_size for member in archive.infolist()))
        with CalamineWorkbook.from_path(path) as book:
            names = book.sheet_names
            meant = [name for name in names if wanted is None or name.casefold() == wanted.strip().casefold()]
            filled = {sheet.name: sheet for sheet in map(book.get_sheet_by_name, meant) if sheet.height}
    except (zipfile.BadZipFile, CalamineError) as error:
        raise StrodeError(f"{path} is damaged, or is not an xlsx workbook without a password") from error
    if not meant:
        raise StrodeError(f"--sheet: there is no sheet {wanted!r}; the sheets are {listed(names)}")
    if not filled:
        raise StrodeError("the sheet is empty")
    return filled


def _sheet_of_numbers(sheets: dict[str, "CalamineSheet"]) -> str:
    """Sheets of notes may stand beside it."""

    def is_table(sheet: "CalamineSheet") -> bool:
        return sum(any(is_number(str(cell)) for cell in row) for row in sheet.to_python(nrows=HEAD_LINES)) > MOST_NOTES

    tables = [name for name, sheet in sheets.items() if len(sheets) == 1 or is_table(sheet)]
    if len(tables) != 1:
        raise StrodeError(f"the workbook has the sheets {listed([*sheets])}; choose one with --sheet")
    return tables[0]


def _whole_if_it_is(cell: object) -> object:
    """A workbook stores 7 as 7.0."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < MOST_EXACT_INTEGER else cell


class WorkbookWriter(TableWriter):
    endings = (".xlsx",)

    def check_size(self, rows: int, columns: int) -> None:
        if rows > MOST_SHEET_ROWS or columns > MOST_SHEET_COLUMNS:
            raise StrodeError(f"{rows:,} rows of {columns:,} columns do not fit an Excel sheet; write .csv or .parquet")

    def write(self, blocks: Iterable[pd.DataFrame], path: Path) -> None:
        """A sheet is short enough to be held whole, and each column's type depends on all its cells."""
        kept = []
        for block in blocks:
            kept.append(block)
            self.check_size(sum(map(len, kept)), block.shape[1])
        _write_sheet(pd.concat(kept), path)

    def write_back(self, source: Path, stream: Stream, blocks: Iterable[TableBlock], path: Path) -> list[str]:
        assert stream.origin is not None
        kept = []
        for block in blocks:
            kept.append(block)
            rows = stream.origin.start - 1 + sum(len(block.source) for block in kept)
            self.check_size(rows, stream.origin.width + block.added.shape[1])
        sources, cells, added = zip(*kept, strict=True)
        return rewrite_sheet(
            source, stream.origin, TableBlock(np.concatenate(sources), pd.concat(cells), pd.concat(added)), path
        )

    def column_names(self, path: Path) -> list[str]:
        return [*map(str, WorkbookReader().read(path, ReadOptions()).source.labels)]


class _EveryDigit(float):
    """XlsxWriter formats numbers to 16 digits, and a float needs up to 17."""

    def __format__(self, spec: str) -> str:
        return float.__repr__(self)


def _write_sheet(table: pd.DataFrame, path: Path) -> None:
    import xlsxwriter  # Here, since its import would slow every command.

    # Zipped in memory: XlsxWriter leaves its archive open after an error, and that writes again when it is collected.
    packed = io.BytesIO()
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=path.parent, ignore_cleanup_errors=True) as parts:
        book = xlsxwriter.Workbook(packed, {"constant_memory": True, "use_zip64": True, "tmpdir": parts})
        sheet = book.add_worksheet()
        try:
            _fill(book, sheet, table)
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            # This closes the archive while `packed` is still open.
            traceback.clear_frames(error.args[0].__traceback__)
            raise error.args[0] from None
        finally:
            for file in (sheet.row_data_fh, sheet.fh):
                with suppress(OSError):
                    file.close()
    path.write_bytes(packed.getbuffer())


def _fill(book: "Workbook", sheet: "Worksheet", table: pd.DataFrame) -> None:
    columns = [[str(name), *_typed_numbers(cells)] for name, cells in table.items()]
    styles = {kind: book.add_format({"num_format": spelling}) for kind, spelling in DATE_FORMATS.items()}
    sheet.freeze_panes(1, 0)
    for place, cells in enumerate(columns):
        sheet.set_column(place, place, min(40, max(11, 2 + max(len(str(cell)) for cell in cells[:2]))))
    for row, cells in enumerate(zip(*columns, strict=True)):
        for place, cell in enumerate(cells):
            if pd.isna(cell) is True or (isinstance(cell, str) and not cell):
                continue
            if isinstance(cell, bool):
                sheet.write_boolean(row, place, cell)
            elif isinstance(cell, float) and math.isfinite(cell):
                sheet.write_number(row, place, _EveryDigit(cell))
            elif isinstance(cell, int) and abs(cell) < MOST_EXACT_INTEGER:
                sheet.write_number(row, place, cell)
            elif isinstance(cell, datetime.timedelta) and not cell % datetime.timedelta(milliseconds=1):
                # XlsxWriter takes a duration for a date, and skips a day for 29 February 1900.
                sheet.write_number(row, place, _EveryDigit(cell / DAY), styles[datetime.timedelta])
            elif _excel_has(cell):
                sheet.write_datetime(row, place, cell, next(s for k, s in styles.items() if isinstance(cell, k)))
            elif len(str(cell)) <= MOST_CELL_CHARACTERS:
                sheet.write_string(row, place, str(cell))
            else:
                raise StrodeError(f"row {row} has a cell too long for Excel; write .csv or .parquet")


def _typed_numbers(column: pd.Series) -> pd.Series:
    """Text as numbers, if nothing would be lost. What came from a workbook, as objects, keeps its types."""
    is_time = isinstance(column.dtype, pd.ArrowDtype) and column.dtype.pyarrow_dtype == pyarrow.time64("ns")
    if is_time and (column.astype("int64[pyarrow]").dropna().to_numpy("int64") % 1000).any():
        return pd.Series(as_text(column).to_pandas())
    if column.dtype == object or pd.api.types.infer_dtype(column) != "string" or not (exact := exact_types(column)):
        return column
    cells = column.astype("string[pyarrow]").replace("", None)
    return cells.astype("int64[pyarrow]" if "int64" in exact else "float64[pyarrow]")


def _excel_has(cell: object) -> bool:
    """Its dates have no zone, begin in 1900 and stop short of microseconds."""
    finer = getattr(cell, "microsecond", 0) % 1000 or getattr(cell, "nanosecond", 0)
    plain = getattr(cell, "tzinfo", None) is None and getattr(cell, "year", 2000) > 1900
    return isinstance(cell, datetime.date | datetime.time) and plain and not finer
