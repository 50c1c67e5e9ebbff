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
    """The times in `added` count from the origin of the anchors or stamps."""
    recording, clock = timing._basis.recording, timing._basis.clock
    own = pd.DataFrame(values, columns=list(recording.columns))
    if recording.by is not None:
        own.insert(0, recording.by, pd.Series(recording.labels).iloc[sequence].array)
    new = pd.DataFrame(added)
    if clock is not None:
        if clock.date is not None:
            new[DATE_COLUMN] = clock.dates(added["time_est"])
        new[[name for name in added if name.startswith("time_")]] += clock.origin
    new = pd.concat([new, pd.DataFrame(spreads, columns=list(recording.columns)).add_suffix(SPREAD_ENDING)], axis=1)
    check_names(list(own.columns), [prefix + name for name in new.columns])
    return pd.concat([own, new.add_prefix(prefix)], axis=1)
