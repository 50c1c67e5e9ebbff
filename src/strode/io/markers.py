"""Telling markers and labels from signals. A model would take each event for a loss, and a repair would blur it."""

import numpy as np
import pandas as pd

from strode.data import Floats
from strode.io.clocks import words_in

MARKER_WORDS = {
    *("marker", "markers", "mark", "trigger", "triggers", "trig", "ttl", "event", "events", "stim", "stimulus", "sti"),
    *("label", "labels", "class", "condition", "activity", "annotation", "status", "state", "stage", "trial", "button"),
}
MOST_CHANGING, MOST_CHANGING_UNNAMED = 0.5, 0.05
"""The share of rows on which the cell differs from the one above."""
LARGEST_UNNAMED_CODE = 15


def is_marker(name: str, cells: pd.Series, values: Floats | None) -> bool:
    """`values` are the cells as numbers, unless they are text. Such a column rests at 0 or holds codes."""
    if values is None:
        if pd.api.types.infer_dtype(cells) not in ("string", "categorical", "mixed-integer", "boolean"):
            return False
        codes = pd.factorize(cells)[0]
        is_time = _are_times(cells.dropna().head(200).map(str).astype(str))
        return not is_time and 0 < np.mean(codes[1:] != codes[:-1]) <= MOST_CHANGING if len(codes) > 1 else False
    codes = np.nan_to_num(values)
    changing = np.mean(codes[1:] != codes[:-1]) if len(codes) > 1 else 0
    whole, rests = not (codes % 1).any(), np.mean(codes == 0) > 0.5
    if words_in(name) & MARKER_WORDS:
        return bool(0 < changing <= MOST_CHANGING and (whole or rests))
    # Numbers among empty cells are as likely to be a slow sensor's.
    plain = np.mean(values == 0) > 0.5 or (np.abs(values) <= LARGEST_UNNAMED_CODE).all()
    return bool(0 < changing <= MOST_CHANGING_UNNAMED and whole and plain)


def _are_times(cells: pd.Series) -> bool:
    filled = cells[cells != ""]
    return bool(len(filled) and filled.str.contains("[0-9]:[0-9]{2}|[0-9][-/.][0-9]{1,2}[-/.][0-9]").all())
