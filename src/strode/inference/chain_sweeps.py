"""Passes over a hidden Markov chain, given each row's matrix (row, state before, state after)."""

import math

import numpy as np

from strode.data import Floats, Ints
from strode.support.compiled import compiled


@compiled
def forwards(matrices: Floats, start: Floats) -> tuple[Floats, float]:
    """The chances of the states before each row and after the last, and the log-likelihood."""
    rows, states, _ = matrices.shape
    chances, log_likelihood = np.zeros((rows + 1, states)), 0.0
    for state in range(states):
        chances[0, state] = start[state]
    for row in range(rows):
        total = 0.0
        for before in range(states):
            for after in range(states):
                term = chances[row, before] * matrices[row, before, after]
                chances[row + 1, after] += term
                total += term
        for after in range(states):
            chances[row + 1, after] /= total
        log_likelihood += math.log(total)
    return chances, log_likelihood


@compiled
def backwards(matrices: Floats, chances: Floats, onward: Floats) -> Floats:
    """The log-likelihood's gradient in the matrices. `onward`, from later rows, is passed on in place."""
    rows, states, _ = matrices.shape
    gradient, earlier = np.zeros((rows, states, states)), np.zeros(states)
    for row in range(rows - 1, -1, -1):
        total = 0.0
        for before in range(states):
            earlier[before] = 0.0
            for after in range(states):
                earlier[before] += matrices[row, before, after] * onward[after]
            total += chances[row, before] * earlier[before]
        for before in range(states):
            for after in range(states):
                gradient[row, before, after] = chances[row, before] * onward[after] / total
        for state in range(states):
            onward[state] = earlier[state] / total
    return gradient


@compiled
def likeliest_states(scores: Floats) -> Ints:
    """`scores` is (row, state before, state after). The path begins with the state before the first row."""
    rows, states, _ = scores.shape
    totals, previous = np.zeros((rows + 1, states)), np.zeros((rows, states), np.int64)
    path = np.zeros(rows + 1, np.int64)
    for row in range(rows):
        for after in range(states):
            totals[row + 1, after] = -np.inf
            for before in range(states):
                total = totals[row, before] + scores[row, before, after]
                if total > totals[row + 1, after]:
                    totals[row + 1, after], previous[row, after] = total, before
    for state in range(states):
        path[rows] = state if totals[rows, state] > totals[rows, path[rows]] else path[rows]
    for row in range(rows - 1, -1, -1):
        path[row] = previous[row, path[row + 1]]
    return path
