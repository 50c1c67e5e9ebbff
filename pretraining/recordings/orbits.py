"""Euler steps of a random nonlinear system."""

import numpy as np

from strode.data import Floats
from strode.support.compiled import compiled


@compiled
def integrate(linear: Floats, feedback: Floats, steps: Floats, state: Floats, rows: int) -> Floats:
    path, slope = np.empty((rows, len(state))), np.empty(len(state))
    for row in range(rows):
        for _ in range(4):
            bent = np.sin(2 * state)
            for axis in range(len(state)):
                slope[axis] = -0.3 * state[axis] ** 3
                for other in range(len(state)):
                    slope[axis] += linear[axis, other] * state[other] + feedback[axis, other] * bent[other]
            for axis in range(len(state)):
                state[axis] = min(5.0, max(-5.0, state[axis] + steps[axis] / 4 * slope[axis]))
        for axis in range(len(state)):
            path[row, axis] = state[axis]
    return path
