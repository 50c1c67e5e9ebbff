"""What Python programs pass as `data`, other than paths and videos."""

import sys
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from strode.data import Stream, Table
from strode.data.table import unique_names
from strode.errors import StrodeError
from strode.io.arrays import array_rows, array_stream
from strode.io.clocks import TIME_WORDS, words_in
from strode.support.tensors import untensored

LEAST_RISING = 0.9


def memory_stream(data: Any, by: Hashable | None) -> Stream:
    """An object of a library that has not been imported cannot be here, so none is imported."""
    mne, polars = sys.modules.get("mne.io"), sys.modules.get("polars")
    if mne and isinstance(data, mne.BaseRaw):
        from strode.io.formats.fif import raw_stream

        return raw_stream(data)
    if polars and isinstance(data, polars.DataFrame | polars.LazyFrame):
        data = data.lazy().collect().to_pandas(use_pyarrow_extension_array=True)
    if isinstance(data, pd.DataFrame | pd.Series):
        return frame_stream(pd.DataFrame(data), by)
    try:
        array = np.asanyarray(untensored(data))
    except ValueError as error:
        raise StrodeError("the rows differ in length; put unequal sequences in one table and use `by`") from error
    stream = array_stream(lambda: array, by)
    # A copy, since the caller may change the array while a result still refers to it.
    return Stream(Table.of(array_rows(array, 0, stream.rows)), stream.by)


def frame_stream(table: pd.DataFrame, by: Hashable | None) -> Stream:
    """An index of times becomes a column, which serves as the stamps where no other hint has seconds in it."""
    index = table.index.to_timestamp() if isinstance(table.index, pd.PeriodIndex) else table.index
    if not _holds_times(index, table[by] if by in table.columns[~table.columns.duplicated(False)] else None):
        return Stream(Table.of(table), by)
    name = unique_names([*table.columns, "time" if index.name is None else index.name])[-1]
    table = pd.concat([table.reset_index(drop=True), pd.Series(index, name=name)], axis=1)
    return Stream(Table.of(table), by, index=name)


def _holds_times(index: pd.Index, sequence: pd.Series | None) -> bool:
    """Whole numbers are row labels, unless their name says otherwise."""
    kind = index.dtype.kind
    if not (kind in "mMf" or (kind in "iu" and words_in(str(index.name)) & TIME_WORDS)):
        return False
    times = pd.Series(index if kind in "mM" else index.astype(float))
    steps = (times if sequence is None else times.groupby(np.asarray(sequence))).diff().dropna()
    rises, falls = (steps > steps * 0).sum(), (steps < steps * 0).sum()
    rises, falls = sorted([rises, falls], reverse=True) if kind == "M" else (rises, falls)
    return bool(rises > 1 and rises >= LEAST_RISING * (rises + falls))
