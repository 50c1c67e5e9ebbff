"""One input as it was read, before its signal columns are chosen."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

import pandas as pd

from strode.data.frames import Frames


class Roles(NamedTuple):
    """What the format or the user says of the columns."""

    markers: Sequence[Hashable] = ()
    finds_markers: bool = True
    """Whether other columns may be found to be markers too."""
    not_signal: Sequence[str] = ()
    aliases: Sequence[str] = ()
    """A second name for each column."""


class Header(NamedTuple):
    """What a device file says of itself, and a repaired copy should say too."""

    start: datetime | None = None
    channels: Mapping[str, Mapping[str, Any]] = {}
    """Each channel's `unit`, and whatever else its format needs to write it back."""
    sample_type: str | None = None


@dataclass(frozen=True)
class Stream:
    """`table` has a row for each sample, or for each of the `frames`."""

    table: pd.DataFrame
    by: Hashable | None = None
    """The column that separates independent sequences."""
    rate: float | None = None
    """The rate in hertz that the format declares. It is used unless a hint has seconds in it."""
    hints: Mapping[str, Any] = field(default_factory=dict)
    """Other hints that the format declares, such as {"stamps": "t"}. The user's own take their place."""
    notes: tuple[str, ...] = ()
    frames: Frames | None = None
    as_typed: pd.DataFrame | None = None
    """The cells as the user typed them, where `table` has respelled some."""
    index: str | None = None
    """The column that was a DataFrame's index of times. Like `rate`, it gives way to any hint with seconds in it."""
    name: str | None = None
    """Among the streams of its file."""
    steady: bool = True
    """False if the format says that the rows come at no fixed rate."""
    monotonic: bool = False
    """True if it says that the clock of its own stamps is never set, so that a long jump is an outage."""
    roles: Roles = field(default_factory=Roles)
    annotations: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    """For a marker column that stands for timed notes: their `text`, and their `start` and `stop` in input rows."""
    header: Header = field(default_factory=Header)

    @property
    def cells(self) -> pd.DataFrame:
        """The user's columns, as they are to be written back."""
        return self.table if self.as_typed is None else self.as_typed
