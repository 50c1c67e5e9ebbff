"""A resampled recording as the command writes it, with the user's other columns."""

import numpy as np
import pandas as pd

from strode.data import Timing
from strode.data.table import unique_names


def with_other_columns(timing: Timing, even: pd.DataFrame, as_typed: bool) -> pd.DataFrame:
    """Columns that are neither signal nor markers stay with their real rows. `as_typed` keeps real cells' spelling."""
    cells = timing._basis.stream.cells()
    cells = cells.set_axis(unique_names(list(cells.columns)), axis=1).reset_index(drop=True)
    sources, is_real = even.index.fillna(-1).astype("int64"), np.asarray(even.index.notna())
    others = cells.drop(columns=even.columns, errors="ignore")
    # Whole numbers and flags must stay so beside the empty cells of invented rows. Arrow's already can.
    for name in [name for name, kind in others.dtypes.items() if not isinstance(kind, pd.ArrowDtype)]:
        others[name] = others[name].convert_dtypes(convert_floating=False)
    joined = others.reindex(sources).reset_index(drop=True).join(even.reset_index(drop=True))
    for name in (name for name in timing.columns if as_typed and name in cells):
        # Beside predicted numbers, a decimal comma would make the column unreadable.
        if pd.api.types.infer_dtype(cells[name]) == "string" and not cells[name].str.contains(",").any():
            typed = cells[name].reindex(sources).reset_index(drop=True)
            joined[name] = typed.where(is_real, joined[name][~is_real].dropna().map(repr)).fillna("")
    return joined[[*cells.columns, *even.columns.difference(cells.columns, sort=False)]]
