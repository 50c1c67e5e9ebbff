"""A table into which several devices or sensors write, told apart by a column. Each is a stream."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from itertools import chain, combinations

import numpy as np
import pandas as pd
import pyarrow

from strode.data import Ints, Stream
from strode.data.table import Column, spans
from strode.errors import StrodeError
from strode.io.clocks import COUNT_WORDS, words_in
from strode.io.markers import is_named_marker
from strode.io.numbers import to_numbers
from strode.io.reader import ReadOptions, Streams

DEVICE_WORDS = {"device", "dev", "sensor", "node", "mac", "serial", "station", "tag", "imu", "topic", "logger"}
NAMING_WORDS = {"id", "name", "no", "number", "type", "address", "addr"}
PROBED_ROWS, JUDGED_ROWS, READ_ROWS = 512, 10_000, 1_000_000
MOST_DEVICES, FEWEST_TURNS = 64, 5
LEAST_CHANGING = 0.1
"""The share of rows on which a column changes, if nothing but the readings shows that it names devices."""
SMOOTHER = 3.0
MOST_STACKED_ROWS = 200_000
"""Up to here the whole table is judged, so its series may also lie one below the other."""
MOST_SHARED, LEAST_SHARED = 0.02, 0.3
"""The share of rows with an earlier row's date: within each series, and in the whole table."""
DATE, CLOCK = r"[0-9]{1,4}[-/.]\w{1,3}[-/.][0-9]{2,4}([ T].*)?", r"[0-9]{1,2}:[0-9]{2}.*"


def interleaved_streams(stream: Stream, options: ReadOptions) -> Streams | None:
    """By the device's name. None if the table is one stream, or the user has given its column another role."""
    if stream.by is not None or stream.frames or stream.rate or stream.hints or stream.rows < 4 * FEWEST_TURNS:
        return None
    taken = {str(name).strip().casefold() for name in chain(stream.roles.markers, options.columns or ())}
    probe = stream.source.cells(0, min(stream.rows, PROBED_ROWS), range(len(stream.columns)))
    if not (key := _sharing_dates(stream, probe, taken)):
        keys = [name for name, cells in zip(stream.columns, probe, strict=True) if 1 < _distinct(cells) <= MOST_DEVICES]
        if not (keys := [name for name in keys if name.casefold() not in taken]):
            return None
        head = stream.cells(0, JUDGED_ROWS).set_axis(list(stream.columns), axis=1)
        if not (key := next(([name] for name in keys if _names_devices(name, head)), [])):
            return None
    rows: dict[str, list[Ints]] = {}
    for start, stop in spans(0, stream.rows, READ_ROWS):
        parts = (_labels(cells) for _, cells in stream.cells(start, stop, key).items())
        labels = reduce(lambda left, right: left + "+" + right, parts)
        for label, places in labels.groupby(labels, sort=False).indices.items():
            rows.setdefault(str(label), []).append(start + np.asarray(places))
    return {name: partial(_of_device, stream, "+".join(key), name, np.concatenate(rows[name])) for name in rows}


def _sharing_dates(stream: Stream, probe: Sequence[Column], taken: set[str]) -> list[str]:
    """In a long table, the one or two columns of names that tell apart the rows of each date."""
    firsts = {name: str(next(iter(cells))).strip() for name, cells in zip(stream.columns, probe, strict=True)}
    if not any(re.fullmatch(DATE, first) for first in firsts.values()):
        return []
    times = [name for name, first in firsts.items() if re.fullmatch(f"{DATE}|{CLOCK}", first)]
    names = [name for name, first in firsts.items() if first[:1].isalpha() or _is_named_device(name)]
    if not (names := [name for name in names if name.casefold() not in taken and name not in times]):
        return []
    stop = stream.rows if stream.rows <= MOST_STACKED_ROWS else JUDGED_ROWS
    table = stream.cells(0, stop, times + names).set_axis(times + names, axis=1)
    if table.duplicated(times).mean() < LEAST_SHARED:
        return []
    names = [name for name in names if pd.api.types.infer_dtype(table[name]) in ("string", "integer", "categorical")]
    for key in map(list, chain(combinations(names, 1), combinations(names, 2))):
        is_few = len(table[key].drop_duplicates()) <= min(MOST_DEVICES, stop / FEWEST_TURNS)
        if is_few and table.duplicated(times + key).mean() <= MOST_SHARED:
            return key
    return []


def _is_named_device(name: str) -> bool:
    return bool(words_in(name) & DEVICE_WORDS) and words_in(name) <= DEVICE_WORDS | NAMING_WORDS


def _distinct(cells: Column) -> int:
    with suppress(TypeError, NotImplementedError):
        return len(cells.unique() if isinstance(cells, pd.Series | pyarrow.ChunkedArray) else pd.unique(cells))
    return 0


def _labels(cells: pd.Series) -> pd.Series:
    return cells.astype("string[pyarrow]").str.strip().fillna("").replace("", "unnamed")


def _names_devices(name: str, table: pd.DataFrame) -> bool:
    """Its values take turns, and either its name or the readings show that each is a series of its own."""
    if pd.api.types.infer_dtype(table[name]) == "bytes":
        return False
    codes, labels = pd.factorize(_labels(table[name]))
    turns, words = np.flatnonzero(np.diff(codes)) + 1, words_in(name)
    if len(labels) > MOST_DEVICES or len(turns) < FEWEST_TURNS * len(labels):
        return False
    if _is_named_device(name):
        return True
    if len(turns) < LEAST_CHANGING * len(codes) or is_named_marker(name) or words & (COUNT_WORDS - NAMING_WORDS):
        return False
    same = pd.Series(np.arange(len(codes))).groupby(codes).shift().to_numpy()[turns]
    turns, same = turns[np.isfinite(same)], same[np.isfinite(same)].astype(np.int64)
    votes = []
    for other in table.columns.drop(name):
        with suppress(StrodeError):
            values = to_numbers(table[other], other)
            if values is not None and len(np.unique(values)) > 2 * MOST_DEVICES:
                votes.append(SMOOTHER * _distance(values, turns, same) < _distance(values, turns, turns - 1))
    return bool(votes) and 2 * sum(votes) >= len(votes)


def _distance(values: np.ndarray, rows: Ints, others: Ints) -> float:
    """A cell that is empty in only one of the two rows is as far off as can be."""
    is_empty = np.isnan(values)
    distances = np.where(is_empty[rows] != is_empty[others], np.inf, np.nan_to_num(values[rows] - values[others]))
    return float(np.quantile(np.abs(distances), 0.6, method="lower"))


def _of_device(stream: Stream, key: str, label: str, rows: Ints) -> Stream:
    note = f"these are the rows whose {key!r} is {label!r}, and they are counted among themselves"
    return replace(stream, source=stream.source.take(rows), name=label, table_rows=rows, notes=(*stream.notes, note))
