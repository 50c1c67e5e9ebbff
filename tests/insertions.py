"""A repair whose rows are given, for testing a writer apart from the analysis."""

import numpy as np
import pandas as pd

from strode.io.writer import Repaired, RepairedBlock


def inserted(stream, ticks, block_rows=37, empty=()):
    """Each real row goes to its tick. The rest lie on a line between them, but are `empty` in those columns."""
    rows, cells = int(ticks[-1]) + 1, stream.cells()
    source = np.full(rows, -1)
    source[ticks] = np.arange(len(ticks))
    whole = cells.set_axis(ticks).reindex(range(rows))
    for name, kind in whole.dtypes.items():
        if kind.kind in "fM" and name not in empty:
            whole[name] = whole[name].where(source >= 0, whole[name].interpolate())
    gaps = np.flatnonzero(np.diff(ticks) > 1)
    marks = pd.DataFrame({"start": ticks[gaps] + 1, "stop": ticks[gaps + 1], "text": "BAD_loss"})

    def blocks():
        for start in range(0, rows, block_rows):
            part = slice(start, start + block_rows)
            yield RepairedBlock(source[part], whole.iloc[part], np.arange(rows, dtype=float)[part])

    return Repaired(stream, rows, None, blocks, lambda places: np.interp(places, np.arange(len(ticks)), ticks), marks)


def some_ticks(rng, rows):
    return np.r_[0, np.cumsum(1 + rng.integers(1, 50, rows - 1) * (rng.random(rows - 1) < 0.05))]


def any_numbers(rng, shape, dtype):
    """Over the whole range of an integer type."""
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return rng.normal(size=shape).astype(dtype)
    return np.frombuffer(rng.bytes(int(np.prod(shape)) * dtype.itemsize), dtype).reshape(shape)
