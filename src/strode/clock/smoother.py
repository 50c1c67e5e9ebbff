"""The clock's own time at each stamp, given a hypothesis: a Kalman smoother whose observations have heavy tails."""

from typing import NamedTuple

import numpy as np

from strode.clock.noise import Noise
from strode.data import Flags, Floats

ROUNDS = 12
WILD_PRECISION = 0.05
"""A stamp is wild if it counts for less than this share of one from the mixture's widest part."""


class Track(NamedTuple):
    """An entry for each stamp that is in use, about the stretch since the one before."""

    stamps: Floats
    ticks: Floats
    variance: Floats
    """Of the ticks."""
    reset: Flags
    """The offset begins afresh, after a jump or at a sequence's start."""
    period_ratio: Floats
    period_spread: Floats
    """The period is multiplied by the ratio, give or take this share. The first entries give the period itself."""


class Clock(NamedTuple):
    """At each stamp. `jump` is how far the offset moved at a reset."""

    time: Floats
    period: Floats
    variance: Floats
    jump: Floats
    jump_variance: Floats
    wild: Flags


def log_likelihood(track: Track, noise: Noise) -> float:
    from strode.clock.sweeps import kalman_filter

    states = np.zeros((2, len(track.stamps), 5))
    return kalman_filter(track, noise.mixture(), Noise(*map(float, noise)), np.zeros((2, 0)), states)


def smooth(track: Track, noise: Noise) -> Clock:
    """By EM: each round weighs the mixture's parts for each stamp, which makes it one normal observation."""
    from strode.clock.sweeps import as_normal, kalman_filter, rts_smoother

    noise = Noise(*map(float, noise))
    mixture = noise.mixture()
    states = np.zeros((2, len(track.stamps), 5))
    observations = np.zeros((2, 0))
    for _ in range(ROUNDS):
        kalman_filter(track, mixture, noise, observations, states)
        rts_smoother(track.ticks, states)
        observations = as_normal(track.stamps, states[1], mixture)
    time, period = states[1, :, :2].T.copy()
    wild = observations[1] * mixture[2].max() < WILD_PRECISION
    # EM lets a lone stamp pick the mixture's narrowest part, so the variances come from a pass that trusts none so far.
    kalman_filter(track, mixture, noise, np.stack([observations[0], observations[1].clip(max=noise.scale**-2)]), states)
    rts_smoother(track.ticks, states)
    variance, covariance, period_variance = states[1, :, 2:].T
    jump = time - np.roll(time, 1) - track.ticks * np.roll(period, 1)
    ticks = track.ticks
    carried = np.roll(variance, 1) + ticks * (2 * np.roll(covariance, 1) + ticks * np.roll(period_variance, 1))
    spread = variance + carried + track.variance * period**2 + (noise.drift + noise.wander * ticks**2 / 3) * ticks
    return Clock(time, period, variance.clip(min=0), jump * track.reset, spread.clip(min=1e-6), wild)
