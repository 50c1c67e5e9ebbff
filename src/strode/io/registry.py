"""Every reader and writer. A file goes to the first that claims it."""

import os
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from strode.data import Session, Stream
from strode.data.session import MOST_LISTED
from strode.data.table import listed
from strode.errors import StrodeError
from strode.io.formats import empatica, json_lines, npy, text, unsupported, video
from strode.io.interleaving import interleaved_streams
from strode.io.parsed import with_numbers
from strode.io.reader import Reader, ReadOptions, Streams, reading
from strode.io.writer import Rewriter, Writer, inner_ending

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

ENTRY_POINTS = "strode.readers"
"""The group in which another package lists its `Reader` classes, each under its ending without the dot."""


class Deferred(Reader):
    """Stands for a reader that is imported only for a file with one of its endings, which keeps start-up short."""

    def __init__(self, place: str, *endings: str, reads_folders: bool = False) -> None:
        self._place, self._reads_folders = place, reads_folders
        self.endings = endings

    @cached_property
    def reader(self) -> Reader:
        reader: Reader = resolve_name(f"strode.io.formats.{self._place}")()
        return reader

    def claims(self, path: Path, options: ReadOptions) -> bool:
        is_possible = super().claims(path, options) or (self._reads_folders and path.is_dir())
        return is_possible and self.reader.claims(path, options)

    def read(self, path: Path, options: ReadOptions) -> Stream | Streams:
        return self.reader.read(path, options)


READERS: list[Reader] = [
    Deferred("ros:RosReader", ".bag", ".bag.active", ".db3", ".db3.zstd", ".mcap", ".mcap.zstd", reads_folders=True),
    video.VideoReader(),
    Deferred("workbook:WorkbookReader", ".xlsx", ".xlsm"),
    npy.NumpyReader(),
    Deferred("parquet:ParquetReader", ".parquet", ".pq"),
    Deferred("xdf:XdfReader", ".xdf", ".xdfz", ".xdf.gz"),
    Deferred("edf:EdfReader", ".edf", ".bdf"),
    Deferred("audio:AudioReader", ".wav", ".flac"),
    Deferred("matlab:MatlabReader", ".mat"),
    Deferred("hdf5:Hdf5Reader", ".h5", ".hdf", ".hdf5", ".he5", ".nwb"),
    Deferred("ulog:UlogReader", ".ulg", ".ulog"),
    Deferred("fif:FifReader", ".fif", ".fif.gz"),
    Deferred("brainvision:BrainVisionReader", ".vhdr", ".ahdr"),
    Deferred("eeglab:EeglabReader", ".set"),
    Deferred("eyelink:EyeLinkReader", ".asc"),
    Deferred("wfdb:WfdbReader", ".hea"),
    Deferred("netcdf:NetcdfReader", ".nc", ".nc4", ".cdf", ".netcdf"),
    Deferred("c3d:C3dReader", ".c3d"),
    json_lines.JsonLinesReader(),
    empatica.EmpaticaReader(),
    text.TextReader(),
]
WRITERS = (
    *("text:TextWriter", "parquet:ParquetWriter", "workbook:WorkbookWriter", "edf:EdfWriter", "audio:AudioWriter"),
    *("fif:FifWriter", "xdf_writer:XdfWriter", "hdf5_writer:Hdf5Writer"),
)
MISPLACED = {
    "crop": "applies to frames, and {} is a table",
    "sheet": "applies to xlsx workbooks, and {} is not one",
    "axes": "applies to arrays, and {} is not one",
    "separator": "applies to text tables, and {} is not one",
}
TABLE_OPTIONS = ("sheet", "separator")
"""They apply to the input and to --table, wherever they mean something."""


def reader_for(path: Path, options: ReadOptions) -> Reader:
    """Other packages are asked only about an ending that no reader here has, since finding them takes time."""
    with reading(path):
        reader = next(reader for reader in READERS if reader.claims(path, options))
        reader = reader.reader if isinstance(reader, Deferred) else reader
        is_unclaimed = isinstance(reader, text.TextReader) and inner_ending(path) not in reader.endings
        others = [*(_plugged_in(path) if is_unclaimed else ()), unsupported.UnsupportedReader()]
        return next((other for other in others if other.claims(path, options)), reader)


@cache
def _entry_points() -> "tuple[EntryPoint, ...]":
    from importlib.metadata import entry_points

    return tuple(entry_points(group=ENTRY_POINTS))


def _entry_points_for(path: Path) -> "list[EntryPoint]":
    return [point for point in _entry_points() if path.name.lower().endswith(f".{point.name.lower()}")]


def _plugged_in(path: Path) -> list[Reader]:
    try:
        return [point.load()() for point in _entry_points_for(path)]
    except Exception as error:
        named = _entry_points_for(path)[0].value
        raise StrodeError(f"cannot load {named}, which another package gives for {path.name}: {error}") from error


@cache
def writers() -> list[Writer]:
    return [resolve_name(f"strode.io.formats.{place}")() for place in WRITERS]


