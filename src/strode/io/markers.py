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


def is_named_marker(name: str) -> bool:
    return bool(words_in(name) & MARKER_WORDS)


def is_marker(name: str, cells: pd.Series, values: Floats | None) -> bool:
    """`values` are the cells as numbers, unless they are text. Such a column rests between events, or holds codes."""
    if values is None:
        is_text = pd.api.types.infer_dtype(cells) in ("string", "categorical", "mixed-integer", "mixed", "boolean")
        if not is_text or len(cells) < 2 or _are_times(cells.head(200).map(str).astype(str)):
            return False
        codes = pd.factorize(cells.map(str) if cells.dtype == object else cells)[0]
        return bool(0 < np.mean(codes[1:] != codes[:-1]) <= MOST_CHANGING)
    rests = np.isnan(values) if np.isnan(values).mean() > 0.5 else np.nan_to_num(values) == 0
    changes = (np.diff(np.nan_to_num(values)) != 0) | np.diff(rests)
    if not changes.any():
        return False
    is_whole, mostly_rests = not (np.nan_to_num(values) % 1).any(), rests.mean() > 0.5
    if is_named_marker(name):
        return bool(changes.mean() <= MOST_CHANGING and (is_whole or mostly_rests))
    # An impact on a force plate rests too, but passes through many values on its way.
    are_pulses = mostly_rests and 2 * np.diff(rests).sum() >= changes.sum()
    are_held = (np.abs(values) <= LARGEST_UNNAMED_CODE).all() and not (changes[1:] & changes[:-1]).any()
    return bool(changes.mean() <= MOST_CHANGING_UNNAMED and is_whole and (are_pulses or are_held))


def _are_times(cells: pd.Series) -> bool:
    return bool(cells.str.contains("[0-9]:[0-9]{2}|[0-9][-/.][0-9]{1,2}[-/.][0-9]").mean() > 0.5)
