"""Text tables. Every cell stays text, so that the user's columns are written back as they came."""

import csv
import gzip
import io
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise, takewhile
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.csv

from strode.data import Ints, Stream, Table
from strode.errors import StrodeError
from strode.io.numbers import is_empty, is_number
from strode.io.reader import Reader, ReadOptions, Streams
from strode.io.spool import Spool
from strode.io.text.cells import as_text
from strode.io.text.decoding import CUT_NOTE, Lines
from strode.io.text.layout import BODY_LINES, HEAD_LINES, find_start, headed, remarks_under
from strode.io.text.preamble import VICON_SECTION, VICON_TITLE
from strode.io.text.rewriting import rewritten
from strode.io.text.rows import begin_with_digits, is_comment, is_words
from strode.io.text.separator import find_separator, named_separator
from strode.io.writer import TableBlock, TableWriter, inner_ending

WRITTEN_ROWS = 100_000
TAIL_BYTES = 100_000
TITLE_BYTES = 1000
_SECTION_START = re.compile(rf"{VICON_TITLE}(?=[0-9.]+[,\t]*$|\Z)".encode(), re.M)
_SPACED_CELL = re.compile(r"\S+(?: [(\[][^)\]]*[)\]](?!\S))?")
"""Where spaces separate, a unit in brackets still belongs to the name before it."""
_WORDY_LINE = re.compile(rb'^[ \t]*"?(?:[A-Za-z#%/*=<\[]|--|[0-9]+ [a-z]{3})(?:.*\n|.*\Z)', re.M)


class TextReader(Reader):
    endings, options = (".csv", ".tsv", ".txt", ".tab", ".dat", ".log", ".lvm"), ("separator",)

    def claims(self, path: Path, options: ReadOptions) -> bool:
        """Loggers give text files every ending there is."""
        return True

    def read(self, path: Path, options: ReadOptions) -> Stream | Streams:
        separator = None if options.separator is None else named_separator(options.separator)
        lines = Lines(path)
        blocks = iter(lines)
        first = next(blocks)
        if VICON_SECTION.search(first[:TITLE_BYTES].decode(errors="replace")):
            titles = {title: None for title, _ in _sections(Lines(path)) if title}
            if len(titles) > 1:
                return {title: partial(_section, path, title, separator, title == [*titles][-1]) for title in titles}
        return parse_text(chain([first], blocks), separator, lambda: lines.is_cut)


def _sections(blocks: Iterable[bytes]) -> Iterator[tuple[str, bytes]]:
    """The blocks of a Vicon export, each with the title of its section."""
    title = ""
    for block in blocks:
        start = 0
        for match in _SECTION_START.finditer(block):
            yield title, block[start : match.start()]
            title, start = match[1].decode(), match.start()
        yield title, block[start:]


def _section(path: Path, wanted: str, separator: str | None, is_last: bool) -> Stream:
    lines = Lines(path)
    blocks = (block for title, block in _sections(lines) if title == wanted)
    above = takewhile(lambda section: section[0] != wanted, _sections(Lines(path)))
    offset = sum(block.count(b"\n") for _, block in above)
    return parse_text(blocks, separator, lambda: is_last and lines.is_cut, offset)


