"""Streams from a file of named arrays, such as MATLAB's or HDF5's.

Each matrix is a stream, together with the vectors of its length that lie beside or above it. Vectors with no such
matrix make a stream together. Time runs along the longer axis.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import groupby
from pathlib import Path
from posixpath import basename, dirname
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from strode.data import Stream, Table
from strode.data.table import unique_names
from strode.io.coding import Coding, as_text
from strode.io.limits import check_size
from strode.io.reader import Streams, parsing

RATE_NAMES = re.compile(r"(f_?s|sr|s_?rate|sfreq|fsample|fps|rate|(sampl(e|ing)|frame)[ _]?(rate|freq(uency)?))(_?hz)?")
LABEL_NAMES = re.compile(r"(ch(an(nel)?)?_?)?(labels?|names)|channels|columns")
LONGEST_SETTINGS = 60
"""An array shorter than this, beside one ten times as long, holds settings such as gains."""


class Column(NamedTuple):
    """Where one column of a stream is stored."""

    label: str
    array: str
    field: str | None
    """In an array of records."""
    place: int
    """Among the cells that a row has in that array or field."""
    coding: Coding = Coding()

    def within(self, rows: np.ndarray) -> np.ndarray:
        """A view of its cells, in rows of its array with time first."""
        cells = rows if self.field is None else rows[self.field]
        place: tuple[Any, ...] = np.unravel_index(self.place, cells.shape[1:]) if cells.ndim > 1 else ()
        return cells[:, *place]


class Layout(NamedTuple):
    """How a stream lies in a file's arrays."""

    time_axes: Mapping[str, int]
    """Of each array that has a row for each of the stream's."""
    columns: list[Column]
    facts: Mapping[str, Any]
    """What else the `Stream` is told, such as its `rate`."""


def streams_of(path: Path, kind: str, variables: Mapping[str, Any], every: bool) -> Streams:
    """`variables` are arrays by their paths, which may still be on disk. `every` keeps the short ones too."""
    return {
        name: partial(stream_of, path, kind, variables, partial(layout_of, members, variables))
        for name, members in grouped(variables, every).items()
    }


def grouped(variables: Mapping[str, Any], every: bool) -> dict[str, list[str]]:
    """The arrays of each stream, by its name."""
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
    return groups


def layout_of(members: list[str], variables: Mapping[str, Any]) -> Layout:
    """With the rate and the channels' labels that lie nearest."""
    deepest = max(members, key=lambda name: name.count("/"))
    nearby = [name for name in variables if _is_within(deepest, dirname(name))]
    nearby.sort(key=lambda name: -name.count("/"))

    def settings(names: re.Pattern[str], kinds: str) -> list[Any]:
        named = [variables[name] for name in nearby if names.fullmatch(basename(name).lower())]
        return [array for array in named if array.dtype.kind in kinds]

    rates = [float(np.ravel(rate)[0]) for rate in settings(RATE_NAMES, "iuf") if rate.size == 1]
    labels = settings(LABEL_NAMES, "OSU")
    time_axes = {name: int(np.argmax(variables[name].shape)) for name in members}
    columns = [column for name in members for column in columns_in(name, variables[name], time_axes[name], labels)]
    return Layout(time_axes, columns, {"rate": next((rate for rate in rates if 0 < rate < np.inf), None)})


def columns_in(name: str, array: Any, time_axis: int, labels: Sequence[Any] = ()) -> list[Column]:
    """`labels` are arrays of text. The first that has one for each column names them."""
    width = array.size // array.shape[time_axis]
    check_size(channels=width // 8)
    if fields := array.dtype.names:
        widths = {field: width * math.prod(array.dtype[field].shape) for field in fields}
        numeric = [field for field in fields if array.dtype[field].base.kind in "biuf"]
        return [
            Column(label, name, field, place)
            for field in numeric
            for place, label in enumerate(_numbered(field, widths[field]))
        ]
    fitting = ([*map(as_text, np.ravel(given))] for given in labels if given.size == width > 1)
    return [
        Column(label, name, None, place) for place, label in enumerate(next(fitting, _numbered(basename(name), width)))
    ]


def stream_of(path: Path, kind: str, variables: Mapping[str, Any], find_layout: Callable[[], Layout]) -> Stream:
    with parsing(path, kind):
        time_axes, columns, facts = find_layout()

    def read(name: str, stored: list[Column], start: int, stop: int) -> pd.DataFrame:
        with parsing(path, kind):
            block = np.moveaxis(variables[name][rows_along(time_axes[name], start, stop)], time_axes[name], 0)
            return pd.DataFrame(
                dict(enumerate(column.coding.values(column.within(block)) for column in stored)), copy=False
            )

    # A table for each array, so that reading the stamps leaves the signal on disk.
    runs = [(name, [*run]) for name, run in groupby(columns, lambda column: column.array)]
    rows = next(variables[name].shape[axis] for name, axis in time_axes.items())
    tables = [Table.in_blocks([column.label for column in run], rows, partial(read, name, run)) for name, run in runs]
    names = unique_names(column.label for column in columns)
    units = {
        name: {"unit": column.coding.unit} for name, column in zip(names, columns, strict=True) if column.coding.unit
    }
    stream = Stream(reduce(Table.beside, tables) if tables else Table.of(pd.DataFrame(index=range(rows))), **facts)
    return replace(stream, header=stream.header._replace(channels=units))


def rows_along(time_axis: int, start: int, stop: int) -> tuple[slice, ...]:
    return (*[slice(None)] * time_axis, slice(start, stop))


def _numbered(name: str, width: int) -> list[str]:
    return [name] if width == 1 else [f"{name}{place}" for place in range(1, width + 1)]


def _long_axes(array: Any) -> list[int]:
    return [size for size in array.shape or () if size != 1] if array.size else []


def _is_within(name: str, group: str) -> bool:
    return not group or f"{name}/".startswith(f"{group}/")
