"""NetCDF 3 and 4. The variables along each dimension of time are one stream, with their CF scales and fill values."""

import mmap
import re
import warnings
from bisect import bisect_left
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from strode.data import Stream, Table
from strode.data.stream import Header, Roles
from strode.data.table import listed, unique_names
from strode.io.coding import as_text
from strode.io.limits import MOST_CHANNELS
from strode.io.reader import CUT_SHORT, Reader, ReadOptions, Streams, parsing
from strode.support.extras import require_extra

KIND = "a NetCDF"
SECONDS = {"d": 86400.0, "h": 3600.0, "min": 60.0, "s": 1.0, "ms": 1e-3, "milli": 1e-3, "micro": 1e-6, "nano": 1e-9}
"""By the start of a unit's name."""
LONGEST_PADDED = 1 << 24
PADDING = b"\xff" * 8192
"""The library reads on past a header, and so cannot open in memory a file that holds little else."""
DEFAULT_FILL = np.float32(9.969209968386869e36)
"""What the library leaves in floats that were never written."""


class NetcdfReader(Reader):
    endings = (".nc", ".nc4", ".cdf", ".netcdf")

    def read(self, path: Path, options: ReadOptions) -> Streams:
        require_extra("netcdf", "NetCDF files need", "xarray", "netCDF4")
        import xarray

        with parsing(path, KIND), warnings.catch_warnings(action="ignore"):
            undecoded: dict[str, Any] = {"decode_times": False, "decode_timedelta": False}
            groups = xarray.open_groups(path.absolute(), engine="netcdf4", cache=False, **undecoded)
        found = [(name, group, axis) for name, group in groups.items() for axis in _time_dimensions(group)]
        return {
            f"{name}/{axis}".strip("/") * (len(found) > 1): partial(_stream, path, group, axis)
            for name, group, axis in found
        }


def _time_dimensions(group: Any) -> list[str]:
    """Those that have dates or are named for time; failing that, the unlimited ones; failing that, the longest."""
    long = sorted((axis for axis, size in group.sizes.items() if size > 1), key=lambda axis: -group.sizes[axis])
    timed = [axis for axis in long if _clocks(group, axis) or "time" in axis.lower()]
    return timed or [axis for axis in long if axis in group.encoding.get("unlimited_dims", ())] or long[:1]


def _clocks(group: Any, axis: str) -> list[str]:
    """The variables of dates along it, with its own coordinate first."""
    names = [name for name, array in group.variables.items() if array.dims == (axis,) and " since " in _unit(array)]
    return sorted(names, key=lambda name: (name != axis, name.lower() != "time"))


def _unit(array: Any) -> str:
    return str(array.attrs.get("units", ""))


