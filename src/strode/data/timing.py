"""The result: when each row happened."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from strode.data.events import RUN_KINDS
from strode.data.readings import Readings
from strode.data.recording import Recording
from strode.data.stream import Stream
from strode.data.summary import summarise
from strode.data.types import Flags, Floats, Ints
from strode.data.verdict import Findings
from strode.errors import StrodeError
from strode.support.extras import require_mne

OUTPUT_COLUMNS = ("time_est", "time_low", "time_high", "gap_est", "gap_low", "gap_high", "p_lost", "lost_est", "filler")
DATE_COLUMN = "datetime_est"


@dataclass(frozen=True)
class Basis:
    """What repairs and reports need besides the public columns, in the order of the recording's rows."""

    recording: Recording
    clock: Readings | None
    """The anchors, or else the stamps: the times are on their clock."""
    stamps: Readings | None
    times: Floats
    """From the origin of the anchors or stamps, and so with every digit."""
    path: Floats
    """Under drops, times that are whole `ticks` apart. Otherwise `times`."""
    ticks: Ints | None
    jumps: Floats
    """How far the stamps' clock was reset before each row."""
    step: float
    """The length of a tick under drops, and otherwise the mean gap."""
    vague: Flags
    """Where the content says next to nothing about the gap."""
    findings: Findings
    stream: Stream
    markers: tuple[str, ...]
    """The stream's columns of markers and labels."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Timing:
    """One entry per input row, in input order. `low` and `high` bound 90% intervals.

    A row's gap is the one before it, so it is NaN on the first row of a sequence.
    """

    time_est: Floats = field(repr=False)
    time_low: Floats = field(repr=False)
    time_high: Floats = field(repr=False)
    gap_est: Floats = field(repr=False)
    gap_low: Floats = field(repr=False)
    gap_high: Floats = field(repr=False)
    p_lost: Floats | None = field(repr=False)
    """The chance that samples are missing before the row. None unless the law is drops."""
    lost_est: Ints | None = field(repr=False)
    """How many are missing, on the jointly likeliest path. None unless the law is drops."""
    filler: Flags = field(repr=False)
    """True on a row that stands in for a lost sample, or was sent twice."""
    datetime_est: pd.DatetimeIndex | None = field(repr=False)
    """`time_est` as dates. None unless the anchors or stamps were dates."""
    events: pd.DataFrame = field(repr=False)
    """A row for each loss, step, change of rate, or run of filler, duplicate or swapped rows."""
    rate: float | None
    """In hertz: the real rate under drops, and otherwise the mean rate. None if no hint gives seconds."""
    law: str
    law_parameters: dict[str, float]
    unit: str
    """"seconds" when a hint gives a scale. Otherwise "steps": ticks under drops, else mean gaps."""
    carried: float
    """How much the signal tells about timing, from 0 (nothing) to 1 (as much as the true gaps would)."""
    columns: tuple[str, ...]
    notes: tuple[str, ...]
    _basis: Basis = field(repr=False)

    def __len__(self) -> int:
        return len(self.time_est)

    def to_frame(self) -> pd.DataFrame:
        """The columns that `strode retime` adds to a table."""
        columns = {name: getattr(self, name) for name in OUTPUT_COLUMNS}
        frame = pd.DataFrame({name: np.nan if values is None else values for name, values in columns.items()})
        return frame if self.datetime_est is None else frame.assign(**{DATE_COLUMN: self.datetime_est})

    @property
    def verdict(self) -> str:
        """Faulty if an event is likely. Otherwise sound if a lost sample would have shown, and unsure if not."""
        return self._basis.findings.verdict

    def summary(self) -> str:
        """The verdict and the events, how far to trust them, and what would help."""
        return summarise(self)

    def to_annotations(self) -> Any:
        """The likely events as `mne.Annotations` named `BAD_loss` and so on, on the input's own even clock."""
        require_mne()
        import mne

        if (rate := self._basis.stream.rate or self.rate) is None:
            raise StrodeError("annotations need seconds: give rate, duration, stamps or anchors")
        events = self._basis.findings.events
        # A break lies between two rows, and must fall inside any epoch that holds both.
        is_run = events.kind.isin(RUN_KINDS)
        first, rows = events.row.where(is_run, events.row - 1), events["size"].where(is_run, 1)
        return mne.Annotations([*first / rate], [*rows / rate], [f"BAD_{kind}" for kind in events.kind])


def basis_of(timing: Timing) -> Basis:
    if not isinstance(timing, Timing):
        raise StrodeError(f"expected the Timing that retime returns, not a {type(timing).__name__}")
    return timing._basis
