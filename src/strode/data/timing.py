"""The result: when each row happened."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from strode.data.readings import Readings
from strode.data.recording import Recording, counted
from strode.data.types import Flags, Floats, Ints
from strode.errors import StrodeError

OUTPUT_COLUMNS = ("time_est", "time_low", "time_high", "gap_est", "gap_low", "gap_high", "p_lost", "lost_est", "filler")
DATE_COLUMN = "datetime_est"
WEAK = 0.05
GRADES = ((0.75, "strong"), (0.3, "moderate"), (WEAK, "weak"))
PARAMETER_WORDS = {
    "loss": "a loss follows {:.2%} of rows",
    "calm loss": "a loss follows {:.2%} of rows in calm spells",
    "spell loss": "{:.1%} in lossy spells",
    "spell rows": "lossy spells last about {:,.0f} rows",
    "spread": "gaps vary by {:.0%}",
    "short": "a tenth are under {:.2f} mean gaps",
    "median": "half under {:.2f}",
    "long": "a tenth over {:.2f}",
    "branching": "each row triggers {:.2f} more",
    "memory": "excitement fades over {:.1f} mean gaps",
}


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

    def summary(self) -> str:
        """A few lines on what was found and how far to trust it."""
        sequences = int(np.isnan(self.gap_est).sum())
        recording = self._basis.recording
        size = recording.describe(len(self), f" in {sequences:,} sequences" if sequences > 1 else "")
        details = [
            words.format(self.law_parameters[k]) for k, words in PARAMETER_WORDS.items() if k in self.law_parameters
        ]
        grade = next((word for least, word in GRADES if self.carried >= least), "next to none")
        ends = np.cumsum(recording.lengths)
        starts, lasts = recording.input_rows[ends - recording.lengths], recording.input_rows[ends - 1]
        longest = (self.time_est[lasts] - self.time_est[starts]).argmax()
        start, last = starts[longest], lasts[longest]
        duration, widest = self.time_est[last] - self.time_est[start], self.time_high[last] - self.time_low[start]
        shortest = max(0.0, self.time_low[last] - self.time_high[start])
        bounds = f"{shortest:.6g} to {widest:.6g}" if np.isfinite(widest) else f"from {shortest:.6g}, with no upper end"
        lines = [
            f"Retimed {size}.",
            f"Gap law: {self.law}" + (f" ({'; '.join(details)})." if details else "."),
            f"Timing in the content: {grade}, {self.carried:.0%} of what true gaps would tell about hidden rows.",
            f"{'Longest sequence' if sequences > 1 else 'Duration'}: {duration:.6g} {self.unit} "
            f"(90% interval {bounds}).",
        ]
        if self.p_lost is not None and self.lost_est is not None:
            lines.append(
                f"Losses: {'at least ' * bool(np.isinf(self.gap_high[self.lost_est > 0]).any())}"
                f"{counted(int(self.lost_est.sum()), 'sample')} at "
                f"{counted(int((self.lost_est > 0).sum()), 'place')} on the likeliest path. "
                f"Places over 90% sure: {(self.p_lost > 0.9).sum():,}; expected in all: {self.p_lost.sum():,.0f}."
            )
        if self.filler.any():
            duplicates = int((self.gap_est[self.filler] < 0.01 * self._basis.step).sum())
            lines.append(
                f"Filler: {counted(int(self.filler.sum()) - duplicates, 'row')} standing in for lost samples, "
                f"and {duplicates:,} sent twice or spare."
            )
        return "\n".join([*lines, *(f"Note: {note}." for note in self.notes)])


def basis_of(timing: Timing) -> Basis:
    if not isinstance(timing, Timing):
        raise StrodeError(f"expected the Timing that retime returns, not a {type(timing).__name__}")
    return timing._basis
