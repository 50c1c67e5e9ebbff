"""How a stamp strays from its row's time, and how the period wanders. Everything is in ticks."""

import math
from typing import NamedTuple

import numpy as np

from strode.data import Floats

WILD_STAMP = 1e-4
LOG_RANGE = 32.0
"""A wild stamp or a jump is as likely to have any order of magnitude, in either direction."""
ROUNDING_MARGIN = 1.5
"""Noise within this many times the stamps' rounding is only that rounding."""
EXPONENTIAL = np.array(
    [[0.1, 0.214, 0.31, 0.279, 0.097], [0.07, 0.27, 0.7, 1.53, 3.03], [0.04, 0.12, 0.28, 0.59, 1.31]]
)
"""The weights, means and spreads of the five normals whose mixture is nearest an exponential of mean 1."""
NO_LATENESS = 1e-3
"""A share of the jitter. Less makes no difference, and would overflow."""
STALLS = np.array([[0.7, 0.3], [5.0, 30.0], [3.0, 20.0]])


class Noise(NamedTuple):
    """A delay is normal `jitter` plus exponential `lateness`, or with chance `stalls` many times as long."""

    jitter: float
    lateness: float
    stalls: float
    wander: float
    """The variance that the period gains in each tick."""
    drift: float
    """The variance that the offset gains in each tick. Delays that are alike for a while act so too."""

    @property
    def scale(self) -> float:
        return math.hypot(self.jitter, self.lateness)

    def mixture(self) -> Floats:
        """(3, component): the weights, means and variances of the delay as a mixture of normals."""
        late = self.lateness
        stalled = self.scale + 0.5
        parts = np.c_[EXPONENTIAL * [[1 - self.stalls], [late], [late]], STALLS * [[self.stalls], [stalled], [stalled]]]
        parts[2] = parts[2] ** 2 + self.jitter**2
        return np.ascontiguousarray(parts)

    def log_density(self, delays: Floats, blur: float = 0.0, half_normal: float = 0.0) -> Floats:
        """Exact, where the mixture would blur the edge at no delay.

        `blur` is a further variance. With chance `half_normal`, the lateness is one of those, with the same mean.
        """
        from scipy.special import log_ndtr, ndtr

        jitter = math.sqrt(self.jitter**2 + blur)
        late = max(self.lateness, NO_LATENESS * jitter)
        exponent = (jitter / late) ** 2 / 2 - delays / late + log_ndtr(delays / jitter - jitter / late)
        usual = (1 - half_normal) * np.exp(exponent) / late
        if half_normal:
            width = late * math.sqrt(math.pi / 2)
            spread = math.hypot(width, jitter)
            usual += 2 * half_normal * normal_density(delays, spread) * ndtr(delays * width / (jitter * spread))
        density = (1 - self.stalls) * usual + WILD_STAMP / LOG_RANGE / (1 + np.abs(delays))
        for weight, mean, variance in self.mixture().T[-STALLS.shape[1] :]:
            density += weight * normal_density(delays - mean, np.sqrt(variance + blur))
        return np.asarray(np.log(density))


def normal_density(residuals: Floats, spread: Floats | float) -> Floats:
    return np.asarray(np.exp(-(np.minimum(np.abs(residuals) / spread, 40) ** 2) / 2) / (spread * np.sqrt(2 * np.pi)))
