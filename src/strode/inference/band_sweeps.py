"""The band's passes over one block of rows. Each row's positions lie end to end in flat arrays."""

from typing import NamedTuple

import numpy as np

from strode.data import Flags, Floats, Ints
from strode.support.compiled import compiled

LEAST_WEIGHT = 1e-100
"""Keeps every position alive, so that a later hint can still claim it."""
LEVELS = (0.05, 0.95)


class Block(NamedTuple):
    """Row i's positions run from `edges[i + 1]` to `edges[i + 2]`. Those of the row before the block come first."""

    edges: Ints
    weights: Floats
    first: Flags
    steps: Floats
    limits: Ints
    """Per row: the shortest and longest step, where the band starts among the positions that they reach, and
    whether the last step is open."""
    tail: float


@compiled
def _kernel(block: Block, row: int) -> Floats:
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
def _rescale(message: Floats) -> None:
    largest = 0.0
    for value in message:
        largest = max(largest, value)
    for index in range(len(message)):
        message[index] = message[index] / largest + LEAST_WEIGHT


@compiled
def forwards(block: Block, messages: Floats, best_only: bool) -> None:
    """Fill `messages`, which hold the row before and then zeros, with sums over paths, or with the best path's term."""
    edges = block.edges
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
        _rescale(here)


@compiled
def backwards(block: Block, messages: Floats, onward: Floats, draws: Floats, summaries: Floats) -> Floats:
    """Summarise each row's position and step into `summaries` (row, 2, figure), and return the message to pass on."""
    edges = block.edges
    for row in range(len(block.first) - 1, -1, -1):
        before, here = messages[edges[row] : edges[row + 1]], messages[edges[row + 1] : edges[row + 2]]
        for index in range(len(here)):
            here[index] *= onward[index]
            onward[index] *= block.weights[edges[row + 1] + index]
        _summarise(here, draws[row, 0], summaries[row, 0])
        if block.first[row]:
            _summarise(np.ones(1), draws[row, 1], summaries[row, 1])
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
        _summarise(kernel, draws[row, 1], summaries[row, 1])
        _rescale(earlier)
        onward = earlier
    return onward


@compiled
def _summarise(chances: Floats, draw: float, figures: Floats) -> None:
    """The mean, the two ends of the interval, one draw, and the chance of the first entry."""
    total, moment, so_far = 0.0, 0.0, 0.0
    for index in range(len(chances)):
        total, moment = total + chances[index], moment + index * chances[index]
    low = high = drawn = 0
    for index in range(len(chances) - 1):
        so_far += chances[index]
        low, high = low + (so_far < LEVELS[0] * total), high + (so_far < LEVELS[1] * total)
        drawn += so_far < draw * total
    figures[0] = moment / total
    figures[1] = low
    figures[2] = high
    figures[3] = drawn
    figures[4] = chances[0] / total


@compiled
def trace_back(block: Block, messages: Floats, path: Ints) -> None:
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
