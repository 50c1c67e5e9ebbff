"""Channels on their way into another format: their values, and what must be known of them before writing."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow

from strode.data import Floats
from strode.errors import StrodeError
from strode.io.spool import Spool

VOLTS = {
    **dict.fromkeys(("V", "v", "volt", "volts"), 1.0),
    **dict.fromkeys(("mV", "mv", "millivolt", "millivolts"), 1e-3),
    **dict.fromkeys(("uv", "\N{GREEK SMALL LETTER MU}v", "microvolt", "microvolts"), 1e-6),
    **dict.fromkeys(("nv", "nanovolt", "nanovolts"), 1e-9),
}
BIOSEMI_STATUS = "status"
"""The `type` of a channel whose low 16 bits are trigger codes, and whose others are the amplifier's flags."""
COARSEST_STEP = 0.05
"""Of a channel's interquartile range. To store it in larger steps is more than rounding."""
SPREAD_ROWS = 2000
SPOOLED_BYTES = 16_000_000


def volts_in(unit: str) -> float | None:
    """How many volts the unit is, if it is one of voltage."""
    return VOLTS.get(unit.strip().casefold())


class Extent(NamedTuple):
    """Of a channel's finite values. `spread` is their usual interquartile range."""

    low: float
    high: float
    spread: float
    is_whole: bool
    has_empty_cells: bool

    @property
    def peak(self) -> float:
        return max(-self.low, self.high)


class Channels:
    """Goes through the blocks once, and spools them: a header needs each channel's range before the first sample."""

    def __init__(self, blocks: Iterable[pd.DataFrame]) -> None:
        self._spool = Spool(memory_bytes=SPOOLED_BYTES)
        self.rows = 0
        self.names: list[str] = []
        found: dict[str, list[Extent]] = {}
        for block in blocks:
            self.names = [*map(str, block)]
            values = block.to_numpy(float, na_value=np.nan)
            self._spool.add(0, pyarrow.array(values.ravel()))
            self.rows += len(values)
            for name, column in zip(self.names, values.T, strict=True):
                found.setdefault(name, []).append(_extent(column))
        if not self.names:
            raise StrodeError("there is no column of numbers to write as a channel; write a table")
        self.extents = {name: _joined(extents) for name, extents in found.items()}

    def blocks(self) -> Iterator[Floats]:
        """(rows, channels) arrays, with 0 for what is empty or infinite."""
        for block in self._spool.blocks(0):
            yield np.nan_to_num(block.to_numpy(), posinf=0, neginf=0).reshape(-1, len(self.names))

    def check_step(self, name: str, step: float, kind: str, advice: str) -> None:
        """Refuse to store a channel in steps so large that its shape would be lost."""
        if step > COARSEST_STEP * (spread := self.extents[name].spread) > 0:
            raise StrodeError(
                f"{kind} would store {name!r} in steps of {step:.3g}, and it mostly varies by {spread:.3g}; {advice}"
            )


def _extent(values: Floats) -> Extent:
    known = values[np.isfinite(values)]
    if not len(known):
        return Extent(np.nan, np.nan, np.nan, True, bool(len(values)))
    spread = np.ptp(np.percentile(known[:: 1 + len(known) // SPREAD_ROWS], [25, 75]))
    return Extent(known.min(), known.max(), spread, bool((known == known.round()).all()), len(known) < len(values))


def _joined(extents: list[Extent]) -> Extent:
    table = pd.DataFrame(extents)
    low, high, spread = np.nan_to_num([table.low.min(), table.high.max(), table.spread.dropna().median()]).tolist()
    return Extent(low, high, spread, bool(table.is_whole.all()), bool(table.has_empty_cells.any()))