def parse_text(blocks: Iterator[bytes], separator: str | None, is_cut: Callable[[], bool], offset: int = 0) -> Stream:
    """`is_cut` says, once the blocks are read, whether the text's end was lost. `offset` lines are above it."""
    text = b""
    while len(first_lines := text.split(b"\n", HEAD_LINES)) <= HEAD_LINES and (block := next(blocks, None)) is not None:
        text += block
    head = b"\n".join(first_lines[:HEAD_LINES]).decode()
    lines = io.StringIO(head + "\n" * (len(first_lines) > HEAD_LINES)).readlines()
    separator = separator or find_separator(lines)
    is_padded = separator == " " or f'{separator} "' in head
    is_plain = not is_padded and '"' not in head

    def split(line: str) -> list[str]:
        line = line.strip() if separator == " " else line
        return next(csv.reader([line], delimiter=separator, skipinitialspace=is_padded), [])

    spool, is_half, lines_before, tail = Spool(), False, 0, b""
    is_traced = True
    others: list[Ints] = []
    continued: list[Ints] = []
    try:
        rows = [*(csv.reader(lines, delimiter=separator) if is_plain else map(split, lines))]
        header, start = find_start(rows)
        is_numbered = begin_with_digits(rows[start : start + BODY_LINES])

        def is_message(row: list[str]) -> bool:
            return is_comment(row) or (is_numbered and bool(row) and is_words(row[0]))

        longer = [row for row in rows[start:] if len(row) > len(rows[start]) and not is_message(row)]
        width = max(map(len, [*rows[start : start + 1], *longer]), default=1)
        row_width = width
        if header is not None and separator == " " and len(rows[header]) > width > 1 and '"' not in lines[header]:
            rows[header] = _spaced_names(lines[header], width, is_last=header + 1 == start)
            header = header if rows[header] else None
        width = max(width, 0 if header is None else len(rows[header]))
        # In a single column a blank line is how an empty cell is saved, unless every other line is blank.
        blanks_are_cells = width == 1 and sum(not row for row in rows[start:]) < 0.45 * len(rows[start:])
        remarks = remarks_under(rows, header, start)

        def without_message(line: re.Match[bytes]) -> bytes:
            row = split(line[0].decode(errors="replace"))
            is_stray = len(row) != width and width > 1 and is_message(row)
            remarks.count += is_stray
            return b"\n" if is_stray else line[0]

        body = text[sum(map(len, first_lines[:start])) + start :]
        for block, following in pairwise(chain(filter(None, _outside_quotes(chain([body], blocks))), [b""])):
            tail = (tail + block[-TAIL_BYTES:])[-TAIL_BYTES:]
            if not following and len(rows) > start + 3:
                is_half = _ends_early(tail.decode(errors="replace"), split, is_message)
                block = block[: 1 + block.rstrip(b"\n").rfind(b"\n")] if is_half else block
            if not block:
                continue
            kept = block
            columns = None if is_padded else _regular_cells(block, separator, width)
            if columns is None:
                # A line inside a quoted cell is no message.
                has_long_cells = b'"' in block and any(line.count(b'"') % 2 for line in block.split(b"\n"))
                kept = block if has_long_cells else _WORDY_LINE.sub(without_message, block)
                columns = _ragged_cells(kept, separator, width, blanks_are_cells, is_padded)
            are_remarks = remarks.among(columns)
            for place, column in enumerate(columns):
                spool.add(place, column.filter(~are_remarks) if are_remarks.any() else column)
            ends = int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
            count = ends + (not block.endswith(b"\n"))
            if are_remarks.any() or len(are_remarks) < count:
                lasts, inner = np.arange(count), np.zeros(0, np.int64)
                if len(are_remarks) < count:
                    lasts, inner = _last_lines(kept, separator, is_padded, blanks_are_cells)
                is_traced &= len(lasts) == len(are_remarks)
                others.append(lines_before + np.setdiff1d(np.arange(count), lasts[~are_remarks] if is_traced else ()))
                continued.append(lines_before + inner)
            lines_before += count
    except (csv.Error, pd.errors.ParserError) as error:
        reason = " ".join(str(error).removeprefix("Error tokenizing data. C error:").split())
        reason = re.sub("(?<=line )[0-9]+|(?<=row )[0-9]+", lambda line: str(int(line[0]) + lines_before - 1), reason)
        raise StrodeError(
            f"the file is not a regular table: {reason} (counting from the first data row); "
            f"if {separator!r} does not separate its cells, give --separator"
        ) from error
    numbers = Table.in_blocks(["line"], lines_before, lambda *span: offset + start + np.arange(*span))
    numbers = numbers.without(np.concatenate(others).tolist()) if others else numbers
    stream = headed(spool.text_table(range(width)), numbers, rows, header, start, lines, remarks.count)
    origin = stream.origin and stream.origin._replace(
        header=None if header is None else offset + header,
        start=offset + start,
        width=max(row_width, len(stream.columns)),
        separator=separator,
        continued=offset + start + np.concatenate([np.zeros(0, np.int64), *continued]),
    )
    stream = replace(stream, origin=origin if is_traced else None)
    return replace(stream, notes=(*stream.notes, CUT_NOTE)) if is_half or is_cut() else stream


