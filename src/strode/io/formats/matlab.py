"""MATLAB files of every version."""

import warnings
from collections.abc import Iterator, Mapping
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
        import h5py
        from pymatreader import read_mat

        check_size(unpacked=path.stat().st_size)
        # It warns of every object, such as a table, that only MATLAB can open.
        with parsing(path, KIND), warnings.catch_warnings(action="ignore"):
            variables = {name: value for name, value in read_mat(path).items() if not name.startswith("__")}
            if h5py.is_hdf5(path):
                with h5py.File(path, "r") as file:
                    variables = _in_stored_order(variables, file)
        return streams_of(path, KIND, dict(_arrays(variables, "")), every=options.stream is not None)


def _in_stored_order(value: Any, group: Any) -> Any:
    """pymatreader gives the variables of version 7.3 in an order that changes from run to run.

    A struct lists its fields. What lies in a cell is put in the order of its names.
    """
    if isinstance(value, list):
        return [_in_stored_order(part, None) for part in value]
    if not isinstance(value, dict):
        return value
    if not isinstance(group, Mapping):
        return {name: _in_stored_order(value[name], None) for name in sorted(value)}
    fields = [letters.tobytes().decode() for letters in group.attrs.get("MATLAB_fields", ())]  # type: ignore[attr-defined]
    return {name: _in_stored_order(value[name], group.get(name)) for name in (*fields, *group) if name in value}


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
