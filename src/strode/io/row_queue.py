"""Blocks of any size, read in the sizes that a format needs."""

from collections.abc import Iterable

import numpy as np

from strode.data import Floats


class RowQueue:
    """Holds only the rows from the last `start` on, so `start` may never fall."""

    def __init__(self, blocks: Iterable[Floats]) -> None:
        self._blocks = iter(blocks)
        self._held = next(self._blocks)
        self._start = 0

    def read(self, start: int, stop: int) -> Floats:
        """A (rows, columns) array. Past the end, the last row is repeated."""
        assert start >= self._start
        while self._start + len(self._held) < stop and (block := next(self._blocks, None)) is not None:
            passed = min(start - self._start, len(self._held))
            self._held = np.concatenate([self._held[passed:], block])
            self._start += passed
        rows = self._held[start - self._start : stop - self._start]
        missing = stop - start - len(rows)
        return np.concatenate([rows, self._held[-1:].repeat(missing, axis=0)]) if missing else rows
