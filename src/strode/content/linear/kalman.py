"""Kalman filters for an autoregression with missing samples.

A filter's state is the last `order` samples of each component. Only recently missing
samples make it uncertain, so its covariance is held as a square root of low rank:
`state[component, filter, 0]` is the mean, and the `RANK` rows after it are that root.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from strode.data import Floats
from strode.support.compiled import compiled

Singles = NDArray[np.float32]

RANK = 4
DEGREES_OF_FREEDOM = 6.0
"""`likelihoods` takes this density's power, 3.5, by products and a root."""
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

    @classmethod
    def of(cls, coefficients: Floats, start_root: Floats, longest_gap: int) -> "FilterBank":
        """`coefficients` is (component, order), newest lag first, for innovations of unit variance."""
        components, order = coefficients.shape
        companion = np.tile(np.eye(order, k=-1), (components, 1, 1))
        companion[:, 0] = coefficients
        powers = np.stack([np.linalg.matrix_power(companion, gap) for gap in range(longest_gap + 1)])
        impulses = powers[:-1, :, :, 0].transpose(1, 0, 2)
        roots = [low_rank_root(impulses[:, : max(1, skipped)]) for skipped in range(longest_gap)]
        parts = coefficients, powers[1:, :, 0].transpose(1, 2, 0), (impulses[..., 0] ** 2).cumsum(1), roots, start_root
        first, second, third, fourth, fifth = (np.ascontiguousarray(part, np.float32) for part in parts)
        chances, factors = np.array(SHOCKS).T
        weights, rates = chances / factors ** (components / 2), 1 / (DEGREES_OF_FREEDOM * factors)
        return cls(first, second, third, fourth, fifth, weights, rates, VOLATILITY_RATE)


class Filters(NamedTuple):
    """Room for a beam of filters. `scale` and `surprise` are left by `likelihoods` for `advance`."""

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


@compiled
def start(bank: FilterBank, filters: Filters, row: Singles) -> None:
    """Begin one filter at `row`, with the samples before it uncertain."""
    for component in range(len(row)):
        filters.volatility[component, 0] = FIRST_VOLATILITY
        for lag in range(filters.state.shape[3]):
            filters.state[component, 0, 0, lag] = row[component]
            for rank in range(RANK):
                filters.state[component, 0, 1 + rank, lag] = bank.start_root[component, rank, lag]


@compiled
def likelihoods(bank: FilterBank, filters: Filters, alive: int, row: Singles, result: Floats) -> float:
    """The likelihood of `row` for each filter and gap, over a factor whose log is returned."""
    components, order, gaps = bank.predictors.shape
    arcs, shocks = alive * gaps, len(bank.shock_rates)
    for own in range(alive):
        total = 0.0
        for component in range(components):
            filters.scale[component, own] = logged = math.log(filters.volatility[component, own])
            total += logged
        for component in range(components):
            logged = filters.scale[component, own]
            filters.scale[component, own] = math.exp(logged + VOLATILITY_SHARED * (total / components - logged))
        for gap in range(gaps):
            result[own * gaps + gap] = math.exp(-total / 2)

    products, variances = np.ones((shocks + 1, arcs)), np.empty(arcs)
    for component in range(components):
        predicted = np.dot(
            filters.state[component].reshape(-1, order)[: alive * (1 + RANK)], bank.predictors[component]
        )
        surprise, volumes = filters.surprise[component], products[shocks]
        for own in range(alive):
            for gap in range(gaps):
                variance = bank.innovation_variance[component, gap]
                for rank in range(1, 1 + RANK):
                    variance += predicted[own * (1 + RANK) + rank, gap] ** 2
                variances[own * gaps + gap] = variance
                error = row[component] - predicted[own * (1 + RANK), gap]
                surprise[own * gaps + gap] = error * error / filters.scale[component, own]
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
def advance(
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


def low_rank_root(draws: Floats) -> Floats:
    """R of shape (component, RANK, order) with R'R as near as can be to draws'draws."""
    _, sizes, directions = np.linalg.svd(draws, full_matrices=False)
    root = (sizes[..., None] * directions)[:, :RANK]
    return np.pad(root, ((0, 0), (0, RANK - root.shape[1]), (0, 0)))
