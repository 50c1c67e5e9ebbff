"""The Lorenz system, seen at given times."""

import numpy as np
from scipy.integrate import solve_ivp

from strode.data import Floats

SETTLING_TIME = 10.0


def noisy_lorenz(times: Floats, noise: float, rng: np.random.Generator) -> Floats:
    """One row per time, once the orbit has settled. `noise` is relative to each channel's spread."""
    later = SETTLING_TIME + times
    orbit = solve_ivp(_field, (0, later[-1]), np.ones(3), t_eval=later, rtol=1e-7, atol=1e-9).y.T
    return np.asarray(orbit + noise * orbit.std(axis=0) * rng.standard_normal(orbit.shape))


def _field(_: float, state: Floats) -> list[float]:
    x, y, z = state
    return [10 * (y - x), x * (28 - z) - y, x * y - 8 * z / 3]
