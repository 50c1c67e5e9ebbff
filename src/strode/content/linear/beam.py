"""Beam search over patterns of loss, with a Kalman filter for each, and a posterior from the lattice that it leaves.

A filter's state is the last `order` samples of each component. Only recently missing
samples make it uncertain, so its covariance is held as a square root of low rank:
`state[component, filter, 0]` is the mean, and the `RANK` rows after it are that root.

numba's cache sees changes only in a function's own file, so these stay in one with their callees and constants.
"""

import math
from typing import NamedTuple

import numpy as np

from strode.data import Flags, Floats, Ints, Singles
from strode.support.compiled import compiled

WIDTH = 12
MERGE_AFTER = 10
"""Patterns that agree on this many latest gaps are merged into the likelier one."""
HOPELESS = 1e-7
"""A pattern less likely than this is not followed."""
RANK = 4
DEGREES_OF_FREEDOM = 6.0
"""`_likelihoods` takes this density's power, 3.5, by products and a root."""
VOLATILITY_RATE = 0.15
VOLATILITY_SHARED = 0.3
FIRST_VOLATILITY = 2.0
LEAST_VOLATILITY, MOST_VOLATILITY = 1e-2, 1e12
SHOCKS = ((0.9, 1.0), (0.08, 3.0), (0.018, 15.0), (0.002, 300.0))
"""Chance and variance factor of a jolt to all components, which would otherwise pass for a loss."""
LARGEST_FACTOR = 1e18
"""So that a product over 16 components stays finite."""


class FilterBank(NamedTuple):
    """What all the filters share."""

    coefficients: Singles
    predictors: Singles
    """(component, lag, gap)"""
    innovation_variance: Singles
    """(component, gap)"""
    skip_roots: Singles
    """(skipped, component, RANK, lag): the doubt that skipped samples add."""
    start_root: Singles
    shock_weights: Floats
    shock_rates: Floats
    volatility_rate: float


class Filters(NamedTuple):
    """Room for a beam of filters. `scale` and `surprise` are left by `_likelihoods` for `_advance`."""

    state: Singles
    volatility: Floats
    scale: Floats
    surprise: Floats
    """(component, filter * gap)"""

    @classmethod
    def empty(cls, bank: FilterBank, width: int) -> "Filters":
        components, order, gaps = bank.predictors.shape
        volatility, scale = np.zeros((2, components, width))
        state = np.zeros((components, width, 1 + RANK, order), np.float32)
        return cls(state, volatility, scale, np.zeros((components, width * gaps)))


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


def filter_bank(coefficients: Floats, start_root: Floats, longest_gap: int) -> FilterBank:
    """For innovations of unit variance."""
    components, order = coefficients.shape
    companion = np.tile(np.eye(order, k=-1), (components, 1, 1))
    companion[:, 0] = coefficients
    powers = np.stack([np.linalg.matrix_power(companion, gap) for gap in range(longest_gap + 1)])
    impulses = powers[:-1, :, :, 0].transpose(1, 0, 2)
    roots = [low_rank_root(impulses[:, : max(1, skipped)]) for skipped in range(longest_gap)]
    chances, factors = np.array(SHOCKS).T
    return FilterBank(
        coefficients=np.ascontiguousarray(coefficients, np.float32),
        predictors=np.ascontiguousarray(powers[1:, :, 0].transpose(1, 2, 0), np.float32),
        innovation_variance=np.ascontiguousarray((impulses[..., 0] ** 2).cumsum(1), np.float32),
        skip_roots=np.ascontiguousarray(roots, np.float32),
        start_root=np.ascontiguousarray(start_root, np.float32),
        shock_weights=chances / factors ** (components / 2),
        shock_rates=1 / (DEGREES_OF_FREEDOM * factors),
        volatility_rate=VOLATILITY_RATE,
    )


