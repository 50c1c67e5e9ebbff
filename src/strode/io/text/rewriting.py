"""A text file written back line by line. Real lines keep every byte, and the added cells come after them."""

import codecs
import gzip
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.compute as pc

from strode.data.table import Origin
from strode.io.spool import Spool
from strode.io.text.cells import as_text, without_formulas
from strode.io.text.decoding import BLOCK_BYTES, encoding_of
from strode.io.writer import TableBlock

COPIED_LINES = 100_000
ENDS = b"\r\n"
SPACED_EMPTY = "NaN"
"""Where spaces separate the cells, an empty one would not show."""


def rewritten(source: Path, origin: Origin, blocks: Iterable[TableBlock]) -> Iterator[bytes]:
    """Every line that is no row of the table stays, before the first row that it stood above."""
    text, blocks = _Text(source, origin), iter(blocks)
    first = next(blocks)
    dialect = _Dialect(text, origin, first)
    header = b"" if origin.header is None else text.lines(origin.header, origin.header + 1)[0]
    named = dialect.header(header, first)

    def copied(start: int, stop: int) -> Iterator[bytes]:
        for begin in range(start, stop, COPIED_LINES):
            lines = text.lines(begin, min(stop, begin + COPIED_LINES))
            lines = [named if number == origin.header else line for number, line in enumerate(lines, begin)]
            yield text.encoded(b"".join(lines))

    yield text.encoded(text.mark)
    yield from copied(0, origin.start)
    yield b"" if header else text.encoded(named)
    done_rows, done_lines = 0, origin.start
    for block in chain([first], blocks):
        is_real = block.source >= 0
        low = int(block.source[is_real].min(initial=done_rows))
        numbers = origin.lines_of(low, max(done_rows, int(block.source.max()) + 1))
        wanted = numbers[block.source[is_real] - low]
        start = int(wanted.min(initial=done_lines))
        stop = max(done_lines, int(wanted.max(initial=0)) + 1)
        lines, rows = np.array(text.lines(start, stop), object), np.empty(len(is_real), object)
        rows[is_real] = lines[wanted - start]
        reached = np.full(len(rows), -1)
        reached[is_real] = wanted
        others = np.setdiff1d(np.arange(done_lines, stop), numbers, assume_unique=True)
        # Downloads that were appended to each other repeat the header.
        aside = np.array([named if header and line == header else line for line in lines[others - start]], object)
        places = np.searchsorted(np.maximum.accumulate(reached), others)
        yield text.encoded(b"".join(np.insert(dialect.lines(rows, block), places, aside)))
        done_rows, done_lines = low + len(numbers), stop
    # Rows that remain are copies, or another device's.
    for row in range(done_rows, origin.lines.rows, COPIED_LINES):
        for number in origin.lines_of(row, min(origin.lines.rows, row + COPIED_LINES)).tolist():
            yield from copied(done_lines, number)
            done_lines = number + 1
    yield from copied(done_lines, text.count)


class _Text:
    """A file's lines, each with its end. UTF-16 is held as UTF-8, and any other encoding as it is."""

    def __init__(self, path: Path, origin: Origin) -> None:
        self._spool = Spool()
        self.encoding = encoding_of(path)
        self._wide: str | None = None
        self.mark = b""
        """The byte order mark."""
        pending, opening = b"", b""
        for block in chain(self._blocks(path), [b""]):
            lines = (pending + block).splitlines(keepends=True)
            pending = lines.pop() if block else b""
            continued = origin.continued[slice(*np.searchsorted(origin.continued, self.count + np.r_[0, len(lines)]))]
            # A row stands on its last line, and leaves the others empty.
            if lines:
                lines[0], opening = opening + lines[0], b""
            for place in (continued - self.count).tolist():
                opening, lines[place] = lines[place], b""
                if place + 1 < len(lines):
                    lines[place + 1], opening = opening + lines[place + 1], b""
            self._spool.add(0, pyarrow.array(lines, pyarrow.large_binary()))

    def _blocks(self, path: Path) -> Iterator[bytes]:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            head = file.read(len(codecs.BOM_UTF8))
            blocks: Iterator[bytes] = chain([head + file.read(BLOCK_BYTES)], iter(lambda: file.read(BLOCK_BYTES), b""))
            if self.encoding == "utf-16":
                self._wide = "utf-16-be" if head.startswith(codecs.BOM_UTF16_BE) else "utf-16-le"
                decoder = codecs.getincrementaldecoder(self._wide)("surrogatepass")
                blocks = (decoder.decode(block).encode(errors="surrogatepass") for block in blocks)
            self.encoding = "cp1252" if self.encoding == "cp1252" else "utf-8"
            first = next(blocks)
            self.mark = codecs.BOM_UTF8 * first.startswith(codecs.BOM_UTF8)
            yield from filter(None, chain([first.removeprefix(self.mark)], blocks))

    @property
    def count(self) -> int:
        return self._spool.rows(0)

    def lines(self, start: int, stop: int) -> list[bytes]:
        return [line for piece in self._spool.pieces(0, start, stop) for line in piece.to_pylist() if start < stop]

    def encoded(self, lines: bytes) -> bytes:
        return lines.decode(errors="surrogatepass").encode(self._wide, "surrogatepass") if self._wide else lines


