"""How a stamp strays from its row's time, and how the period wanders. Everything is in ticks."""

import math
from typing import NamedTuple

import numpy as np

from strode.data import Floats
from strode.support.compiled import compiled_part

WILD_STAMP = 1e-4
LOG_RANGE = 32.0
"""A wild stamp or a jump is as likely to have any order of magnitude, in either direction."""
EXPONENTIAL = np.array(
    [[0.1, 0.214, 0.31, 0.279, 0.097], [0.07, 0.27, 0.7, 1.53, 3.03], [0.04, 0.12, 0.28, 0.59, 1.31]]
)
"""The weights, means and spreads of the five normals whose mixture is nearest an exponential of mean 1."""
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
        late, stalled = self.lateness, self.scale + 0.5
        parts = np.c_[EXPONENTIAL * [[1 - self.stalls], [late], [late]], STALLS * [[self.stalls], [stalled], [stalled]]]
        parts[2] = parts[2] ** 2 + self.jitter**2
        return np.ascontiguousarray(parts)

    def log_density(self, delays: Floats, blur: Floats | float = 0.0) -> Floats:
        """`blur` is a further variance."""
        density = WILD_STAMP / LOG_RANGE / (1 + np.abs(delays))
        for weight, mean, variance in self.mixture().T:
            density += (
                weight
                * np.exp(-((delays - mean) ** 2) / (variance + blur) / 2)
                / np.sqrt(2 * np.pi * (variance + blur))
            )
        return np.asarray(np.log(density))


@compiled_part
def any_size(jump: float) -> float:
    """The density of a jump of unknown size."""
    return 1 / (LOG_RANGE * (1 + abs(jump)))


@compiled_part
def hear(mixture: Floats, miss: float, variance: float) -> tuple[float, float, float]:
    """A stamp `miss` after a time known to `variance`: its density, and the slope and curvature of minus its log."""
    total, slope, bend = WILD_STAMP * any_size(miss), 0.0, 0.0
    for part in range(mixture.shape[1]):
        precision = 1 / (mixture[2, part] + variance)
        pull = (miss - mixture[1, part]) * precision
        distance = pull * (miss - mixture[1, part])
        if distance < 60:
            share = mixture[0, part] * math.exp(-distance / 2) * math.sqrt(precision / (2 * math.pi))
            total, slope, bend = total + share, slope + share * pull, bend + share * (precision - pull * pull)
    return total, slope / total, max(0.0, bend / total + (slope / total) ** 2)


# A clock's Kalman state is its time, its period, and the three entries of their covariance.
TIME, PERIOD, TIME_VARIANCE, COVARIANCE, PERIOD_VARIANCE = range(5)


@compiled_part
def advance(state: Floats, ticks: float, wander: float, variance: float) -> None:
    """Let `ticks` pass, which adds `variance` to the time."""
    state[TIME] += ticks * state[PERIOD]
    state[TIME_VARIANCE] += ticks * (2 * state[COVARIANCE] + ticks * (state[PERIOD_VARIANCE] + wander * ticks / 3))
    state[TIME_VARIANCE] += variance
    state[COVARIANCE] += ticks * (state[PERIOD_VARIANCE] + wander * ticks / 2)
    state[PERIOD_VARIANCE] += wander * ticks


@compiled_part
def correct(state: Floats, slope: float, bend: float) -> None:
    """Take in a stamp, as `hear` describes it."""
    variance, covariance = state[TIME_VARIANCE], state[COVARIANCE]
    bend = min(bend, (1 - 1e-12) / variance)
    state[TIME] += variance * slope
    state[PERIOD] += covariance * slope
    state[TIME_VARIANCE] -= variance * variance * bend
    state[COVARIANCE] -= variance * covariance * bend
    state[PERIOD_VARIANCE] = max(state[PERIOD_VARIANCE] - covariance * covariance * bend, 1e-30)
