"""Streams from a file of named arrays, such as MATLAB's or HDF5's.

Each matrix is a stream, together with the vectors of its length that lie beside or above it. Vectors with no such
matrix make a stream together. Time runs along the longer axis.
"""

import re
from collections.abc import Mapping
from functools import partial, reduce
from pathlib import Path
from posixpath import basename, dirname
from typing import Any

import numpy as np
import pandas as pd

from strode.data import Stream, Table
from strode.io.limits import check_size
from strode.io.reader import Streams, parsing

RATE_NAMES = re.compile(r"(f_?s|sr|s_?rate|sfreq|fsample|fps|rate|(sampl(e|ing)|frame)[ _]?(rate|freq(uency)?))(_?hz)?")
LABEL_NAMES = re.compile(r"(ch(an(nel)?)?_?)?(labels?|names)|channels|columns")
LONGEST_SETTINGS = 60
"""An array shorter than this, beside one ten times as long, holds settings such as gains."""


def streams_of(path: Path, kind: str, variables: Mapping[str, Any], every: bool) -> Streams:
    """`variables` are arrays by their paths, which may still be on disk. `every` keeps the short ones too."""
    numeric = [name for name, array in variables.items() if array.dtype.kind in "biuf" or array.dtype.names]
    shapes = {name: _long_axes(variables[name]) for name in numeric}
    lengths = {name: max(shape) for name, shape in shapes.items() if 1 <= len(shape) <= 2}
    least = 0 if every else min(LONGEST_SETTINGS, max(lengths.values(), default=0) / 10)
    series = [name for name, length in lengths.items() if length >= least]
    vectors = [name for name in series if len(shapes[name]) == 1 and not variables[name].dtype.names]
    texts = [name for name, array in variables.items() if array.dtype.kind in "OSU" and len(_long_axes(array)) == 1]
    lengths |= {name: variables[name].size for name in texts}

    def companions(name: str) -> list[str]:
        alike = [other for other in vectors + texts if lengths[other] == lengths[name]]
        return [other for other in alike if _is_within(name, dirname(other))]

    groups = {name: [name, *companions(name)] for name in series if name not in vectors}
    # The deepest first, so that a vector of times above them joins each and is no stream itself.
    for name in sorted(vectors, key=lambda name: -name.count("/")):
        if not any(name in members for members in groups.values()):
            beside = [other for other in companions(name) if other in vectors and dirname(other) == dirname(name)]
            groups["+".join(beside)] = companions(name)
    return {name: partial(_stream, path, kind, members, variables) for name, members in groups.items()}


def _stream(path: Path, kind: str, members: list[str], variables: Mapping[str, Any]) -> Stream:
    deepest = max(members, key=lambda name: name.count("/"))
    nearby = [name for name in variables if _is_within(deepest, dirname(name))]
    nearby.sort(key=lambda name: -name.count("/"))

    def settings(names: re.Pattern[str], kinds: str) -> list[Any]:
        named = [variables[name] for name in nearby if names.fullmatch(basename(name).lower())]
        return [array for array in named if array.dtype.kind in kinds]

    rates, labels = [rate for rate in settings(RATE_NAMES, "iuf") if rate.size == 1], settings(LABEL_NAMES, "OSU")
    tables = [_table(path, kind, basename(name), variables[name], labels) for name in members]
    rate = next((rate for array in rates if 0 < (rate := float(np.ravel(array)[0])) < np.inf), None)
    return Stream(reduce(Table.beside, tables), rate=rate)


def _table(path: Path, kind: str, name: str, array: Any, labels: list[Any]) -> Table:
    time_axis = int(np.argmax(array.shape))
    rows = array.shape[time_axis]
    check_size(channels=array.size // rows // 8)
    labels = [np.ravel(given) for given in labels if given.size == array.size // rows]

    def read(start: int, stop: int) -> pd.DataFrame:
        with parsing(path, kind):
            block = np.moveaxis(array[(slice(None),) * time_axis + (slice(start, stop),)], time_axis, 0)
            return _columns(name, block, labels)

    return Table.in_blocks(list(read(0, 1).columns), rows, read)


def _columns(name: str, array: np.ndarray, labels: list[Any]) -> pd.DataFrame:
    # pandas and Arrow need the machine's own byte order.
    array = array.reshape(len(array), *(size for size in array.shape[1:] if size != 1))
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    if fields := array.dtype.names:
        parts = [_columns(field, array[field], []) for field in fields if array[field].dtype.kind in "biuf"]
        return pd.concat(parts, axis=1) if parts else pd.DataFrame()
    if array.ndim == 1:
        return pd.DataFrame({name: [*map(as_text, array)] if array.dtype.kind in "OSU" else array})
    names = [*map(as_text, labels[0])] if labels else []
    return pd.DataFrame(array, columns=names or [f"{name}{place}" for place in range(1, array.shape[1] + 1)])


def as_text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _long_axes(array: Any) -> list[int]:
    return [size for size in array.shape or () if size != 1] if array.size else []


def _is_within(name: str, group: str) -> bool:
    return not group or f"{name}/".startswith(f"{group}/")
