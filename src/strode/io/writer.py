"""What every writer provides. Rows come in blocks, of which there is at least one, and all have the same columns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import ClassVar, NamedTuple

import pandas as pd

from strode.data import Floats, Ints
from strode.data.stream import Header, Stream
from strode.errors import StrodeError
from strode.io.limits import MOST_BYTES


class EvenRecording(NamedTuple):
    channels: Iterable[pd.DataFrame]
    """Blocks of numbers, with NaN in an outage."""
    rate: float
    annotations: pd.DataFrame
    """`onset` and `duration` in seconds, and `text`."""
    header: Header
    markers: tuple[str, ...]
    """The channels that hold codes, and must not be rescaled."""

    def whole(self) -> pd.DataFrame:
        """All the blocks, for a library that writes only from memory."""
        blocks, cells = [], 0
        for block in self.channels:
            blocks.append(block)
            if 8 * (cells := cells + block.size) > MOST_BYTES:
                raise StrodeError(f"this format is written whole, up to {MOST_BYTES / 1e9:g} GB; write .parquet")
        return pd.concat(blocks, ignore_index=True)


class RepairedBlock(NamedTuple):
    """Successive rows of a repaired stream."""

    source: Ints
    """The input's row for each, or -1 where it is inserted or stands for filler."""
    cells: pd.DataFrame
    """Every column of the stream, as `Stream.cells` gives them. In an outage, readings are empty."""
    times: Floats
    """Each row's `time_est`."""


class Repaired(NamedTuple):
    """A stream with its lost rows inserted and its copies left out."""

    stream: Stream
    rows: int
    rate: float | None
    blocks: Callable[[], Iterator[RepairedBlock]]
    """Each call goes through the rows afresh."""
    places: Callable[[Floats], Floats]
    """From places among the input's rows, which may be fractions, to places among the output's."""
    marks: pd.DataFrame
    """The `start` and `stop`, in output rows, and the `text` of each loss, outage and break."""


class TableBlock(NamedTuple):
    """Successive rows of an output table."""

    source: Ints
    """The row of the input's table for each, or -1 where it is invented."""
    cells: pd.DataFrame
    added: pd.DataFrame

    def whole(self) -> pd.DataFrame:
        return pd.concat([self.cells.reset_index(drop=True), self.added.reset_index(drop=True)], axis=1)


def inner_ending(path: Path) -> str:
    """In lower case, and before any .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


class Writer:
    """One format of file. It writes straight to the path, so give it a draft from `whole_file`."""

    endings: ClassVar[Collection[str]] = ()

    def claims(self, path: Path) -> bool:
        return path.suffix.lower() in self.endings


class TableWriter(Writer, ABC):
    def check_size(self, rows: int, columns: int) -> None:
        """Refuse a table that the format cannot hold."""

    @abstractmethod
    def write(self, blocks: Iterable[pd.DataFrame], path: Path) -> None: ...

    def write_back(self, source: Path, stream: Stream, blocks: Iterable[TableBlock], path: Path) -> list[str]:
        """As `write`, with all else that the `source` holds, which is of this format. Gives notes for the user."""
        self.write((block.whole() for block in blocks), path)
        return []

    @abstractmethod
    def column_names(self, path: Path) -> list[str]:
        """Of a file that it wrote."""


class DeviceWriter(Writer, ABC):
    has_annotations: ClassVar[bool] = True

    @abstractmethod
    def write(self, recording: EvenRecording, path: Path) -> list[str]:
        """Gives notes on what the format could not keep."""


class Rewriter(Writer, ABC):
    """Writes a file of its own format back, with nothing changed but the repaired streams."""

    @abstractmethod
    def rewrite(self, source: Path, repaired: Mapping[str, Repaired], path: Path) -> list[str]:
        """`repaired` has the streams whose rows change, by their names in the `Session`. Gives notes for the user."""