class _Dialect:
    """How the file's own lines are spelled."""

    def __init__(self, text: _Text, origin: Origin, block: TableBlock) -> None:
        self._origin = origin
        self._encoding = text.encoding
        self._separator = origin.separator.encode(text.encoding)
        self._is_spaced = origin.separator == " "
        number = int(origin.lines_of(0, 1)[0])
        self._model = text.lines(number, number + 1)[0]
        self._end = self._model[len(self._model.rstrip(ENDS)) :] or b"\n"
        cells = block.cells.iloc[:, : origin.columns].head(COPIED_LINES // origin.columns + 1)
        self._has_commas = origin.separator != "," and any(
            column.astype("str").str.fullmatch(r"\s*[-+]?[0-9. ]*,[0-9]+(?:[eE][-+]?[0-9]+)?\s*").any()
            and not column.astype("str").str.contains(r"\.[0-9]{1,2}\s*$|\.[0-9]{4}").any()
            for _, column in cells.items()
        )
        other = re.escape(origin.separator)
        cell = (
            r'(\s*)("(?:[^"]|"")*"|\S+)()' if self._is_spaced else rf'{other}( *)("(?:[^"]|"")*"|.*?)( *)(?={other}|$)'
        )
        self._cell = re.compile(cell, re.DOTALL)
        self._speller = lru_cache(maxsize=1)(self._like)

    def _fields(self, body: bytes) -> list[tuple[str, str, str]]:
        """Each cell as it was typed, between its padding."""
        text = body.decode(self._encoding, "replace")
        return self._cell.findall(text if self._is_spaced else self._origin.separator + text)

    def _quoted(self, cell: str, always: bool = False) -> str:
        is_plain = not (always or any(mark in cell for mark in (self._origin.separator, '"', "\n", "\r")))
        return (cell or SPACED_EMPTY * self._is_spaced) if is_plain else '"' + cell.replace('"', '""') + '"'

    def _padded(self, body: bytes, width: int) -> bytes:
        """A short line gets the cells that it lacks, so that the added ones stand in their columns."""
        count = (
            len(self._fields(body)) if b'"' in body else len(body.split(None if self._is_spaced else self._separator))
        )
        return body + (self._separator + SPACED_EMPTY.encode() * self._is_spaced) * (width - count)

    def header(self, line: bytes, block: TableBlock) -> bytes:
        """A table with no names gets them, or nothing would say what the added cells are."""
        origin, body = self._origin, line.rstrip(ENDS)
        names = [*map(str, block.cells.columns[origin.columns if line else 0 :])]
        names += [""] * (origin.width - origin.columns) * (not line) + [*block.added.columns]
        are_quoted = body.rstrip().endswith(b'"')
        added = origin.separator.join(self._quoted(name, are_quoted) for name in names).encode(
            self._encoding, "replace"
        )
        if not line:
            return added + self._end
        # R leaves out the name of a first column of row names.
        is_short = block.cells.columns[0] == "" and self._fields(body)[0][1].strip('"') != ""
        return self._padded(body, origin.width - is_short) + self._separator + added + (line[len(body) :] or self._end)

    def _like(self, line: bytes) -> Callable[[Iterable[str]], bytes]:
        """From cells to a line that is padded and quoted as this one is."""
        fields = self._fields(line.rstrip(ENDS))
        fields += [(" " * self._is_spaced, "", "")] * (self._origin.columns - len(fields))

        def spell(cells: Iterable[str]) -> bytes:
            parts = []
            for (lead, old, trail), cell in zip(fields, cells, strict=False):
                new = self._quoted(cell if old.startswith('"') else cell.strip(" "), old.startswith('"'))
                is_aligned = len(lead) > 1
                parts.append((lead[0] + new.rjust(len(lead + old) - 1) if is_aligned else lead + new) + trail)
            return ("" if self._is_spaced else self._origin.separator).join(parts).encode(self._encoding, "replace")

        return spell

    def lines(self, rows: np.ndarray, block: TableBlock) -> np.ndarray:
        """`rows` has the real lines, and None for those that are invented."""
        origin, invented = self._origin, np.flatnonzero(block.source < 0)
        models = pd.Series(rows).ffill().fillna(self._model).to_numpy()[invented] if len(invented) else ()
        cells = block.cells.iloc[invented, : origin.columns].fillna("").to_numpy(object)
        rows[invented] = [self._speller(model)(row) + self._end for model, row in zip(models, cells, strict=True)]
        joined = without_formulas(block.cells.iloc[:, origin.columns :])
        columns = [cells for _, cells in chain(joined.items(), block.added.items())]
        typed = pc.binary_join_element_wise(
            pyarrow.scalar("", pyarrow.large_string()),
            *map(self._added, columns),
            pyarrow.scalar(origin.separator, pyarrow.large_string()),
        )
        is_utf8 = self._encoding == "utf-8"
        added = typed.cast(pyarrow.large_binary()).to_pylist() if is_utf8 else typed.to_pylist()
        added = added if is_utf8 else [text.encode(self._encoding, "replace") for text in added]
        marks = origin.width - 1
        for place, (line, more) in enumerate(zip(rows, added, strict=True)):
            body = line.rstrip(ENDS)
            is_whole = not self._is_spaced and body.count(self._separator) == marks and b'"' not in body
            rows[place] = (
                (body if is_whole else self._padded(body, origin.width)) + more + (line[len(body) :] or self._end)
            )
        return rows

    def _added(self, cells: pd.Series) -> pyarrow.Array:
        text = as_text(cells).fill_null(SPACED_EMPTY * self._is_spaced)
        if cells.dtype.kind in "fiub":
            return pc.replace_substring(text, ".", ",") if self._has_commas else text
        if cells.dtype.kind == "M" and self._is_spaced:
            return pc.replace_substring(text, " ", "T")
        is_plain = not pc.any(
            pc.match_substring_regex(text, f'^$|["\\n\\r]|{re.escape(self._origin.separator)}')
        ).as_py()
        return text if is_plain else pyarrow.array([*map(self._quoted, text.to_pylist())], pyarrow.large_string())
