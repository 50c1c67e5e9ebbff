"""NumPy files."""

import zlib
from pathlib import Path
from tokenize import TokenError
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from strode.data import Stream, Table
from strode.errors import StrodeError
from strode.io.arrays import SEQUENCE_COLUMN, arranged, array_rows, axis_names, checked_array, count_rows
from strode.io.limits import check_size
from strode.io.reader import Reader, ReadOptions

LEAST_PICTURE_SIDE = 16


class NumpyReader(Reader):
    endings, options = (".npy", ".npz"), ("axes",)

    def read(self, path: Path, options: ReadOptions) -> Stream:
        path = path.absolute()
        names = None if options.axes is None else axis_names(options.axes)

        def load() -> NDArray[Any]:
            if names is None:
                return read_array(path)
            return arranged(read_array(path), names)[:, :, 0, 0][slice(None) if SEQUENCE_COLUMN in names else 0]

        def read(start: int, stop: int) -> pd.DataFrame:
            # The pages of a map count as memory while it is open, so each block gets its own.
            return array_rows(load() if isinstance(array, np.memmap) else array, start, stop)

        array = load()
        by = checked_array(array, options.by)
        may_be_images = names is None and array.ndim == 3 and min(array.shape[1:]) >= LEAST_PICTURE_SIDE
        notes = ("read the array as sequences of rows; if it holds images, give --axes time,y,x",) * may_be_images
        return Stream(Table.in_blocks(list(read(0, 1).columns), count_rows(array), read), by, notes=notes)


def read_array(path: Path) -> NDArray[Any]:
    """The array in a .npy file, or the only one in a .npz file. Pickles are never opened."""
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            names = list(loaded.files)
            if len(names) == 1:
                with ZipFile(path) as archive:
                    check_size(unpacked=archive.infolist()[0].file_size)
                return np.asarray(loaded[names[0]])
    except StrodeError:
        raise
    except OSError as error:
        raise StrodeError(f"cannot read {path}: {error.strerror or error}") from error
    except (ValueError, EOFError, BadZipFile, TokenError, zlib.error) as error:
        raise StrodeError(f"{path} is not a whole NumPy file of numbers") from error
    raise StrodeError(f"{path} holds {len(names)} arrays; save the recording alone with numpy.save")
