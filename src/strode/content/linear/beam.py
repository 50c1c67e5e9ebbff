"""Beam search over patterns of loss, with a posterior from the lattice that it leaves."""

import math
from typing import NamedTuple

import numpy as np

from strode.content.linear.kalman import FilterBank, Filters, Singles, advance, likelihoods, start
from strode.data import Flags, Floats, Ints
from strode.support.compiled import compiled

WIDTH = 12
MERGE_AFTER = 10
"""Patterns that agree on this many latest gaps are merged into the likelier one."""
HOPELESS = 1e-7
"""A pattern less likely than this is not followed."""


class Decoded(NamedTuple):
    """Each has an entry for every row. `skipped` is one pattern drawn from the posterior."""

    posterior: Floats
    skipped: Ints
    log_likelihood: Floats


class _Lattice(NamedTuple):
    """An arc is a surviving pattern and one more gap."""

    chances: Floats
    """(row, arc)"""
    children: Ints
    """(row, arc): the survivor that each arc leads to, or -1 where it was pruned."""
    survivors: Floats
    """(row, pattern), with 0 where there is none."""


def decode(bank: FilterBank, rows: Singles, present: Flags, prior: Floats, draws: Floats) -> Decoded:
    """Search `rows` (row, component). Those that are not `present` say nothing. `draws` are uniform, one a row."""
    count, gaps = len(rows), len(prior)
    lattice = _Lattice(np.zeros((count, WIDTH * gaps)), np.full((count, WIDTH * gaps), -1), np.zeros((count, WIDTH)))
    decoded = Decoded(np.zeros((count, gaps)), np.zeros(count, np.int64), np.zeros(count))
    filters = Filters.empty(bank, WIDTH), Filters.empty(bank, WIDTH)
    _forwards(bank, *filters, rows, present, prior, lattice, decoded.log_likelihood)
    _backwards(lattice, draws, decoded)
    return decoded


@compiled
def _forwards(
    bank: FilterBank,
    now: Filters,
    then: Filters,
    rows: Singles,
    present: Flags,
    prior: Floats,
    lattice: _Lattice,
    fit: Floats,
) -> None:
    gaps, width, alive = len(prior), lattice.survivors.shape[1], 1
    histories, chosen = np.zeros(width, np.int64), np.zeros(width, np.int64)
    start(bank, now, rows[0])
    lattice.survivors[0, 0] = 1.0
    for row in range(1, len(rows)):
        chances, total = lattice.chances[row, : alive * gaps], 0.0
        factor = likelihoods(bank, now, alive, rows[row], chances)
        for own in range(alive):
            for gap in range(gaps):
                likelihood = chances[own * gaps + gap] if present[row] else 1.0
                chances[own * gaps + gap] = likelihood * lattice.survivors[row - 1, own] * prior[gap] + 1e-300
                total += chances[own * gaps + gap]
        fit[row] = math.log(total) + factor * present[row]
        for arc in range(len(chances)):
            chances[arc] /= total
        alive = _prune(chances, gaps, histories, chosen, lattice.survivors[row], lattice.children[row])
        for child in range(alive):
            advance(bank, now, chosen[child] // gaps, chosen[child] % gaps, rows[row], then, child)
        now, then = then, now


@compiled
def _prune(chances: Floats, gaps: int, histories: Ints, chosen: Ints, survivors: Floats, children: Ints) -> int:
    """Merge the likeliest arcs where they are alike, keep the likeliest of those, and return how many."""
    best, recent = np.zeros(2 * len(chosen), np.int64), np.zeros(2 * len(chosen), np.int64)
    count = _largest(chances, best)
    merged = np.zeros(count)
    for place in range(count):
        recent[place] = (histories[best[place] // gaps] * gaps + best[place] % gaps) % gaps**MERGE_AFTER
        first = 0
        while recent[first] != recent[place]:
            first += 1
        merged[first] += chances[best[place]]
    alive = _largest(merged, chosen)
    for child in range(alive):
        first = chosen[child]
        survivors[child], histories[child], chosen[child] = merged[first], recent[first], best[first]
        for place in range(first, count):
            if recent[place] == recent[first]:
                children[best[place]] = child
    return alive


@compiled
def _largest(chances: Floats, places: Ints) -> int:
    """Fill `places` with those of the largest chances that are not hopeless, in order, and return how many."""
    count, floor = 0, HOPELESS
    for index in range(len(chances)):
        if chances[index] > floor:
            count = min(count + 1, len(places))
            place = count - 1
            while place and chances[places[place - 1]] < chances[index]:
                places[place] = places[place - 1]
                place -= 1
            places[place] = index
            floor = chances[places[-1]] if count == len(places) else HOPELESS
    return count


@compiled
def _backwards(lattice: _Lattice, draws: Floats, decoded: Decoded) -> None:
    """A pruned arc is taken to explain later rows as well as the average survivor."""
    gaps, width, drawn = decoded.posterior.shape[1], lattice.survivors.shape[1], 0
    onward, mass, left = np.ones(width), np.zeros(width), draws[0]
    while drawn + 1 < width and lattice.survivors[-1, drawn + 1] and left > lattice.survivors[-1, drawn]:
        left, drawn = left - lattice.survivors[-1, drawn], drawn + 1
    for row in range(len(draws) - 1, 0, -1):
        total, left, survivor = 0.0, draws[row] * lattice.survivors[row, drawn], drawn
        for own in range(width):
            mass[own] = 0.0
            for gap in range(gaps if lattice.survivors[row - 1, own] else 0):
                chance, child = lattice.chances[row, own * gaps + gap], lattice.children[row, own * gaps + gap]
                if child == survivor and left >= 0:
                    left, drawn, decoded.skipped[row] = left - chance, own, gap
                chance *= onward[child] if child >= 0 else 1.0
                decoded.posterior[row, gap] += chance
                mass[own] += chance
            total += mass[own]
        for gap in range(gaps):
            decoded.posterior[row, gap] /= total
        for own in range(width):
            onward[own] = mass[own] / total / max(lattice.survivors[row - 1, own], 1e-300)
