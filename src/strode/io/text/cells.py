"""Cells of any type as text."""

import pandas as pd
import pyarrow
import pyarrow.compute as pc

from strode.io.numbers import ANY_NUMBER

FORMULA = r"^\s*[=@]|^\s*[-+]\s*\S"
NO_FORMULA = rf"^\s*(?:{ANY_NUMBER}|-nan|[-+]+|-[0-9]+ days? [-+0-9:.]*|-[0-9]+(?::[0-9]+)+(?:\.[0-9]+)?)\s*$"
"""What a spreadsheet takes for a number, a duration or a rule."""


def as_text(cells: pd.Series) -> pyarrow.Array:
    """An empty cell is null."""
    if cells.dtype == bool:
        return pyarrow.array(["False", "True"], pyarrow.large_string()).take(cells.to_numpy("int8"))
    # pandas would go through Python's times, which have no nanoseconds.
    is_time = isinstance(cells.dtype, pd.ArrowDtype) and pyarrow.types.is_time(cells.dtype.pyarrow_dtype)
    if cells.dtype not in ("float64", "int64", "str") and not is_time:
        # As objects, whole numbers beside empty cells keep every digit.
        text = cells.astype(object).map(str) if cells.dtype.kind in "Oiu" else cells.astype(str)
        cells = text.where(cells.notna())
    array = pyarrow.array(cells).cast(pyarrow.large_string())
    return array.combine_chunks() if isinstance(array, pyarrow.ChunkedArray) else array


def without_formulas(table: pd.DataFrame) -> pd.DataFrame:
    """With an apostrophe before each name and cell that a spreadsheet would run."""

    def marked(cells: pd.Series) -> pd.Series:
        if cells.dtype.kind in "fiubmM":
            return cells
        text = as_text(cells)
        runs = pc.match_substring_regex(text, FORMULA)
        if not pc.any(runs).as_py():
            return cells
        runs = pc.and_not(runs, pc.match_substring_regex(text, NO_FORMULA, ignore_case=True))
        return pd.Series(pc.if_else(runs, pc.utf8_replace_slice(text, 0, 0, "'"), text).to_pandas().array, cells.index)

    names = marked(pd.Series([*map(str, table.columns)]))
    columns = {place: marked(cells).array for place, (_, cells) in enumerate(table.items())}
    return pd.DataFrame(columns, copy=False).set_axis(names, axis=1)