def _stream(path: Path, group: Any, axis: str) -> Stream:
    arrays = {name: array for name, array in group.variables.items() if axis in array.dims}
    grids = [name for name, array in arrays.items() if array.size > MOST_CHANNELS * group.sizes[axis]]
    notes = [f"left out {listed(grids)}: over {MOST_CHANNELS} values at each time"] * bool(grids)
    with parsing(path, KIND):
        stored = _stored_rows(path, [*arrays], axis) or dict.fromkeys(arrays, group.sizes[axis])
    notes += [CUT_SHORT] * (min(stored.values()) < group.sizes[axis])
    arrays = {name: array for name, array in arrays.items() if name not in grids and stored[name]}
    rows = min((stored[name] for name in arrays), default=0)
    clocks = [name for name in _clocks(group, axis) if name in arrays]
    columns = {name: _column_names(name, array, axis) for name, array in arrays.items()}

    def block(start: int, stop: int) -> pd.DataFrame:
        cells: dict[str, np.ndarray] = {}
        with parsing(path, KIND), warnings.catch_warnings(action="ignore"):
            for name, array in arrays.items():
                part = array.isel({axis: slice(start, stop)}).load().transpose(axis, ...)
                values = _values(part, is_clock=name in clocks[:1]).reshape(stop - start, len(columns[name]))
                cells |= dict(zip(columns[name], values.T, strict=True))
        return pd.DataFrame(cells)

    hints: dict[str, Any] = {}
    start = None
    units = {column: {"unit": _unit(arrays[name])} for name in arrays for column in columns[name]}
    table = Table.in_blocks([*units], rows, block)
    if clocks and rows:
        first = block(0, 1)[clocks[0]].iloc[0]
        unit = _unit(arrays[clocks[0]]).lower()
        if isinstance(first, pd.Timestamp):
            hints = {"stamps": clocks[0]}
            start = first.floor("us").to_pydatetime()
            units[clocks[0]] = {"unit": ""}
        elif seconds := [seconds for name, seconds in SECONDS.items() if unit.startswith(name)]:
            # Such a calendar has no real dates, but its seconds are as long.
            stamps = unique_names([*units, "seconds"])[-1]
            table = table.beside(Table.in_blocks([stamps], rows, lambda *span: block(*span)[clocks[0]] * seconds[0]))
            hints = {"stamps": stamps, "time_unit": "s"}
    bounds = [array.attrs.get("bounds") for array in arrays.values()]
    described = [name for name in arrays if name in (*clocks, *bounds) or name.lower().startswith("qc_")]
    described += [name for name, array in arrays.items() if "flag_meanings" in array.attrs]
    return Stream(
        table,
        hints=hints,
        notes=tuple(notes),
        roles=Roles(not_signal=[column for name in described for column in columns[name]]),
        header=Header(start, units),
    )


def _column_names(name: str, array: Any, axis: str) -> list[str]:
    """Such as `wind.0` and `wind.1`, for a variable with further dimensions."""
    shape = [size for other, size in array.sizes.items() if other != axis and size != 1]
    return [".".join(map(str, (name, *index))) for index in np.ndindex(*shape)]


def _values(array: Any, is_clock: bool) -> np.ndarray:
    """A clock gives dates, unless its calendar is not the real one."""
    import xarray

    values = array.to_numpy()
    if values.dtype.kind == "f":
        values = np.where(values == DEFAULT_FILL, np.nan, values)
    if is_clock:
        # xarray takes a zone with no sign, as in "12:00:00 0:00", for the time of day.
        unit = re.sub(r"(:\d\d(?:\.\d*)?) (\d?\d:\d\d)$", r"\1 +\2", _unit(array))
        stated = {"units": unit, "calendar": array.attrs.get("calendar", "standard")}
        with suppress(ValueError, OverflowError):
            dates = xarray.decode_cf(xarray.Dataset({"dates": ("row", values, stated)}))["dates"].to_numpy()
            if dates.dtype.kind == "M":
                return pd.DatetimeIndex(dates).round("us").to_numpy() if values.dtype.kind == "f" else dates
    return np.array([*map(as_text, values.ravel())]) if values.dtype.kind in "OS" else values


def _stored_rows(path: Path, names: list[str], axis: str) -> dict[str, int] | None:
    """Of each variable in a NetCDF 3 file. Past the end of a file the library reads zeros, but not so in memory."""
    import netCDF4

    def is_missing(name: str, row: int) -> bool:
        place = tuple(row if other == axis else -1 for other in on_disk[name].dimensions)
        try:
            return bool(np.array(in_memory[name][place]).tobytes() != np.array(on_disk[name][place]).tobytes())
        except (RuntimeError, OSError):
            return True

    with path.open("rb") as file:
        if file.read(3) != b"CDF":
            return None
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    content = mapped if len(mapped) > LONGEST_PADDED else mapped[:] + PADDING
    with netCDF4.Dataset(path.absolute()) as on_disk, netCDF4.Dataset("in memory", memory=content) as in_memory:
        for dataset in (on_disk, in_memory):
            dataset.set_auto_maskandscale(False)
            dataset.set_auto_chartostring(False)
        rows = range(len(on_disk.dimensions[axis]))
        return {name: bisect_left(rows, True, key=partial(is_missing, name)) for name in names}
