"""Arrays as tables, and arrays whose axes the user names."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from strode.data import Stream, Table
from strode.errors import StrodeError

SEQUENCE_COLUMN = "sequence"
AXES = ("sequence", "time", "y", "x", "channel")
SPELLINGS = {"colour": "channel", "color": "channel"}


def array_stream(load: Callable[[], NDArray[Any]], by: Hashable | None) -> Stream:
    """The array is (rows,), (rows, channels) or (sequences, rows, channels)."""
    array = load()
    if array.ndim not in (1, 2, 3):
        raise StrodeError(
            f"an array of shape {array.shape} is not (rows, channels) or (sequences, rows, channels); "
            "for frames, name its --axes"
        )
    if array.dtype.names and (array.ndim > 1 or any(array.dtype[name].shape for name in array.dtype.names)):
        raise StrodeError("a structured array must be one-dimensional, with one number in each field")
    if array.size == 0:
        raise StrodeError(f"the array is empty: its shape is {array.shape}")
    if array.ndim == 3 and by is not None:
        raise StrodeError("--by does not apply to a 3-D array, whose first axis already separates the sequences")
    rows = len(array) * (array.shape[1] if array.ndim == 3 else 1)
    labels = list(array_rows(array, 0, 1).columns)
    table = Table.in_blocks(labels, rows, lambda *span: array_rows(load(), *span))
    return Stream(table, SEQUENCE_COLUMN if array.ndim == 3 else by)


def array_rows(array: NDArray[Any], start: int, stop: int) -> pd.DataFrame:
    """A copy of those rows, in columns named 0, 1 and so on. The sequences of a 3-D array follow one another."""
    if array.ndim < 3:
        # pandas and Arrow need the machine's own byte order.
        return pd.DataFrame(array[start:stop].astype(array.dtype.newbyteorder("=")), copy=False)
    sequence, row = np.divmod(np.arange(start, stop), array.shape[1])
    table = array_rows(array[sequence, row], 0, stop - start)
    table.insert(0, SEQUENCE_COLUMN, sequence)
    return table


def axis_names(axes: str | Sequence[str]) -> list[str]:
    names = [str(name).strip().lower() for name in (axes.split(",") if isinstance(axes, str) else axes)]
    names = [SPELLINGS.get(name, name) for name in names]
    if not {"time"} <= set(names) <= set(AXES) or len(set(names)) < len(names) or ("x" in names) != ("y" in names):
        raise StrodeError(
            f"--axes must name time, and may name sequence, y with x, and colour or channel, each once; got {axes!r}"
        )
    return names


def arranged(array: NDArray[Any], names: list[str]) -> NDArray[Any]:
    """A view with all five axes, in the order of `AXES`."""
    if array.ndim != len(names):
        raise StrodeError(f"--axes names {len(names)} axes, and the array has shape {array.shape}")
    ordered = array.transpose([names.index(axis) for axis in AXES if axis in names])
    return np.expand_dims(ordered, [place for place, axis in enumerate(AXES) if axis not in names])
