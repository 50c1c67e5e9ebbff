"""What every writer provides. Rows come in blocks, of which there is at least one, and all have the same columns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd

from strode.data import Floats, Ints
from strode.data.stream import Header, Stream
from strode.data.table import BLOCK_CELLS, spans
from strode.io.channels import Channels


class EvenRecording(NamedTuple):
    channels: Channels
    rate: float
    annotations: pd.DataFrame
    """`onset` and `duration` in seconds, and `text`."""
    header: Header
    markers: tuple[str, ...]
    """The channels that hold codes, and must not be rescaled."""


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

    @classmethod
    def unchanged(cls, stream: Stream) -> "Repaired":
        """For a sound stream whose file cannot simply be copied."""

        def blocks() -> Iterator[RepairedBlock]:
            for span in spans(0, stream.rows, BLOCK_CELLS // len(stream.columns)):
                yield RepairedBlock(np.arange(*span), stream.cells(*span), np.arange(*span) / (stream.rate or 1))

        return cls(stream, stream.rows, stream.rate, blocks, np.copy, pd.DataFrame(columns=["start", "stop", "text"]))

    def values(self, channels: int) -> Iterator[Floats]:
        """Blocks of the first so many columns, with 0 in an outage."""
        for block in self.blocks():
            values = block.cells.iloc[:, :channels].to_numpy(float, copy=True, na_value=np.nan)
            values[block.source < 0] = np.nan_to_num(values[block.source < 0])
            yield values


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
    details: ClassVar[Collection[str]] = ()
    """The keys of `Header.details` that it keeps."""

    @abstractmethod
    def limits(self, recording: EvenRecording, path: Path) -> list[str]:
        """Notes on what the format cannot hold. It refuses if values would change by more than rounding."""

    @abstractmethod
    def write(self, recording: EvenRecording, path: Path) -> None:
        """Only a recording that `limits` has passed."""


class Rewriter(Writer, ABC):
    """Writes a file of its own format back, with nothing changed but the repaired streams."""

    @abstractmethod
    def rewrite(self, source: Path, repaired: Mapping[str, Repaired], path: Path) -> list[str]:
        """`repaired` has the streams whose rows change, by their names in the `Session`. Gives notes for the user."""
