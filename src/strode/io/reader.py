"""What every reader provides."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

from strode.data import TABLE, Stream


class ReadOptions(NamedTuple):
    """The options that say how to read a file, each None unless it was given."""

    by: str | None = None
    columns: Sequence[str] | None = None
    decimal: str | None = None
    sheet: str | None = None
    axes: str | None = None
    crop: str | None = None
    table: Stream | None = None
    """A row for each frame."""


class Reader(ABC):
    """One format of file. It may let an `OSError` pass, and raises `StrodeError` for any other fault in the file."""

    endings: ClassVar[Collection[str]] = ()
    gives: ClassVar[str] = TABLE
    options: ClassVar[Collection[str]] = ()
    """Which of sheet, axes, crop and table mean something for this format."""

    def claims(self, path: Path, options: ReadOptions) -> bool:
        return path.suffix.lower() in self.endings

    @abstractmethod
    def read(self, path: Path, options: ReadOptions) -> list[Stream]:
        """The file's streams, with what the format declares of their clocks."""
