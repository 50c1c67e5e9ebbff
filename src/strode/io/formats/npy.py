"""NumPy files."""

import zlib
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from strode.data import Stream
from strode.errors import StrodeError
from strode.io.arrays import SEQUENCE_COLUMN, arranged, as_table, axis_names
from strode.io.reader import Reader, ReadOptions

LEAST_PICTURE_SIDE = 16


class NumpyReader(Reader):
    endings, options = (".npy", ".npz"), ("axes",)

    def read(self, path: Path, options: ReadOptions) -> Stream:
        array, notes = read_array(path), []
        if options.axes is not None:
            names = axis_names(options.axes)
            array = arranged(array, names)[:, :, 0, 0][slice(None) if SEQUENCE_COLUMN in names else 0]
        elif array.ndim == 3 and min(array.shape[1:]) >= LEAST_PICTURE_SIDE:
            notes.append("read the array as sequences of rows; if it holds images, give --axes time,y,x")
        return Stream(*as_table(array, options.by), notes=tuple(notes))


def read_array(path: Path) -> NDArray[Any]:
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
