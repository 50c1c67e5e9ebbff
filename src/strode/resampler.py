"""`strode.resample`, which gives back the kind of object that it was given."""

import sys
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from strode.data import Timing
from strode.errors import StrodeError
from strode.inputs import Input, is_many
from strode.io.columns import check_names
from strode.io.formats.fif import repaired_annotations
from strode.io.writer import Repaired
from strode.repair import resampling
from strode.repair.even_rows import check_steady
from strode.repair.inserting import repaired
from strode.repair.table_rows import merged, repaired_rows, rows_at_rate
from strode.retimer import presumed_steady, retime
from strode.support.checks import check_positive
from strode.support.tensors import untensored


def resample(data: "Timing | Input", to_rate: float | None = None, *, prefix: str = "", **options: Any) -> Any:
    """The data with its lost rows inserted, or at a new rate.

    Args:
        data: A `Timing`, which gives a DataFrame of the signal, the markers and the added columns. Its index is the
            position of the nearest input row, and is empty on invented rows. Or anything that `retime` takes, but a
            list: a pandas or polars frame, a Series, an array, a tensor or an MNE `Raw` gives one of its own kind,
            and a file gives a DataFrame with all its columns.
        to_rate: The output's rate, in hertz. Without it, every real row is kept.
        prefix: Goes before the names of the added columns.
        **options: Those of `retime`, unless `data` is a `Timing`.
    """
    if isinstance(data, Timing):
        if options:
            raise TypeError(f"{min(options)!r} is for retime, and this is already a Timing")
        return resampling.resample(data, to_rate, prefix=prefix)
    if is_many(data):
        raise StrodeError("resample takes one recording at a time")
    check_positive(to_rate, "--to-rate")
    mne, polars, torch = map(sys.modules.get, ("mne", "polars", "torch"))
    is_raw = mne and isinstance(data, mne.io.BaseRaw)
    timing = (presumed_steady if is_raw or to_rate is None else retime)(data, **options)
    if to_rate is None or is_raw:
        check_steady(timing)
    if is_raw:
        return _raw(data, timing, to_rate)
    rows = rows_at_rate(timing, to_rate, prefix, Counter()) if to_rate else repaired_rows(timing, prefix, Counter())
    blocks, stream = [*merged([rows])], timing._layout.stream
    table = pd.concat([block.whole() for block in blocks], ignore_index=True)
    if polars and isinstance(data, polars.DataFrame | polars.LazyFrame):
        check_names(stream.columns, [*blocks[0].added])
        # Decimals and enumerations come back from Arrow with other parameters.
        kinds = {name: kind for name, kind in data.collect_schema().items() if not (to_rate and name in timing.columns)}
        frame = polars.from_pandas(table).cast(kinds)
        return frame.lazy() if isinstance(data, polars.LazyFrame) else frame
    if isinstance(data, np.ndarray | list | tuple) or (torch and isinstance(data, torch.Tensor)):
        array = _array(table.iloc[:, : len(stream.columns)], np.ndim(untensored(data)))
        return torch.from_numpy(array).to(data.device) if torch and isinstance(data, torch.Tensor) else array
    check_names(stream.columns, [*blocks[0].added] * (not isinstance(data, pd.Series)))
    if stream.index is not None and isinstance(data, pd.DataFrame | pd.Series):
        table = table.set_index(stream.index).rename_axis([data.index.name])
    return pd.Series(table.iloc[:, 0], name=data.name) if isinstance(data, pd.Series) else table


def _raw(raw: Any, timing: Timing, to_rate: float | None) -> Any:
    """MNE itself changes the rate, since it knows what to do with stimulus channels and with the info."""
    import mne

    result = repaired(timing) or Repaired.unchanged(timing._layout.stream)
    values = np.concatenate([*result.values(len(raw.ch_names))]).T
    with mne.use_log_level("error"):
        whole = mne.io.RawArray(values, raw.info.copy(), raw.first_samp)
        whole.set_annotations(repaired_annotations(raw, result))
        return whole.resample(to_rate) if to_rate else whole


def _array(table: pd.DataFrame, dimensions: int) -> np.ndarray:
    """An outage is NaN, and so are the rows that fill up a shorter sequence."""
    if dimensions < 3:
        array = table.to_numpy(float, na_value=np.nan) if table.isna().any(axis=None) else table.to_numpy()
        return np.array(array[:, 0] if dimensions == 1 and table.shape[1] == 1 else array)
    sequence = table.iloc[:, 0].to_numpy(int)
    rows = table.groupby(sequence).cumcount().to_numpy()
    array = np.full((sequence.max() + 1, rows.max() + 1, table.shape[1] - 1), np.nan)
    array[sequence, rows] = table.iloc[:, 1:].to_numpy(float, na_value=np.nan)
    return array
