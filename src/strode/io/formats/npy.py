"""NumPy files."""

import zlib
from dataclasses import replace
from pathlib import Path
from tokenize import TokenError
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.typing import NDArray

from strode.data import Stream
from strode.errors import StrodeError
from strode.io.arrays import SEQUENCE_COLUMN, arranged, array_stream, axis_names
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

        array = load()
        # The pages of a map count as memory while it is open, so each block gets its own.
        stream = array_stream(load if isinstance(array, np.memmap) else lambda: array, options.by)
        may_be_images = names is None and array.ndim == 3 and min(array.shape[1:]) >= LEAST_PICTURE_SIDE
        note = "read the array as sequences of rows; if it holds images, give --axes time,y,x"
        return replace(stream, notes=(note,)) if may_be_images else stream


def read_array(path: Path) -> NDArray[Any]:
    """The array in a .npy file, or the only one in a .npz file. Pickles are never opened."""
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded, ZipFile(path) as archive:
            if len(loaded.files) != 1:
                raise StrodeError(f"{path} holds {len(loaded.files)} arrays; save the recording alone with numpy.save")
            check_size(unpacked=archive.infolist()[0].file_size)
            return np.asarray(loaded[loaded.files[0]])
    except StrodeError:
        raise
    except OSError as error:
        raise StrodeError(f"cannot read {path}: {error.strerror or error}") from error
    except (ValueError, EOFError, BadZipFile, TokenError, zlib.error) as error:
        raise StrodeError(f"{path} is not a whole NumPy file of numbers") from error
