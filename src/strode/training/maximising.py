"""Maximising a smooth function of a few numbers."""

from collections.abc import Callable

import numpy as np

from strode.data import Floats


def maximise(
    objective: Callable[[Floats], tuple[float, Floats]], start: Floats, bounds: Floats, most_trials: int = 40
) -> tuple[Floats, float]:
    """The best point within `bounds` (number, 2), and the value there. `objective` gives a value and its gradient."""
    from scipy.optimize import minimize
    from threadpoolctl import threadpool_limits

    def negated(point: Floats) -> tuple[float, Floats]:
        value, gradient = objective(point)
        return -value, -gradient

    limits = [(low, high) for low, high in bounds.tolist()]
    # Threads that BLAS wakes for these few numbers go on spinning, and take the cores from the objective.
    with threadpool_limits(1, "blas"):
        best = minimize(
            negated, start, jac=True, method="L-BFGS-B", bounds=limits, options={"maxfun": most_trials, "ftol": 1e-7}
        )
    return np.asarray(best.x), -float(best.fun)
