"""One input as it was read, before its signal columns are chosen."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from strode.data.frames import Frames


@dataclass(frozen=True)
class Stream:
    """`table` has a row for each sample, or for each of the `frames`."""

    table: pd.DataFrame
    by: Hashable | None = None
    """The column that separates independent sequences."""
    rate: float | None = None
    """The rate in hertz that the format declares. It is used unless the user gives a hint with seconds in it."""
    hints: Mapping[str, Any] = field(default_factory=dict)
    """Other hints that the format declares, such as {"stamps": "t"}. The user's own take their place."""
    notes: tuple[str, ...] = ()
    frames: Frames | None = None
    as_typed: pd.DataFrame | None = None
    """The cells as the user typed them, where `table` has respelled some."""

    @property
    def cells(self) -> pd.DataFrame:
        """The user's columns, as they are to be written back."""
        return self.table if self.as_typed is None else self.as_typed