def _last_lines(block: bytes, separator: str, is_padded: bool, blanks_are_cells: bool) -> tuple[Ints, Ints]:
    """The line that each row ends on, and the lines that end inside a quoted cell."""
    lines = block.removesuffix(b"\n").split(b"\n")
    blank = b" \t" if separator == " " else b" \t".replace(separator.encode(), b"")
    is_row = np.array([blanks_are_cells or bool(line.strip(blank)) for line in lines])
    lasts = np.arange(len(lines))
    if b'"' in block and any(line.count(b'"') % 2 for line in lines):
        texts = (line.decode(errors="replace") for line in lines)
        reader = csv.reader(texts, delimiter=separator, skipinitialspace=is_padded)
        lasts = np.array([reader.line_num - 1 for _ in reader])
    return lasts[is_row[lasts]], np.setdiff1d(np.arange(len(lines)), lasts, assume_unique=True)


def _outside_quotes(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """A quoted cell may hold line ends, so a block's last lines wait for the next while a quote is open."""
    pending = b""
    for block in blocks:
        block = pending + block
        end = len(block)
        quotes = block.count(b'"') if b'"' in block else 0
        while quotes % 2 and end > max(0, len(block) - TAIL_BYTES):
            line = block.rfind(b"\n", 0, end - 1) + 1
            quotes -= block.count(b'"', line, end)
            end = line
        # A quote that has been open for long is a mark, such as that of inches.
        end = len(block) if quotes % 2 else end
        pending = block[end:]
        yield block[:end]
    yield from [pending] * bool(pending)


def _spaced_names(line: str, width: int, is_last: bool) -> list[str]:
    """Of a header with more words than the rows have cells. A title has none, as its words fit no columns."""
    aligned = re.split(r"\s{2,}", line.strip())
    names = aligned if len(aligned) == width else _SPACED_CELL.findall(line)
    # Straight above the data, it may also name a last column of remarks that is empty.
    return names if len(names) <= width + is_last + is_comment(names) else []


def _ends_early(tail: str, split: Callable[[str], list[str]], is_message: Callable[[list[str]], bool]) -> bool:
    """Whether the last row was cut short. An editor or a converter may since have given it a line end."""
    lines = [*filter(None, tail.rstrip("\n").rsplit("\n", 8)[1:])][-4:] or [""]
    *earlier, last = map(split, lines)
    if not tail.endswith("\n"):
        return _is_half_a_line(last, earlier)
    is_row = re.search("[0-9]", "".join(last[:1])) and not is_message(last) and earlier
    has_long_cells = any(line.count('"') % 2 for line in lines)
    return bool(is_row) and not has_long_cells and all("".join(row[len(last) :][-1:]).strip() for row in earlier)


def _is_half_a_line(last: list[str], earlier: list[list[str]]) -> bool:
    """Whether a last line with no line end stops short: in its count of cells, or inside a date or a number."""
    if not last or not all(earlier) or len(last) != min(map(len, earlier)):
        return bool(last) and len(last) < min(map(len, earlier), default=0)
    cell, above = last[-1].strip(), earlier[-1][len(last) - 1].strip()
    if is_number(above):
        return is_number(f"{cell}0") and not is_number(cell) and not is_empty(cell)
    shape, usual = (re.sub("[0-9]+", "0", text) for text in (cell, above))
    return "0" in shape and shape != usual and usual.startswith(shape)


def _regular_cells(block: bytes, separator: str, width: int) -> list[pyarrow.Array] | None:
    """Arrow reads many times faster than pandas, but only rows of one width, and forgives an open quote."""
    types = {str(place): pyarrow.string() for place in range(width)}
    has_quotes = b'"' in block
    if width > 1 and not (has_quotes and block.count(b'"') % 2):
        with suppress(pyarrow.ArrowInvalid):
            table = pyarrow.csv.read_csv(
                pyarrow.BufferReader(block),
                pyarrow.csv.ReadOptions(column_names=list(types), use_threads=False, block_size=len(block) + 1),
                pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=has_quotes),
                pyarrow.csv.ConvertOptions(column_types=types, check_utf8=False),
            )
            return [cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks() for cells in table.columns]
    return None


