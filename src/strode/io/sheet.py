"""A workbook written back. Only the rows of one sheet are edited, in its XML, and every other part is copied."""

import datetime
import math
import posixpath
import re
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import numpy as np
import pandas as pd

from strode.data import Ints
from strode.data.table import Origin
from strode.io.writer import TableBlock

MOST_EXACT_INTEGER = 10**15
"""Excel keeps 15 digits, so longer whole numbers are written as text."""
DAY = datetime.timedelta(days=1)
_DATA = re.compile(r"<(\w+:)?sheetData\b[^>]*>(.*)</(?:\w+:)?sheetData>", re.DOTALL)
_ROW, _CELL = (
    re.compile(rf"<(?:\w+:)?{tag}\b([^>]*?)(?:/>|>(.*?)</(?:\w+:)?{tag}>)", re.DOTALL) for tag in ("row", "c")
)
_PLACE = re.compile(r"""\sr=["']([A-Z]*)([0-9]+)["']""")
_RANGE = r"\$?[A-Z]{1,3}\$?[0-9]+(?::\$?[A-Z]{1,3}\$?[0-9]+)?(?![\w(!])"
_FORMULA = re.compile(r"(<(?:\w+:)?(?:f|formula[12]?|definedName)\b[^>/]*>)([^<]*)")
_SHARED = re.compile(r"""<(?:\w+:)?f\b[^>]*\bt=["']shared["'][^>]*?(?:/>|>[^<]*</(?:\w+:)?f>)""")
_CHAIN = re.compile(r"<[^<>]*calcChain[^<>]*>")
_ILLEGAL = re.compile("[\0-\x08\x0b-\x1f]")


def rewrite_sheet(source: Path, origin: Origin, table: TableBlock, path: Path) -> list[str]:
    """As when rows are inserted by hand, references to the rows that move follow them."""
    with zipfile.ZipFile(source) as book, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as written:
        part, epoch = _sheet_part(book, origin.sheet)
        xml = book.read(part).decode()
        data = _DATA.search(xml)
        assert data is not None
        sheet = _Sheet(data[2], data[1] or "", origin, epoch)
        layout = sheet.layout(table.source)
        moved = _mover(layout)
        is_moved = any(old != new for new, (old, _) in enumerate(layout))
        rows, frozen = _SHARED.subn("", "".join(sheet.written(layout, table))) if is_moved else (None, 0)
        rows = rows or "".join(sheet.written(layout, table))
        head = re.sub(r"<(?:\w+:)?dimension\b[^>]*/>", "", xml[: data.start(2)])
        tables = re.findall(r"tables/[^/\"']+\.xml", _relationships(book, part))
        for member in book.infolist():
            name = member.filename
            content = (head + rows + xml[data.end(2) :]).encode() if name == part else book.read(member)
            if is_moved and name.endswith((".xml", ".rels")) and not name.startswith("customXml"):
                text = _followed(content.decode(), origin.sheet, moved, name == part, name.endswith((*tables,)))
                # Excel builds its list of the cells with formulas afresh.
                content = (text if "worksheets" in name or "Strings" in name else _CHAIN.sub("", text)).encode()
            if not (is_moved and name.endswith("calcChain.xml")):
                written.writestr(member, content)
    return [f"{frozen:,} cells that were filled with one formula now hold its values"] * bool(frozen)


def _relationships(book: zipfile.ZipFile, part: str) -> str:
    name = posixpath.join(posixpath.dirname(part), "_rels", f"{posixpath.basename(part)}.rels")
    return book.read(name).decode() if name in book.namelist() else ""


def _sheet_part(book: zipfile.ZipFile, name: str) -> tuple[str, datetime.datetime]:
    """The sheet's file in the archive, and the day from which the workbook counts dates."""
    workbook = ElementTree.fromstring(book.read("xl/workbook.xml"))
    sheet = next(sheet for sheet in workbook.iterfind(".//{*}sheet") if sheet.get("name") == name)
    key = next(value for attribute, value in sheet.items() if attribute.endswith("}id"))
    links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
    target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
    is_mac = any(facts.get("date1904") in ("1", "true") for facts in workbook.iterfind("{*}workbookPr"))
    epoch = datetime.datetime(1904, 1, 1) if is_mac else datetime.datetime(1899, 12, 30)
    return posixpath.normpath(posixpath.join("/xl", target)).lstrip("/"), epoch


def _mover(layout: list[tuple[int, int]]) -> Callable[[str], str]:
    """Renumbers the rows in a range. One that was left out gives way to the row before it."""
    olds = np.array([old for old, _ in layout])
    news = pd.Series(np.flatnonzero(olds >= 0), olds[olds >= 0]).reindex(range(olds.max() + 1)).ffill().fillna(0)
    places: list[int] = news.astype(int).tolist()

    def moved(number: re.Match[str]) -> str:
        row = int(number[0]) - 1
        return str(min(1 + (places[row] if row < len(places) else row + len(layout) - len(places)), 1 << 20))

    return lambda cells: re.sub("[0-9]+", moved, cells)


