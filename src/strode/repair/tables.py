"""Repaired values as a table."""

from typing import Any

import pandas as pd
from numpy.typing import NDArray

from strode.data import Floats, Ints, Timing
from strode.data.timing import DATE_COLUMN
from strode.io.columns import check_names

SPREAD_ENDING = "_sd"


def repaired_table(
    timing: Timing, sequence: Ints, values: Floats, spreads: Floats, added: dict[str, NDArray[Any]], prefix: str
) -> pd.DataFrame:
    recording = timing._basis.recording
    signal = pd.DataFrame(values, columns=list(recording.columns))
    if recording.by is not None:
        signal.insert(0, recording.by, pd.Series(recording.labels).iloc[sequence].array)
    new = added_columns(timing, spreads, added, prefix)
    check_names(list(signal.columns), list(new.columns))
    return pd.concat([signal, new], axis=1)


def added_columns(timing: Timing, spreads: Floats, added: dict[str, NDArray[Any]], prefix: str) -> pd.DataFrame:
    """The times in `added` count from the origin of the anchors or stamps."""
    new = pd.DataFrame(added)
    if (clock := timing._layout.clock) is not None:
        if clock.date is not None:
            new[DATE_COLUMN] = clock.dates(added["time_est"])
        new[[name for name in added if name.startswith("time_")]] += clock.origin
    spread_columns = pd.DataFrame(spreads, columns=list(timing.columns), copy=False).add_suffix(SPREAD_ENDING)
    return pd.concat([new, spread_columns], axis=1).add_prefix(prefix)
