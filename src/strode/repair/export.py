"""A resampled recording as the command writes it, with the user's other columns."""

import pandas as pd

from strode.data import Timing
from strode.data.table import unique_names


def with_other_columns(timing: Timing, even: pd.DataFrame) -> pd.DataFrame:
    """Columns that are neither signal nor markers stay with their real rows."""
    cells = timing._basis.stream.cells()
    cells = cells.set_axis(unique_names(list(cells.columns)), axis=1).reset_index(drop=True)
    sources = even.index.fillna(-1).astype("int64")
    others = cells.drop(columns=even.columns, errors="ignore")
    # Whole numbers and flags must stay so beside the empty cells of invented rows. Arrow's already can.
    for name in [name for name, kind in others.dtypes.items() if not isinstance(kind, pd.ArrowDtype)]:
        others[name] = others[name].convert_dtypes(convert_floating=False)
    joined = others.reindex(sources).reset_index(drop=True).join(even.reset_index(drop=True))
    return joined[[*cells.columns, *even.columns.difference(cells.columns, sort=False)]]
