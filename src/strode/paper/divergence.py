"""The ODE-based KL of Theorem 1.

With m = -exp(-t) and g(m) = q log(q / p) / -m, the KL is G(0), where G' = g and G(-1) = 0.
g does not depend on G, so a Runge-Kutta step on this ODE is a term of a Riemann sum.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from strode.errors import StrodeError
from strode.paper.clocks import Reading
from strode.support.checks import check_count, check_positive

EPSILON = 0.1
MOST_POINTS = 10_000_000

LogDensity = Callable[[Tensor], Tensor]


def kl_bound(log_q: LogDensity, log_p: LogDensity, *, epsilon: float = EPSILON, refinement: int = 1) -> Tensor:
    """G(-epsilon) + |G(-2 epsilon) - G(-epsilon)|, as stated. At a finite epsilon it can be below the KL.

    G takes midpoint steps, since Euler's first would need g at t = 0, where the published q is infinite.

    `log_q` and `log_p` map float64 times (point,) to log densities (..., point), and the result is (...), in nats.
    The integral stops `epsilon` (1/2, 1/3, 1/4 and so on) short of m = 0, and takes `refinement` steps for each.
    """
    check_positive(epsilon or 0, "epsilon")
    pieces = round(1 / epsilon)
    if not 2 <= pieces <= MOST_POINTS or abs(pieces * epsilon - 1) > 1e-9:
        raise StrodeError(f"epsilon must be 1/2, 1/3, 1/4 and so on, down to 1/{MOST_POINTS:,}; got {epsilon!r}")
    check_count(refinement, "refinement", 1, MOST_POINTS // pieces)
    step = epsilon / refinement
    minus_m = 1 - step * (torch.arange((pieces - 1) * refinement, dtype=torch.float64) + 0.5)
    times = -minus_m.log()
    log_densities = log_q(times)
    # Where q is 0, so is q log q.
    log_ratios = (log_densities - log_p(times)).masked_fill(log_densities.isneginf(), 0)
    gains = log_densities.exp() * log_ratios * (step / minus_m).to(log_densities)
    return gains.sum(-1) + gains[..., -int(refinement) :].sum(-1).abs()


def log_posterior(mean_beyond: Reading, times: Tensor, floor: float) -> Tensor:
    """log q, where q = -Phi' / t."""
    return (floor - mean_beyond.slope).log() - times.log()


def log_prior(hazard: Reading, floor: float) -> Tensor:
    """log p, where p = phi' exp(-phi)."""
    return (hazard.slope + floor).log() - hazard.value


def coded_kl(mean_beyond: Reading, hazard: Reading, floor: float) -> Tensor:
    """The bound as the authors' code computes it.

    Phi', phi and phi' keep their values from the sample all along the integral, and each step reads g at its
    end. With no absolute value, G(-epsilon) + G(-2 epsilon) - G(-epsilon) leaves G(-2 epsilon).
    """
    minus_m = 1 - EPSILON * torch.arange(1, round(1 / EPSILON) - 1, device=hazard.value.device)
    times = -minus_m.log()
    weights = EPSILON / (minus_m * times)
    ratio = (floor - mean_beyond.slope).log() - log_prior(hazard, floor)
    return -mean_beyond.slope * (ratio * weights.sum() - weights @ times.log())