def _ragged_cells(
    block: bytes, separator: str, width: int, blanks_are_cells: bool, is_padded: bool
) -> list[pyarrow.Array]:
    types = {str(place): pyarrow.string() for place in range(width)}
    # pandas would take the surplus cells of a first line that is too long for an index.
    frame = pd.read_csv(
        io.BytesIO(separator.join(["x"] * width).encode() + b"\n" + block),
        sep=r"\s+" if separator == " " else separator,
        names=range(width),
        skip_blank_lines=not blanks_are_cells,
        skipinitialspace=is_padded,
        dtype=str,
        na_filter=False,
        low_memory=False,
    )
    table = pyarrow.Table.from_pandas(frame[1:].rename(columns=str), pyarrow.schema(types), preserve_index=False)
    return [cells.combine_chunks() for cells in table.columns]


class TextWriter(TableWriter):
    endings = (".csv", ".tsv", ".txt", "")

    def claims(self, path: Path) -> bool:
        return inner_ending(path) in self.endings

    def write(self, blocks: Iterable[pd.DataFrame], path: Path) -> None:
        with _opened(path) as file, ThreadPoolExecutor(pyarrow.cpu_count()) as pool:
            for index, block in enumerate(blocks):
                if index == 0:
                    file.write(_quoted(block.head(0), _separator(path), header=True))
                for start in range(0, len(block), WRITTEN_ROWS):
                    columns = [cells for _, cells in block.iloc[start : start + WRITTEN_ROWS].items()]
                    file.write(_lines([*pool.map(as_text, columns)], _separator(path)))

    def write_back(self, source: Path, stream: Stream, blocks: Iterable[TableBlock], path: Path) -> list[str]:
        if stream.origin is None:
            return [*super().write_back(source, stream, blocks, path), "only the table is written, as a plain one"]
        with _opened(path) as file:
            file.writelines(rewritten(source, stream.origin, blocks))
        return []

    def column_names(self, path: Path) -> list[str]:
        head = next(iter(Lines(path)))
        if b"time_est" in (first := head.partition(b"\n")[0]) and _separator(path).encode() in first:
            return next(csv.reader([first.decode()], delimiter=_separator(path)))
        return [*map(str, parse_text(iter([head]), None, lambda: False).source.labels)]


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes] | gzip.GzipFile]:
    # With no name or date inside it, the same table gives the same bytes.
    with (
        path.open("wb") as file,
        gzip.GzipFile("", "wb", 6, file, 0) if path.suffix.lower() == ".gz" else file as packed,
    ):
        yield packed


def _separator(path: Path) -> str:
    return "\t" if inner_ending(path) == ".tsv" else ","


def _lines(columns: list[pyarrow.Array], separator: str) -> bytes:
    """Arrow writes many times faster than pandas, but quotes either every cell or none."""
    table = pyarrow.table(columns, [*map(str, range(len(columns)))])
    unquoted = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator, quoting_style="none")
    try:
        pyarrow.csv.write_csv(table, lines := io.BytesIO(), unquoted)
    except pyarrow.ArrowInvalid:
        return _quoted(table.to_pandas(), separator, header=False)
    return lines.getvalue()


def _quoted(table: pd.DataFrame, separator: str, header: bool) -> bytes:
    return table.to_csv(sep=separator, header=header, index=False, lineterminator="\n").encode()
