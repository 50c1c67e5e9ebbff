"""What every reader provides."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar, NamedTuple

from strode.data import TABLE, Stream
from strode.errors import StrodeError

Streams = Mapping[str, Callable[[], Stream]]
"""For each name, a function that opens that stream."""
CUT_SHORT = "the file is cut short, and was read as far as it goes"


class ReadOptions(NamedTuple):
    """The options that say how to read a file, each None unless it was given."""

    by: Hashable | None = None
    columns: Sequence[str] | None = None
    decimal: str | None = None
    sheet: str | None = None
    axes: str | None = None
    crop: str | None = None
    table: Stream | None = None
    """A row for each sample or frame."""
    separator: str | None = None
    stream: str | None = None
    markers: str | Sequence[Hashable] | None = None


class Reader(ABC):
    """One format of file. It may let an `OSError` pass, and raises `StrodeError` for any other fault in the file."""

    endings: Collection[str] = ()
    gives: ClassVar[str] = TABLE
    options: ClassVar[Collection[str]] = ()
    """Which of separator, sheet, axes and crop mean something for this format."""

    def claims(self, path: Path, options: ReadOptions) -> bool:
        return path.name.lower().endswith(tuple(self.endings))

    @abstractmethod
    def read(self, path: Path, options: ReadOptions) -> Stream | Streams:
        """The file's stream or streams, with what the format declares of their clocks."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error) as error:
        raise StrodeError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


@contextmanager
def parsing(path: Path, kind: str) -> Iterator[None]:
    """Around a call into a format's library, which may raise anything at all on a damaged file."""
    with reading(path):
        path.open("rb").close()
    try:
        yield
    except (StrodeError, MemoryError):
        raise
    except Exception as error:
        raise StrodeError(f"{path} is damaged, or is not {kind} file: {' '.join(str(error).split())[:120]}") from error