def writer_for(path: Path) -> Writer | None:
    return next((writer for writer in writers() if writer.claims(path)), None)


def is_same_format(source: Path, output: Path) -> bool:
    """An .xdfz is an XDF file too, but a .csv is no .tsv, and an .edf no .bdf."""
    alike = {".xdfz": ".xdf", ".pq": ".parquet", ".hdf5": ".h5", ".hdf": ".h5", ".wave": ".wav"}
    return source.is_file() and len({alike.get(ending, ending) for ending in map(inner_ending, (source, output))}) == 1


def rewriter_for(source: Path, output: Path) -> Rewriter | None:
    """The writer that gives the source back whole, if the output has its format."""
    able = (writer for writer in writers() if isinstance(writer, Rewriter) and writer.claims(output))
    return next(able, None) if is_same_format(source, output) else None


def has_known_ending(path: Path) -> bool:
    endings = tuple(ending for reader in READERS for ending in reader.endings)
    return inner_ending(path) in endings or path.name.lower().endswith(endings) or bool(_entry_points_for(path))


def open(
    path: str | os.PathLike[str],
    *,
    stream: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    markers: str | Sequence[Hashable] | None = None,
    by: Hashable | None = None,
    axes: str | None = None,
    crop: str | None = None,
    table: str | os.PathLike[str] | None = None,
) -> Session:
    """The streams of a file, by name. Their rows are read on demand.

    Args:
        path: A table, a device file, a video or a folder of images.
        stream: The name of the only stream to keep.
        separator: The character between a text table's cells. By default it is found.
        decimal: "comma" or "point", for a table in which 1,234 could be either.
        sheet: The name of a workbook's sheet.
        markers: The columns that hold markers, as a list or joined by commas. By default they are found.
        by: The column that separates independent sequences.
        axes: The names of an array's axes, such as "time,y,x".
        crop: The part of each frame to use, as "X,Y,width,height" in pixels from the top left.
        table: A separate file with one row for each sample or frame, such as its stamps. Its columns are added.
    """
    options = ReadOptions(by, None, decimal, sheet, axes, crop, None, separator, stream, markers)
    return open_session(Path(path), options if table is None else with_table(options, Path(table)))


def with_table(options: ReadOptions, path: Path) -> ReadOptions:
    """With the table in that file, which is to be joined to the input."""
    taken = {name: getattr(options, name) for name in TABLE_OPTIONS if name in reader_for(path, ReadOptions()).options}
    return options._replace(table=read_stream(path, ReadOptions(decimal=options.decimal, **taken)))


def read_stream(path: Path, options: ReadOptions) -> Stream:
    """The file's only stream, or the one that the options name."""
    return open_session(path, options).only()


def open_session(path: Path, options: ReadOptions) -> Session:
    """Every stream that could be meant. In a format that has only one, its name is empty."""
    reader = reader_for(path, options)
    with reading(path):
        for name, words in MISPLACED.items():
            is_taken = name in reader.options or (options.table is not None and name in TABLE_OPTIONS)
            if getattr(options, name) is not None and not is_taken and path.exists():
                raise StrodeError(f"--{name} {words.format(path)}")
        found = reader.read(path, options)
    streams = {"": lambda: found} if isinstance(found, Stream) else found
    if not streams:
        raise StrodeError(f"{path} holds no series of numbers")

    def load(name: str, read: Callable[[], Stream]) -> Stream:
        with reading(path):
            stream = replace(read(), name=name or None)
            if options.table is not None and stream.frames is None:
                stream = stream.beside(options.table)
            return with_options(stream, options)

    if isinstance(found, Stream):
        with reading(path):
            return session_of(load("", streams[""]), options, str(path))
    names = meant([*streams], options.stream, str(path))
    return Session({name: partial(load, name, streams[name]) for name in names}, str(path))


def session_of(table: Stream, options: ReadOptions, source: str) -> Session:
    """The table as one stream, or as one for each device that writes into it."""
    streams = interleaved_streams(table, options) or {"": lambda: table}
    return Session({name: streams[name] for name in meant([*streams], options.stream, source)}, source)


def with_options(stream: Stream, options: ReadOptions) -> Stream:
    """With the options that mean the same for every format."""
    stream = replace(stream, source=with_numbers(stream.source, options.decimal))
    if (markers := options.markers) is not None:
        names = [name for name in markers.split(",") if name.strip()] if isinstance(markers, str) else markers
        roles = stream.roles._replace(markers=(*stream.roles.markers, *names), finds_markers=False)
        stream = replace(stream, roles=roles)
    return replace(stream, by=options.by if stream.by is None else stream.by)


def meant(names: list[str], wanted: str | None, path: str) -> list[str]:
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
        [name for name in names if f"/{name.casefold()}".endswith(f"/{plain}/data")],
    ):
        if found:
            return found
    raise StrodeError(f"--stream: {path} has no series of numbers {wanted!r}; it has {listed(names, MOST_LISTED)}")
