"""Every reader. A file goes to the first that claims it."""

import zlib
from dataclasses import replace
from pathlib import Path

from strode.data import Stream
from strode.errors import StrodeError
from strode.io.formats.npy import NumpyReader
from strode.io.formats.parquet import ParquetReader
from strode.io.formats.text import TextReader
from strode.io.formats.video import VideoReader
from strode.io.formats.workbook import WorkbookReader
from strode.io.numbers import with_decimal_mark
from strode.io.reader import Reader, ReadOptions

READERS: list[Reader] = [VideoReader(), WorkbookReader(), NumpyReader(), ParquetReader(), TextReader()]
MISPLACED = {
    "crop": "applies to frames, and {} is a table",
    "table": "applies to frames, and {} is a table",
    "sheet": "applies to xlsx workbooks, and {} is not one",
    "axes": "applies to arrays, and {} is not one",
}


def reader_for(path: Path, options: ReadOptions) -> Reader:
    return next(reader for reader in READERS if reader.claims(path, options))


def read_stream(path: Path, options: ReadOptions) -> Stream:
    reader = reader_for(path, options)
    for name, words in MISPLACED.items():
        if getattr(options, name) is not None and name not in reader.options and path.exists():
            raise StrodeError(f"--{name} {words.format(path)}")
    try:
        stream, *others = reader.read(path, options)
    except (OSError, EOFError, zlib.error) as error:
        raise StrodeError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error
    if others:
        raise StrodeError(f"{path} holds {1 + len(others)} streams, and only one can be retimed; save it alone")
    if options.decimal is not None:
        stream = replace(stream, table=with_decimal_mark(stream.table, options.decimal), as_typed=stream.table)
    return replace(stream, by=stream.by or options.by)
