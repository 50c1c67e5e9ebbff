"""Between the numbers that a file stores and the values that they stand for."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd


class Coding(NamedTuple):
    """A value is `scale` times what is stored, plus `offset`."""

    unit: str = ""
    scale: float = 1.0
    offset: float = 0.0
    missing: Any = None
    """What is stored in an empty cell."""
    time_type: str | None = None
    """NumPy's name for dates or durations that are stored as integers. Dates with a `zone` are stored in UTC."""
    zone: Any = None

    @property
    def is_scaled(self) -> bool:
        return self.scale != 1 or self.offset != 0

    def has_empty(self, dtype: np.dtype[Any]) -> bool:
        return dtype.kind not in "biu" or self.missing is not None or self.time_type is not None

    def values(self, stored: np.ndarray) -> Any:
        if stored.dtype.kind in "OSU":
            return [*map(as_text, stored)]
        # pandas and Arrow need the machine's own byte order.
        stored = stored.astype(stored.dtype.newbyteorder("="), copy=False)
        if self.time_type:
            times = pd.Series(stored.astype(self.time_type))
            return times if self.zone is None else times.dt.tz_localize("UTC").dt.tz_convert(self.zone)
        values = stored.astype(float) * self.scale + self.offset if self.is_scaled else stored
        return values if self.missing is None else np.where(stored == self.missing, np.nan, values)

    def stored(self, cells: pd.Series, dtype: np.dtype[Any]) -> np.ndarray:
        """The nearest that the type can hold. Where it has no way to say so, an empty cell is 0."""
        if dtype.kind in "OSU":
            return np.array([b"" if pd.isna(cell) else str(cell).encode() for cell in cells], object)
        if self.time_type:
            return (cells if self.zone is None else cells.dt.tz_convert(None)).to_numpy(self.time_type).view(np.int64)
        empty = self.missing if self.missing is not None else np.nan if dtype.kind == "f" else 0
        stored = np.full(len(cells), empty, dtype)
        known = cells.dropna().infer_objects()
        if known.dtype.kind in "iu" and not self.is_scaled:
            # Floats cannot hold every 64-bit integer.
            values = known.to_numpy(dtype)
        else:
            values = (known.to_numpy(float) - self.offset) / self.scale
            if dtype.kind in "iu":
                limits = np.iinfo(dtype)
                values = values.clip(limits.min, np.nextafter(float(limits.max), 0))
            values = values if dtype.kind == "f" else values.round()
        stored[cells.notna().to_numpy()] = values
        return stored


def as_text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