def low_rank_root(draws: Floats) -> Floats:
    """R of shape (component, RANK, order) with R'R as near as can be to draws'draws."""
    _, sizes, directions = np.linalg.svd(draws, full_matrices=False)
    root = (sizes[..., None] * directions)[:, :RANK]
    return np.pad(root, ((0, 0), (0, RANK - root.shape[1]), (0, 0)))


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
    _start(bank, now, rows[0])
    lattice.survivors[0, 0] = 1.0
    for row in range(1, len(rows)):
        chances, total = lattice.chances[row, : alive * gaps], 0.0
        factor = _likelihoods(bank, now, alive, rows[row], chances)
        for pattern in range(alive):
            for gap in range(gaps):
                likelihood = chances[pattern * gaps + gap] if present[row] else 1.0
                chances[pattern * gaps + gap] = likelihood * lattice.survivors[row - 1, pattern] * prior[gap] + 1e-300
                total += chances[pattern * gaps + gap]
        fit[row] = math.log(total) + factor * present[row]
        for arc in range(len(chances)):
            chances[arc] /= total
        alive = _prune(chances, gaps, histories, chosen, lattice.survivors[row], lattice.children[row])
        for child in range(alive):
            _advance(bank, now, chosen[child] // gaps, chosen[child] % gaps, rows[row], then, child)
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
        for pattern in range(width):
            mass[pattern] = 0.0
            for gap in range(gaps if lattice.survivors[row - 1, pattern] else 0):
                chance, child = lattice.chances[row, pattern * gaps + gap], lattice.children[row, pattern * gaps + gap]
                if child == survivor and left >= 0:
                    left, drawn, decoded.skipped[row] = left - chance, pattern, gap
                chance *= onward[child] if child >= 0 else 1.0
                decoded.posterior[row, gap] += chance
                mass[pattern] += chance
            total += mass[pattern]
        for gap in range(gaps):
            decoded.posterior[row, gap] /= total
        for pattern in range(width):
            onward[pattern] = mass[pattern] / total / max(lattice.survivors[row - 1, pattern], 1e-300)


@compiled
def _start(bank: FilterBank, filters: Filters, row: Singles) -> None:
    """Begin one filter at `row`, with the samples before it uncertain."""
    for component in range(len(row)):
        filters.volatility[component, 0] = FIRST_VOLATILITY
        for lag in range(filters.state.shape[3]):
            filters.state[component, 0, 0, lag] = row[component]
            for rank in range(RANK):
                filters.state[component, 0, 1 + rank, lag] = bank.start_root[component, rank, lag]


@compiled
def _likelihoods(bank: FilterBank, filters: Filters, alive: int, row: Singles, result: Floats) -> float:
    """The likelihood of `row` for each filter and gap, over a factor whose log is returned."""
    components, order, gaps = bank.predictors.shape
    arcs, shocks = alive * gaps, len(bank.shock_rates)
    for pattern in range(alive):
        total = 0.0
        for component in range(components):
            filters.scale[component, pattern] = logged = math.log(filters.volatility[component, pattern])
            total += logged
        for component in range(components):
            logged = filters.scale[component, pattern]
            filters.scale[component, pattern] = math.exp(logged + VOLATILITY_SHARED * (total / components - logged))
        for gap in range(gaps):
            result[pattern * gaps + gap] = math.exp(-total / 2)

    products, variances = np.ones((shocks + 1, arcs)), np.empty(arcs)
    for component in range(components):
        predicted = np.dot(
            filters.state[component].reshape(-1, order)[: alive * (1 + RANK)], bank.predictors[component]
        )
        surprise, volumes = filters.surprise[component], products[shocks]
        for pattern in range(alive):
            for gap in range(gaps):
                variance = bank.innovation_variance[component, gap]
                for rank in range(1, 1 + RANK):
                    variance += predicted[pattern * (1 + RANK) + rank, gap] ** 2
                variances[pattern * gaps + gap] = variance
                error = row[component] - predicted[pattern * (1 + RANK), gap]
                surprise[pattern * gaps + gap] = error * error / filters.scale[component, pattern]
        for arc in range(arcs):
            variance, ratio = variances[arc], surprise[arc] / variances[arc]
            volumes[arc] *= variance if variance < LARGEST_FACTOR else LARGEST_FACTOR
            surprise[arc] = ratio if ratio < LARGEST_FACTOR and variance < LARGEST_FACTOR else LARGEST_FACTOR
        for shock in range(shocks):
            product, rate = products[shock], bank.shock_rates[shock]
            for arc in range(arcs):
                product[arc] *= 1 + rate * surprise[arc]

    least, mixture = np.inf, variances
    for arc in range(arcs):
        least, mixture[arc] = min(least, products[shocks - 1, arc]), 0.0
    for shock in range(shocks):
        product, weight = products[shock], bank.shock_weights[shock]
        for arc in range(arcs):
            ratio = max(least / product[arc], 1e-40)
            mixture[arc] += weight * ratio * ratio * ratio * math.sqrt(ratio)
    for arc in range(arcs):
        result[arc] *= mixture[arc] / math.sqrt(products[shocks, arc])
    return -(DEGREES_OF_FREEDOM + 1) / 2 * math.log(least)


@compiled
def _advance(
    bank: FilterBank, before: Filters, parent: int, skipped: int, row: Singles, after: Filters, child: int
) -> None:
    """A filter skips some samples and then sees `row`."""
    components, order, gaps = bank.predictors.shape
    moved, predicted = np.empty((1 + RANK, order), np.float32), np.empty(1 + RANK, np.float32)
    for component in range(components):
        surprise, volatility = before.surprise[component, parent * gaps + skipped], before.volatility[component, parent]
        tempered = surprise * math.sqrt((DEGREES_OF_FREEDOM + 1) / (DEGREES_OF_FREEDOM + surprise))
        volatility += bank.volatility_rate * (tempered * before.scale[component, parent] - volatility)
        after.volatility[component, child] = min(max(volatility, LEAST_VOLATILITY), MOST_VOLATILITY)
        state = before.state[component, parent]
        if skipped:
            _skip(state, bank.predictors[component], bank.skip_roots[skipped, component], skipped, moved)
            state = moved
        _observe(state, bank.coefficients[component], row[component], predicted, after.state[component, child])


@compiled
def _skip(state: Singles, predictors: Singles, fresh: Singles, count: int, moved: Singles) -> None:
    # The oldest doubts make room: later rows have all but settled them.
    order, new = state.shape[1], min(count, RANK)
    for rank in range(1 + RANK):
        source = max(0, rank - new)
        for lag in range(order):
            value = np.float32(0)
            if 0 < rank <= new:
                value = fresh[rank - 1, lag]
            elif lag >= count:
                value = state[source, lag - count]
            else:
                for older in range(order):
                    value += state[source, older] * predictors[older, count - 1 - lag]
            moved[rank, lag] = value


@compiled
def _observe(state: Singles, coefficients: Singles, value: float, amounts: Singles, result: Singles) -> None:
    """Potter's square-root update, then a shift by one sample."""
    order, variance = len(coefficients), np.float32(1)
    for rank in range(1 + RANK):
        predicted = np.float32(0)
        for lag in range(order):
            predicted += state[rank, lag] * coefficients[lag]
        amounts[rank] = predicted
        variance += predicted * predicted if rank else np.float32(0)
    error, shrink = (value - amounts[0]) / variance, np.float32(-1) / (variance + np.sqrt(variance))
    for lag in range(order - 1):
        gain = np.float32(0)
        for rank in range(1, 1 + RANK):
            gain += amounts[rank] * state[rank, lag]
        result[0, lag + 1] = state[0, lag] + error * gain
        for rank in range(1, 1 + RANK):
            result[rank, lag + 1] = state[rank, lag] + shrink * amounts[rank] * gain
    result[0, 0] = value
    for rank in range(1, 1 + RANK):
        result[rank, 0] = 0
