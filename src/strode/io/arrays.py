"""Arrays and tensors as tables."""

import zlib
from collections.abc import Hashable
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike

from strode.errors import StrodeError
from strode.io.limits import check_size

Data = pd.DataFrame | torch.Tensor | ArrayLike
SEQUENCE_COLUMN = "sequence"


def as_table(data: Data, by: Hashable | None) -> tuple[pd.DataFrame, Hashable | None]:
    """The data as a table, and the column that labels its sequences.

    An array is (rows,), (rows, channels) or (sequences, rows, channels). Its columns are named 0, 1 and so on.
    """
    if isinstance(data, pd.DataFrame | pd.Series):
        return pd.DataFrame(data), by
    if isinstance(data, str | Path):
        raise StrodeError(
            f"expected an array or a DataFrame, not the path {str(data)!r}; read the file first, or make it a Video"
        )
    if isinstance(data, torch.Tensor):
        data = data.detach().cpu().to(torch.promote_types(data.dtype, torch.float32)).numpy()
    try:
        array = np.asanyarray(data)
    except ValueError as error:
        raise StrodeError("the rows differ in length; put unequal sequences in one table and use `by`") from error
    if array.ndim not in (1, 2, 3):
        raise StrodeError(
            f"an array of shape {array.shape} is not (rows, channels) or (sequences, rows, channels); "
            "for frames, name its --axes"
        )
    if array.dtype.names and (array.ndim > 1 or any(array.dtype[name].shape for name in array.dtype.names)):
        raise StrodeError("a structured array must be one-dimensional, with one number in each field")
    if array.size == 0:
        raise StrodeError(f"the array is empty: its shape is {array.shape}")
    check_size(rows=array.shape[0] * (array.shape[1] if array.ndim == 3 else 1))
    if array.ndim < 3:
        return pd.DataFrame(array), by
    if by is not None:
        raise StrodeError("--by does not apply to a 3-D array, whose first axis already separates the sequences")
    table = pd.DataFrame(array.reshape(-1, array.shape[2]))
    table.insert(0, SEQUENCE_COLUMN, np.repeat(np.arange(array.shape[0]), array.shape[1]))
    return table, SEQUENCE_COLUMN


def read_array(path: Path) -> ArrayLike:
    """The array in a .npy file, or the only one in a .npz file. Pickles are never opened."""
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            names = list(loaded.files)
            if len(names) == 1:
                return np.asarray(loaded[names[0]])
    except OSError as error:
        raise StrodeError(f"cannot read {path}: {error.strerror or error}") from error
    except (ValueError, EOFError, BadZipFile, zlib.error) as error:
        raise StrodeError(f"{path} is not a whole NumPy file of numbers") from error
    raise StrodeError(f"{path} holds {len(names)} arrays; save the recording alone with numpy.save")
