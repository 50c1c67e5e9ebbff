"""Every reader. A file goes to the first that claims it."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from strode.data import Stream
from strode.errors import StrodeError
from strode.io.columns import listed
from strode.io.formats.audio import AudioReader
from strode.io.formats.edf import EdfReader
from strode.io.formats.fif import FifReader
from strode.io.formats.hdf5 import Hdf5Reader
from strode.io.formats.json_lines import JsonLinesReader
from strode.io.formats.matlab import MatlabReader
from strode.io.formats.npy import NumpyReader
from strode.io.formats.parquet import ParquetReader
from strode.io.formats.text import TextReader
from strode.io.formats.ulog import UlogReader
from strode.io.formats.video import VideoReader
from strode.io.formats.workbook import WorkbookReader
from strode.io.formats.xdf import XdfReader
from strode.io.numbers import with_decimal_mark
from strode.io.reader import Reader, ReadOptions, Streams

READERS: list[Reader] = [
    VideoReader(),
    WorkbookReader(),
    NumpyReader(),
    ParquetReader(),
    XdfReader(),
    EdfReader(),
    AudioReader(),
    MatlabReader(),
    Hdf5Reader(),
    UlogReader(),
    FifReader(),
    JsonLinesReader(),
    TextReader(),
]
MISPLACED = {
    "crop": "applies to frames, and {} is a table",
    "table": "applies to frames, and {} is a table",
    "sheet": "applies to xlsx workbooks, and {} is not one",
    "axes": "applies to arrays, and {} is not one",
    "separator": "applies to text tables, and {} is not one",
}
MOST_LISTED = 100


def reader_for(path: Path, options: ReadOptions) -> Reader:
    return next(reader for reader in READERS if reader.claims(path, options))


def has_known_ending(path: Path) -> bool:
    ending = Path(path.name.lower().removesuffix(".gz")).suffix
    return any(ending in reader.endings for reader in READERS)


def read_stream(path: Path, options: ReadOptions) -> Stream:
    """The file's only stream, or the one that the options name."""
    return only_stream(open_streams(path, options), path)


def only_stream(streams: Streams, path: object) -> Stream:
    if len(streams) > 1:
        raise StrodeError(f"{path} has the streams {listed([*streams], MOST_LISTED)}; choose one with --stream")
    return next(iter(streams.values()))()


def open_streams(path: Path, options: ReadOptions) -> Streams:
    """Every stream that could be meant. In a format that has only one, its name is empty."""
    reader = reader_for(path, options)
    with _reading(path):
        for name, words in MISPLACED.items():
            if getattr(options, name) is not None and name not in reader.options and path.exists():
                raise StrodeError(f"--{name} {words.format(path)}")
        found = reader.read(path, options)
    streams = {"": lambda: found} if isinstance(found, Stream) else found
    if not streams:
        raise StrodeError(f"{path} holds no series of numbers")

    def load(name: str, read: Callable[[], Stream]) -> Stream:
        with _reading(path):
            return with_options(replace(read(), name=name or None), options)

    return {name: partial(load, name, streams[name]) for name in _meant([*streams], options.stream, path)}


def with_options(stream: Stream, options: ReadOptions) -> Stream:
    """With the options that mean the same for every format."""
    if options.decimal is not None:
        stream = replace(stream, table=with_decimal_mark(stream.table, options.decimal), as_typed=stream.cells)
    if (markers := options.markers) is not None:
        names = [name for name in markers.split(",") if name.strip()] if isinstance(markers, str) else markers
        roles = stream.roles._replace(markers=(*stream.roles.markers, *names), finds_markers=False)
        stream = replace(stream, roles=roles)
    return replace(stream, by=options.by if stream.by is None else stream.by)


def _meant(names: list[str], wanted: str | None, path: Path) -> list[str]:
    """By its whole name, in any letter case, or by one of the arrays that it is made of."""
    if wanted is None:
        return names
    if names == [""]:
        raise StrodeError(f"--stream applies to files with named streams, and {path} has only one")
    plain = str(wanted).strip().strip("/").casefold()
    for found in (
        [name for name in names if name == wanted],
        [name for name in names if name.casefold() == plain],
        [name for name in names if any(f"/{part}".endswith(f"/{plain}") for part in name.casefold().split("+"))],
    ):
        if found:
            return found
    raise StrodeError(f"--stream: {path} has no series of numbers {wanted!r}; it has {listed(names, MOST_LISTED)}")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error) as error:
        raise StrodeError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error
