"""Maximising a smooth function of a few numbers."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from strode.data import Floats


def maximise(
    objective: Callable[[Floats], tuple[float, Floats]], start: Floats, bounds: Floats, most_trials: int = 40
) -> tuple[Floats, float]:
    """The best point within `bounds` (number, 2), and the value there. `objective` gives a value and its gradient."""
    from scipy.optimize import minimize

    def negated(point: Floats) -> tuple[float, Floats]:
        value, gradient = objective(point)
        return -value, -gradient

    limits = [(low, high) for low, high in bounds.tolist()]
    # Threads that BLAS wakes for these few numbers go on spinning, and take the cores from the objective.
    with _thread_pools().limit(limits=1, user_api="blas"):
        best = minimize(
            negated, start, jac=True, method="L-BFGS-B", bounds=limits, options={"maxfun": most_trials, "ftol": 1e-7}
        )
    return np.asarray(best.x), -float(best.fun)


@cache
def _thread_pools() -> Any:
    """Finding the loaded libraries takes as long as a small search, so it is done once, after SciPy's are loaded."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
