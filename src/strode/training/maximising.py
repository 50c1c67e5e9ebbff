"""Maximising a smooth function of a few numbers."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits
from torch import Tensor

from strode.data import Floats


def maximise(
    objective: Callable[[], Tensor], parameters: Sequence[Tensor], bounds: Tensor, most_trials: int = 40
) -> float:
    """Move `parameters` to the maximum within `bounds` (number, 2), and return it."""

    def place(point: Floats) -> None:
        parts = torch.from_numpy(point).split([len(parameter) for parameter in parameters])
        with torch.no_grad():
            for parameter, part in zip(parameters, parts, strict=True):
                parameter.copy_(part)

    def negated(point: Floats) -> tuple[float, Floats]:
        place(point)
        with torch.enable_grad():
            value = -objective()
            gradients = torch.autograd.grad(value, list(parameters), materialize_grads=True)
        return value.item(), torch.cat(gradients).numpy()

    start = torch.cat(list(parameters)).detach().numpy()
    limits = [(low, high) for low, high in bounds.tolist()]
    # Threads that BLAS wakes for these few numbers go on spinning, and take the cores from the objective.
    with threadpool_limits(1, "blas"):
        best = minimize(
            negated, start, jac=True, method="L-BFGS-B", bounds=limits, options={"maxfun": most_trials, "ftol": 1e-7}
        )
    place(np.asarray(best.x))
    return -float(best.fun)
