"""Arrays and tensors as tables, and arrays whose axes the user names."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from strode.errors import StrodeError
from strode.support.tensors import untensored

if TYPE_CHECKING:
    import torch

Data: TypeAlias = "pd.DataFrame | torch.Tensor | ArrayLike"
SEQUENCE_COLUMN = "sequence"
AXES = ("sequence", "time", "y", "x", "channel")
SPELLINGS = {"colour": "channel", "color": "channel"}


def as_table(data: Data, by: Hashable | None) -> tuple[pd.DataFrame, Hashable | None]:
    """The data as a table, and the column that labels its sequences.

    An array is (rows,), (rows, channels) or (sequences, rows, channels). Its columns are named 0, 1 and so on.
    """
    if isinstance(data, pd.DataFrame | pd.Series):
        return pd.DataFrame(data), by
    try:
        array = np.asanyarray(untensored(data))
    except ValueError as error:
        raise StrodeError("the rows differ in length; put unequal sequences in one table and use `by`") from error
    by = checked_array(array, by)
    return array_rows(array, 0, count_rows(array)), by


def checked_array(array: NDArray[Any], by: Hashable | None) -> Hashable | None:
    """The column that labels its sequences."""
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
    return SEQUENCE_COLUMN if array.ndim == 3 else by


def count_rows(array: NDArray[Any]) -> int:
    return len(array) * int(array.shape[1] if array.ndim == 3 else 1)


def array_rows(array: NDArray[Any], start: int, stop: int) -> pd.DataFrame:
    """A copy of those rows. The sequences of a 3-D array follow one another."""
    sequence, row = np.divmod(np.arange(start, stop), array.shape[1]) if array.ndim == 3 else (None, None)
    block = array[start:stop] if sequence is None else array[sequence, row]
    # pandas and Arrow need the machine's own byte order.
    table = pd.DataFrame(block.astype(block.dtype.newbyteorder("=")), copy=False)
    if sequence is not None:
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
