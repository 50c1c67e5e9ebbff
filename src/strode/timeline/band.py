"""Exact inference over cumulative time, within a band of positions for each row.

A row's position is a whole number of rungs. From one row to the next it rises by a step with known
chances, and hints weigh the positions themselves. Only the start of each block of rows is remembered,
so memory does not grow with the band's area.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from strode.recording import Flags, Floats, Ints

BLOCK_CELLS = 2_000_000
BLOCK_ROWS = 50_000
LEAST_WEIGHT = 1e-100
"""Keeps every position alive, so that a later hint can still claim it."""
LEVELS = (0.05, 0.95)


class Marginals(NamedTuple):
    """Per row, in rungs. `least` is the chance of the smallest step, 0; `draw` is one sample."""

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
        positions, steps = np.zeros((2, len(Marginals._fields), len(self.low)))
        onward = np.ones(1)
        for rows, weights, forward in self._blocks_backwards(np.convolve):
            at_rows, at_steps = [], []
            for row, weight, before, here in zip(
                rows[::-1], weights[::-1], forward[-2::-1], forward[::-1], strict=False
            ):
                at_rows.append(here * onward)
                if self.first[row]:
                    at_steps.append(np.ones(1))
                    onward = np.ones(1)
                    continue
                kernel, start = self._kernel(row)
                ahead = np.zeros(len(before) + len(kernel) - 1)
                ahead[start : start + len(here)] = onward * weight
                at_steps.append(kernel * np.correlate(ahead, before))
                onward = np.correlate(ahead, kernel)
                onward = onward / onward.max() + LEAST_WEIGHT
            positions[:, rows] = _summarise(at_rows[::-1], self.low[rows], rng)
            steps[:, rows] = _summarise(at_steps[::-1], self._shortest[rows], rng)
        return Marginals(*positions), Marginals(*steps)

    def likeliest(self) -> Ints:
        """The positions on the jointly likeliest path, by Viterbi's algorithm."""
        path = np.zeros(len(self.low), dtype=np.int64)
        for rows, _, forward in self._blocks_backwards(_best_convolution):
            for row, best in zip(rows[::-1], forward[::-1], strict=False):
                if row + 1 < len(path) and not self.first[row + 1]:
                    kernel, _ = self._kernel(row + 1)
                    index = path[row + 1] - self.low[row] - self._shortest[row + 1] - np.arange(len(best))
                    best = best * kernel.take(index, mode="clip") * ((index >= 0) & (index < len(kernel)))
                path[row] = self.low[row] + best.argmax()
        return path

    @cached_property
    def _shortest(self) -> Ints:
        return np.where(self.first, 0, self.low - np.roll(self.high, 1)).clip(min=0)

    @cached_property
    def _limits(self) -> Ints:
        """Per row: the shortest and longest step, and where the band starts among the positions that they reach."""
        last, earlier = self.steps.shape[1] - 1, np.roll(self.low, 1)
        opened = self.open | (self.high - np.roll(self.high, 1) > last)
        longest = np.where(opened, self.high - earlier, np.minimum(self.high - earlier, last))
        return np.stack([self._shortest, longest, self.low - earlier - self._shortest, opened], axis=1)

    def _kernel(self, row: int) -> tuple[Floats, int]:
        shortest, longest, start, opened = self._limits[row].tolist()
        chances, last = self.steps[row], self.steps.shape[1] - 1
        if not opened or longest < last:
            return chances[shortest : longest + 1], start
        beyond = self.tail + np.arange(max(shortest, last) - last, longest - last + 1)
        return np.concatenate([chances[shortest:last], chances[last] * self.tail / (beyond * (beyond + 1))]), start

    def _blocks_backwards(
        self, convolve: Callable[[Floats, Floats], Floats]
    ) -> Iterator[tuple[Ints, list[Floats], list[Floats]]]:
        """Each block's rows, hint weights and forward messages, which begin with that of the row before."""

        def sweep(rows: Ints, message: Floats) -> tuple[Ints, list[Floats], list[Floats]]:
            weights, messages = self._weights(rows), [message]
            for row, weight in zip(rows.tolist(), weights, strict=True):
                if self.first[row]:
                    message = weight
                else:
                    kernel, start = self._kernel(row)
                    message = convolve(message, kernel)[start : start + len(weight)] * weight
                message = message / message.max() + LEAST_WEIGHT
                messages.append(message)
            return rows, weights, messages

        load = np.cumsum(self.high - self.low + 1 + BLOCK_CELLS // BLOCK_ROWS) // BLOCK_CELLS
        blocks = np.split(np.arange(len(load)), np.flatnonzero(np.diff(load)) + 1)
        starts = [np.ones(1)]
        for rows in blocks[:-1]:
            starts.append(sweep(rows, starts[-1])[2][-1])
        return map(sweep, blocks[::-1], starts[::-1])

    def _weights(self, rows: Ints) -> list[Floats]:
        widths = self.high[rows] - self.low[rows] + 1
        starts = np.cumsum(widths) - widths
        scores = self.weigh(rows.repeat(widths), (self.low[rows] - starts).repeat(widths) + np.arange(widths.sum()))
        weights = np.exp(scores - np.maximum.reduceat(scores, starts).repeat(widths)) + LEAST_WEIGHT
        return [weights[start : start + width] for start, width in zip(starts.tolist(), widths.tolist(), strict=True)]


def _best_convolution(message: Floats, kernel: Floats) -> Floats:
    """A full convolution with the largest term in place of the sum."""
    shorter, longer = sorted((message, kernel), key=len)
    if len(shorter) == 1:
        return longer * shorter
    padded = np.zeros(len(longer) + 2 * len(shorter) - 2)
    padded[len(shorter) - 1 : 1 - len(shorter)] = longer
    return np.asarray((sliding_window_view(padded, len(longer) + len(shorter) - 1) * shorter[::-1, None]).max(0))


def _summarise(distributions: list[Floats], offsets: Ints, rng: np.random.Generator) -> Floats:
    """The fields of `Marginals` for unnormalised distributions that begin at `offsets`."""
    widths = np.array([len(chances) for chances in distributions])
    starts = np.cumsum(widths) - widths
    chances = np.concatenate(distributions)
    chances /= np.add.reduceat(chances, starts).repeat(widths)
    mean = np.add.reduceat(chances * (np.arange(len(chances)) - starts.repeat(widths)), starts)
    cumulative, earlier = np.cumsum(chances), np.arange(len(widths))
    quantiles = [
        (np.searchsorted(cumulative, earlier + level) - starts).clip(0, widths - 1)
        for level in (*LEVELS, rng.random(len(widths)))
    ]
    return np.stack([*(offsets + part for part in (mean, *quantiles)), chances[starts] * (offsets == 0)])
