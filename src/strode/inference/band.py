"""Exact inference over cumulative time, within a band of positions for each row.

A row's position is a whole number. From one row to the next it rises by a step with known
chances, and hints weigh the positions themselves. Only the start of each block of rows is remembered,
so memory does not grow with the band's area.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from strode.data import Flags, Floats, Ints

if TYPE_CHECKING:
    from strode.inference.band_sweeps import Block

BLOCK_CELLS = 2_000_000
BLOCK_ROWS = 50_000


class Marginals(NamedTuple):
    """Per row. `least` is the chance of the smallest step, 0; `draw` is one sample."""

    mean: Floats
    low: Floats
    high: Floats
    draw: Floats
    least: Floats


@dataclass(frozen=True)
class Band:
    """`low` and `high` are inclusive, and never fall within a sequence."""

    steps: Floats
    """(row, step) chances. The last also holds every longer step."""
    tail: float
    """On `open` rows, P(the step is n or more beyond the last | it is in the last) = tail / (tail + n)."""
    open: Flags
    first: Flags
    low: Ints
    high: Ints
    weigh: Callable[[Ints, Ints], Floats]
    """The hints' log-likelihood for pairs of row and position."""

    def marginals(self, rng: np.random.Generator) -> tuple[Marginals, Marginals]:
        """The posteriors of the positions and of the steps, by forward-backward."""
        from strode.inference.band_sweeps import backwards

        summaries = np.zeros((len(self.low), 2, len(Marginals._fields)))
        onward = np.ones(self._widths[-1])
        for rows, block, messages in self._blocks_backwards(best_only=False):
            onward = backwards(block, messages, onward, rng.random((len(block.first), 2)), summaries[rows])
        positions, steps = (
            Marginals._make([*(figures[:-1] + offsets), figures[-1] * (offsets == 0)])
            for figures, offsets in zip(summaries.transpose(1, 2, 0), (self.low, self._limits[:, 0]), strict=True)
        )
        return positions, steps

    def likeliest(self) -> Ints:
        """The positions on the jointly likeliest path, by Viterbi's algorithm."""
        from strode.inference.band_sweeps import trace_back

        path = np.zeros(1 + len(self.low), dtype=np.int64)
        for rows, block, messages in self._blocks_backwards(best_only=True):
            if rows.stop == len(self.low):
                path[-1] = messages[block.edges[-2] :].argmax()
            trace_back(block, messages, path[rows.start : rows.stop + 1])
        return self.low + path[1:]

    @cached_property
    def _widths(self) -> Ints:
        return self.high - self.low + 1

    @cached_property
    def _limits(self) -> Ints:
        last = self.steps.shape[1] - 1
        earlier = np.roll(self.low, 1)
        shortest = np.where(self.first, 0, self.low - np.roll(self.high, 1)).clip(min=0)
        opened = self.open | (self.high - np.roll(self.high, 1) > last)
        longest = np.where(opened, self.high - earlier, np.minimum(self.high - earlier, last))
        return np.stack([shortest, longest, self.low - earlier - shortest, opened], axis=1)

    def _blocks_backwards(self, best_only: bool) -> Iterator[tuple[slice, "Block", Floats]]:
        """Each block with its rows and its forward messages."""
        from strode.inference.band_sweeps import LEAST_WEIGHT, Block, forwards

        def sweep(rows: slice, before: Floats) -> tuple[slice, Block, Floats]:
            edges = np.cumsum(np.concatenate([[0, len(before)], self._widths[rows]]))
            weights = np.concatenate([before, self._weights(rows) + LEAST_WEIGHT])
            steps = self.steps[rows].astype(float, order="C")
            block = Block(edges, weights, self.first[rows].copy(), steps, self._limits[rows], float(self.tail))
            forwards(block, messages := np.pad(before, (0, edges[-1] - len(before))), best_only)
            return rows, block, messages

        load = np.cumsum(self._widths + BLOCK_CELLS // BLOCK_ROWS) // BLOCK_CELLS
        blocks = [slice(*ends) for ends in pairwise([0, *(np.flatnonzero(np.diff(load)) + 1), len(load)])]
        starts = [np.ones(1)]
        for rows in blocks[:-1]:
            _, block, messages = sweep(rows, starts[-1])
            starts.append(messages[block.edges[-2] :].copy())
        return map(sweep, blocks[::-1], starts[::-1])

    def _weights(self, rows: slice) -> Floats:
        widths = self._widths[rows]
        starts = np.cumsum(widths) - widths
        at = np.arange(rows.start, rows.stop).repeat(widths)
        scores = self.weigh(at, (self.low[rows] - starts).repeat(widths) + np.arange(len(at)))
        return np.asarray(np.exp(scores - np.maximum.reduceat(scores, starts).repeat(widths)))
