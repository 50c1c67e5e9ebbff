"""MATLAB files of every version."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from strode.io.limits import check_size
from strode.io.reader import Reader, ReadOptions, Streams, parsing
from strode.io.variables import streams_of
from strode.support.extras import require_device_library

KIND = "a MATLAB"


class MatlabReader(Reader):
    endings = (".mat",)

    def read(self, path: Path, options: ReadOptions) -> Streams:
        require_device_library("MATLAB files", "pymatreader")
        from pymatreader import read_mat

        check_size(unpacked=path.stat().st_size)
        # It warns of every object, such as a table, that only MATLAB can open.
        with parsing(path, KIND), warnings.catch_warnings(action="ignore"):
            variables = {name: value for name, value in read_mat(path).items() if not name.startswith("__")}
        return streams_of(path, KIND, dict(_arrays(variables, "")), every=options.stream is not None)


def _arrays(value: Any, name: str) -> Iterator[tuple[str, np.ndarray]]:
    """The fields of a struct, and the cells of a cell array from 1, are named as paths."""
    if isinstance(value, dict):
        for field, part in value.items():
            yield from _arrays(part, f"{name}/{field}".lstrip("/"))
    elif isinstance(value, list) and not all(map(np.isscalar, value)):
        for place, part in enumerate(value, 1):
            yield from _arrays(part, f"{name}/{place}")
    else:
        yield name, np.asarray(value)
