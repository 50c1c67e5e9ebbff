"""One name for each column, from a header of several rows."""

from collections.abc import Sequence

import pandas as pd


def joined_names(rows: Sequence[Sequence[str]]) -> list[str]:
    """The row with most names, joined to any others that tell its columns apart: `nose` over `x` gives `nose_x`."""
    width = max(map(len, rows))
    levels = [[cell.strip() for cell in row] + [""] * (width - len(row)) for row in rows]
    main = max(reversed(range(len(levels))), key=lambda index: len(set(levels[index]) - {""}))
    # A merged cell stands in the first of its columns.
    levels[:-1] = [list(pd.Series(level).replace("", None).ffill().fillna("")) for level in levels[:-1]]

    def names(used: list[int]) -> list[str]:
        return ["_".join(filter(None, parts)) for parts in zip(*(levels[index] for index in sorted(used)), strict=True)]

    used = [main]
    for index in sorted(range(len(levels)), key=lambda index: abs(index - main))[1:]:
        if len(set(names([*used, index])[1:])) > len(set(names(used)[1:])):
            used.append(index)
    return names(used)