def _followed(xml: str, sheet: str, moved: Callable[[str], str], is_sheet: bool, is_table: bool) -> str:
    names = {escape(sheet), "'" + escape(sheet).replace("'", "''") + "'"}
    reference = re.compile(rf"\"[^\"]*\"|(?<![\w.\]])((?:'[^']*')+!|[\w.]+!)?({_RANGE})")

    def followed(match: re.Match[str]) -> str:
        is_meant = match[2] and (match[1][:-1] in names if match[1] else is_sheet)
        return (match[1] or "") + moved(match[2]) if is_meant else match[0]

    xml = _FORMULA.sub(lambda formula: formula[1] + reference.sub(followed, formula[2]), xml)
    ranges = r"""(?<=\sref=")[^"]*|(?<=\ssqref=")[^"]*"""
    return re.sub(ranges, lambda cells: moved(cells[0]), xml) if is_sheet or is_table else xml


class _Sheet:
    """Rows and columns are counted from 0. Each row has its attributes, and each cell its attributes and content."""

    def __init__(self, xml: str, prefix: str, origin: Origin, epoch: datetime.datetime) -> None:
        self._prefix = prefix
        self._origin = origin
        self._epoch = epoch
        self._rows: dict[int, tuple[str, dict[int, tuple[str, str]]]] = {}
        row = -1
        for attributes, content in _ROW.findall(xml):
            # The number of a row or a cell may be left out, and is then the next.
            row = int(place[2]) - 1 if (place := _PLACE.search(attributes)) else row + 1
            cells, column = {}, -1
            for facts, inner in _CELL.findall(content):
                column = _column(place[1]) if (place := _PLACE.search(facts)) else column + 1
                cells[column] = _PLACE.sub("", facts), inner
            self._rows[row] = re.sub(r'\sspans="[^"]*"', "", _PLACE.sub("", attributes)), cells

    def layout(self, source: Ints) -> list[tuple[int, int]]:
        """For each row of the output: the sheet's row and the output table's, or -1 where there is none."""
        origin = self._origin
        numbers = origin.lines_of(0, origin.lines.rows)
        olds = np.where(source < 0, -1, numbers[source])
        others = np.setdiff1d(np.arange(max(self._rows) + 1), numbers)
        places = np.where(others < origin.start, 0, np.searchsorted(np.maximum.accumulate(olds), others))
        rows = np.insert(np.c_[olds, np.arange(len(olds))], places, np.c_[others, np.full(len(others), -1)], axis=0)
        rows = rows if origin.header is not None else np.insert(rows, origin.start, -1, axis=0)
        return [*map(tuple, rows.tolist())]

    def written(self, layout: list[tuple[int, int]], table: TableBlock) -> Iterator[str]:
        origin, tag, whole = self._origin, self._prefix, table.whole()
        first = int(origin.width) - origin.columns
        free = 1 + max(column for _, cells in self._rows.values() for column, (_, inner) in cells.items() if inner)
        columns = [*range(first, origin.width), *range(free, free + whole.shape[1] - origin.columns)]
        values, names = whole.to_numpy(object), [*map(str, whole.columns)]
        model = self._rows[int(origin.lines_of(0, 1)[0])]
        for new, (old, row) in enumerate(layout):
            attributes, cells = self._rows.get(old, (model[0] * (row >= 0), {}))
            model = (attributes, cells) if old >= 0 and row >= 0 else model
            is_header = row < 0 and old in (-1, origin.header)
            made = [*zip(columns, names if is_header else values[row] if row >= 0 else (), strict=False)]
            cells = dict(cells)
            for column, value in made[origin.columns * (old >= 0) :]:
                like = (model[1] if old < 0 and not is_header else cells).get(column, ("", ""))[0]
                cells[column] = self._cell(value, "".join(re.findall(r'\ss="[0-9]+"', like)), column < origin.width)
            content = "".join(
                f'<{tag}c r="{_letters(column)}{new + 1}"{facts}>{inner}</{tag}c>'
                for column, (facts, inner) in sorted(cells.items())
            )
            yield f'<{tag}row r="{new + 1}"{attributes}>{content}</{tag}row>' * bool(cells or attributes)

    def _cell(self, value: Any, style: str, has_format: bool) -> tuple[str, str]:
        """Text is stored as text, and so is never a formula. A date is a number only where its column has a format."""
        tag = self._prefix
        if pd.isna(value) is True or (isinstance(value, str) and not value):
            return style, ""
        if has_format and isinstance(value, datetime.date | datetime.time | datetime.timedelta):
            span = pd.Timestamp(value) - self._epoch if isinstance(value, datetime.date) else pd.Timedelta(str(value))
            value = span.to_pytimedelta() / DAY
        if isinstance(value, bool | np.bool_):
            return f'{style} t="b"', f"<{tag}v>{int(value)}</{tag}v>"
        is_whole = isinstance(value, int | np.integer) and abs(int(value)) < MOST_EXACT_INTEGER
        if is_whole or (isinstance(value, float) and math.isfinite(value)):
            return style, f"<{tag}v>{value}</{tag}v>"
        text = _ILLEGAL.sub(lambda mark: f"_x{ord(mark[0]):04X}_", escape(str(value)))
        return f'{style} t="inlineStr"', f'<{tag}is><{tag}t xml:space="preserve">{text}</{tag}t></{tag}is>'


def _column(letters: str) -> int:
    return sum((ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters))) - 1


def _letters(column: int) -> str:
    return (_letters(column // 26 - 1) if column >= 26 else "") + chr(ord("A") + column % 26)
