"""Exact inference over cumulative time, within a band of positions for each row.

A row's position is a whole number. From one row to the next it rises by a step with known
chances, and hints weigh the positions themselves. Only the start of each block of rows is remembered,
so memory does not grow with the band's area.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from strode.data import Flags, Floats, Ints
from strode.support.compiled import compiled

BLOCK_CELLS = 2_000_000
BLOCK_ROWS = 50_000
LEAST_WEIGHT = 1e-100
"""Keeps every position alive, so that a later hint can still claim it."""
LEVELS = (0.05, 0.95)


class Marginals(NamedTuple):
    """Per row. `least` is the chance of the smallest step, 0."""

    mean: Floats
    low: Floats
    high: Floats
    least: Floats


class _Block(NamedTuple):
    """Some rows, whose positions lie end to end in flat arrays.

    Row i's run from `edges[i + 1]` to `edges[i + 2]`. Those of the row before the block come first.
    """

    edges: Ints
    weights: Floats
    first: Flags
    steps: Floats
    limits: Ints
    """Per row: the shortest and longest step, where the band starts among the positions that they reach, and
    whether the last step is open."""
    tail: float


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

    def marginals(self) -> tuple[Marginals, Marginals]:
        """The posteriors of the positions and of the steps, by forward-backward."""
        summaries = np.zeros((len(self.low), 2, len(Marginals._fields)))
        onward = np.ones(self._widths[-1])
        for rows, block, messages, _ in self._blocks_backwards(best_only=False):
            onward = _backwards(block, messages, onward, summaries[rows])
        positions, steps = (
            Marginals._make([*(figures[:-1] + offsets), figures[-1] * (offsets == 0)])
            for figures, offsets in zip(summaries.transpose(1, 2, 0), (self.low, self._limits[:, 0]), strict=True)
        )
        return positions, steps

    def posterior(self) -> tuple[float, Floats]:
        """The hints' log-likelihood, and the chance of each of the `cells`."""
        total, parts, onward = 0.0, [], np.ones(self._widths[-1])
        for rows, block, messages, log_scale in self._blocks_backwards(best_only=False):
            total += log_scale + np.log(messages[block.edges[-2] :].sum()) * (rows.stop == len(self.low))
            onward = _backwards(block, messages, onward, np.zeros((len(block.first), 2, len(Marginals._fields))))
            parts.append(messages[block.edges[1] :])
        chances = np.concatenate(parts[::-1])
        return total, chances / np.add.reduceat(chances, np.cumsum(self._widths) - self._widths).repeat(self._widths)

    def cells(self, rows: slice = slice(None)) -> tuple[Ints, Ints]:
        """Every pair of row and position in the band, in order."""
        widths = self._widths[rows]
        at = np.arange(*rows.indices(len(self.low))).repeat(widths)
        return at, (self.low[rows] - np.cumsum(widths) + widths).repeat(widths) + np.arange(len(at))

    def narrowed(self, low: Floats, high: Floats) -> "Band":
        """The first rows, one for each of these limits, and only their positions within them."""
        rows = slice(len(low))
        bottom, top = (edge.clip(self.low[rows], self.high[rows]).astype(np.int64) for edge in (low, high))
        return Band(self.steps[rows], self.tail, self.open[rows], self.first[rows], bottom, top, self.weigh)

    def likeliest(self) -> Ints:
        """The positions on the jointly likeliest path, by Viterbi's algorithm."""
        path = np.zeros(1 + len(self.low), dtype=np.int64)
        for rows, block, messages, _ in self._blocks_backwards(best_only=True):
            if rows.stop == len(self.low):
                path[-1] = messages[block.edges[-2] :].argmax()
            _trace_back(block, messages, path[rows.start : rows.stop + 1])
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

    def _blocks_backwards(self, best_only: bool) -> Iterator[tuple[slice, _Block, Floats, float]]:
        """Each block with its rows, its forward messages, and the log of all that those were divided by."""

        def sweep(rows: slice, before: Floats) -> tuple[slice, _Block, Floats, float]:
            edges = np.cumsum(np.concatenate([[0, len(before)], self._widths[rows]]))
            scores = self.weigh(*self.cells(rows))
            peaks = np.maximum.reduceat(scores, edges[1:-1] - len(before))
            weights = np.concatenate([before, np.exp(scores - peaks.repeat(self._widths[rows])) + LEAST_WEIGHT])
            steps = self.steps[rows].astype(float, order="C")
            block = _Block(edges, weights, self.first[rows].copy(), steps, self._limits[rows], float(self.tail))
            messages = np.pad(before, (0, edges[-1] - len(before)))
            return rows, block, messages, _forwards(block, messages, best_only) + peaks.sum()

        load = np.cumsum(self._widths + BLOCK_CELLS // BLOCK_ROWS) // BLOCK_CELLS
        blocks = [slice(*ends) for ends in pairwise([0, *(np.flatnonzero(np.diff(load)) + 1), len(load)])]
        starts = [np.ones(1)]
        for rows in blocks[:-1]:
            _, block, messages, _ = sweep(rows, starts[-1])
            starts.append(messages[block.edges[-2] :].copy())
        return map(sweep, blocks[::-1], starts[::-1])


@compiled
def _kernel(block: _Block, row: int) -> Floats:
    """The chance of each step from the shortest to the longest."""
    shortest = block.limits[row, 0]
    last = block.steps.shape[1] - 1
    kernel = np.empty(block.limits[row, 1] - shortest + 1)
    for index in range(len(kernel)):
        kernel[index] = block.steps[row, min(shortest + index, last)]
        if block.limits[row, 3] and shortest + index >= last:
            beyond = block.tail + (shortest + index - last)
            kernel[index] *= block.tail / (beyond * (beyond + 1))
    return kernel


@compiled
def _rescale(message: Floats) -> float:
    largest = 0.0
    for value in message:
        largest = max(largest, value)
    for index in range(len(message)):
        message[index] = message[index] / largest + LEAST_WEIGHT
    return largest


@compiled
def _forwards(block: _Block, messages: Floats, best_only: bool) -> float:
    """Fill `messages`, which hold the row before and then zeros, with sums over paths, or with the best path's term.

    Return the log of all that they were divided by. That includes the last sum of each sequence that has ended.
    """
    edges = block.edges
    log_scale = 0.0
    for row in range(len(block.first)):
        before, here = messages[edges[row] : edges[row + 1]], messages[edges[row + 1] : edges[row + 2]]
        if not block.first[row]:
            kernel = _kernel(block, row)
            for step in range(len(kernel)):
                shift = block.limits[row, 2] - step
                chance = kernel[step]
                source, target = before[max(0, shift) :], here[max(0, -shift) :]
                for index in range(min(len(source), len(target))):
                    term = chance * source[index]
                    target[index] = max(target[index], term) if best_only else target[index] + term
        for index in range(len(here)):
            here[index] = (1.0 if block.first[row] else here[index]) * block.weights[edges[row + 1] + index]
        log_scale += np.log(_rescale(here) * (before.sum() if block.first[row] else 1.0))
    return log_scale


@compiled
def _backwards(block: _Block, messages: Floats, onward: Floats, summaries: Floats) -> Floats:
    """Summarise each row's position and step into `summaries` (row, 2, figure), and return the message to pass on."""
    edges = block.edges
    for row in range(len(block.first) - 1, -1, -1):
        before, here = messages[edges[row] : edges[row + 1]], messages[edges[row + 1] : edges[row + 2]]
        for index in range(len(here)):
            here[index] *= onward[index]
            onward[index] *= block.weights[edges[row + 1] + index]
        _summarise(here, summaries[row, 0])
        if block.first[row]:
            _summarise(np.ones(1), summaries[row, 1])
            onward = np.ones(len(before))
            continue
        kernel = _kernel(block, row)
        earlier = np.zeros(len(before))
        for step in range(len(kernel)):
            shift = block.limits[row, 2] - step
            chance = kernel[step]
            total = 0.0
            source, target, ahead = before[max(0, shift) :], earlier[max(0, shift) :], onward[max(0, -shift) :]
            for index in range(min(len(source), len(ahead))):
                target[index] += chance * ahead[index]
                total += source[index] * ahead[index]
            kernel[step] *= total
        _summarise(kernel, summaries[row, 1])
        _rescale(earlier)
        onward = earlier
    return onward


@compiled
def _summarise(chances: Floats, figures: Floats) -> None:
    """The mean, the two ends of the interval, and the chance of the first entry."""
    total = moment = so_far = 0.0
    for index in range(len(chances)):
        total, moment = total + chances[index], moment + index * chances[index]
    low = high = 0
    for index in range(len(chances) - 1):
        so_far += chances[index]
        low, high = low + (so_far < LEVELS[0] * total), high + (so_far < LEVELS[1] * total)
    figures[0] = moment / total
    figures[1] = low
    figures[2] = high
    figures[3] = chances[0] / total


@compiled
def _trace_back(block: _Block, messages: Floats, path: Ints) -> None:
    """`path` has an entry for the row before and for each row. From the last, find each one's place in its band."""
    for row in range(len(block.first) - 1, -1, -1):
        before = messages[block.edges[row] : block.edges[row + 1]]
        best = -1.0
        kernel = np.ones(1) if block.first[row] else _kernel(block, row)
        for index in range(len(before)):
            step = 0 if block.first[row] else path[row + 1] + block.limits[row, 2] - index
            if 0 <= step < len(kernel) and before[index] * kernel[step] > best:
                best = before[index] * kernel[step]
                path[row] = index
