"""The clock's own time at each stamp, given a story: a Kalman smoother whose observations have heavy tails."""

import math
from typing import NamedTuple

import numpy as np

from strode.clock.noise import (
    COVARIANCE,
    PERIOD,
    PERIOD_VARIANCE,
    TIME,
    TIME_VARIANCE,
    WILD_STAMP,
    Noise,
    advance,
    any_size,
    correct,
    hear,
)
from strode.data import Flags, Floats
from strode.support.compiled import compiled, compiled_part

ROUNDS = 12
UNKNOWN_OFFSET = 1e4
"""In variances of the delay."""


class Track(NamedTuple):
    """An entry for each stamp that is listened to, about the stretch since the one before."""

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
    states = np.zeros((2, len(track.stamps), 5))
    return _filter(track, noise.mixture(), Noise(*map(float, noise)), np.zeros((2, 0)), states)


def smooth(track: Track, noise: Noise) -> Clock:
    """By EM: each round weighs the mixture's parts for each stamp, which makes it one normal observation."""
    noise, mixture = Noise(*map(float, noise)), noise.mixture()
    states, observations = np.zeros((2, len(track.stamps), 5)), np.zeros((2, 0))
    for _ in range(ROUNDS):
        _filter(track, mixture, noise, observations, states)
        _backwards(track.ticks, states)
        observations = _as_normal(track.stamps, states[1], mixture)
    time, period, wild = *states[1, :, :2].T.copy(), observations[1] * mixture[2].max() < 0.05
    # EM lets a lone stamp pick the mixture's narrowest part, so the variances come from a pass that trusts none so far.
    _filter(track, mixture, noise, np.stack([observations[0], observations[1].clip(max=noise.scale**-2)]), states)
    _backwards(track.ticks, states)
    variance, covariance, period_variance = states[1, :, 2:].T
    jump = time - np.roll(time, 1) - track.ticks * np.roll(period, 1)
    carried = np.roll(variance, 1) + track.ticks * (
        2 * np.roll(covariance, 1) + track.ticks * np.roll(period_variance, 1)
    )
    spread = (
        variance
        + carried
        + track.variance * period**2
        + (noise.drift + noise.wander * track.ticks**2 / 3) * track.ticks
    )
    return Clock(time, period, variance.clip(min=0), jump * track.reset, spread.clip(min=1e-6), wild)


@compiled
def _filter(track: Track, mixture: Floats, noise: Noise, observations: Floats, states: Floats) -> float:
    """Fill `states` (predicted or filtered, stamp, entry). `observations` (value or precision, stamp) may be empty."""
    state, total, usual = np.array([0.0, 1.0, 0.0, 0.0, 0.0]), 0.0, noise.jitter**2 + noise.lateness**2
    for at in range(len(track.stamps)):
        state[PERIOD] *= track.period_ratio[at]
        state[PERIOD_VARIANCE] += (track.period_spread[at] * state[PERIOD]) ** 2
        ticks = track.ticks[at]
        advance(state, ticks, noise.wander, noise.drift * ticks + track.variance[at] * state[PERIOD] ** 2)
        if track.reset[at]:
            state[TIME] = states[1, at, TIME] if observations.shape[1] else track.stamps[at] - noise.lateness
            state[TIME_VARIANCE] += UNKNOWN_OFFSET * (usual + 0.25)
        for entry in range(5):
            states[0, at, entry] = state[entry]
        if observations.shape[1]:
            bend = observations[1, at] / (1 + observations[1, at] * state[TIME_VARIANCE])
            correct(state, bend * (observations[0, at] - state[TIME]), bend)
        elif track.reset[at]:
            correct(state, 0.0, 1 / (state[TIME_VARIANCE] + usual + 20 * noise.stalls * (usual + 0.25)))
        else:
            density, slope, bend = hear(mixture, track.stamps[at] - state[TIME], state[TIME_VARIANCE])
            correct(state, slope, bend)
            total += math.log(density)
        for entry in range(5):
            states[1, at, entry] = state[entry]
    return total


@compiled
def _backwards(ticks: Floats, states: Floats) -> None:
    """Rauch, Tung and Striebel's pass, which turns the filtered states into smoothed ones."""
    for at in range(len(ticks) - 2, -1, -1):
        own, predicted, later, span = states[1, at], states[0, at + 1], states[1, at + 1], ticks[at + 1]
        scale = predicted[TIME_VARIANCE] * predicted[PERIOD_VARIANCE]
        scale = max(scale - predicted[COVARIANCE] ** 2, 1e-14 * scale)
        a, b = _gain(own[TIME_VARIANCE] + span * own[COVARIANCE], own[COVARIANCE], predicted, scale)
        c, d = _gain(own[COVARIANCE] + span * own[PERIOD_VARIANCE], own[PERIOD_VARIANCE], predicted, scale)
        time, period = later[TIME] - predicted[TIME], later[PERIOD] - predicted[PERIOD]
        x, y = later[TIME_VARIANCE] - predicted[TIME_VARIANCE], later[COVARIANCE] - predicted[COVARIANCE]
        z = later[PERIOD_VARIANCE] - predicted[PERIOD_VARIANCE]
        own[TIME], own[PERIOD] = own[TIME] + a * time + b * period, own[PERIOD] + c * time + d * period
        own[TIME_VARIANCE] += a * a * x + 2 * a * b * y + b * b * z
        own[COVARIANCE] += a * c * x + (a * d + b * c) * y + b * d * z
        own[PERIOD_VARIANCE] += c * c * x + 2 * c * d * y + d * d * z


@compiled_part
def _gain(on_time: float, on_period: float, predicted: Floats, determinant: float) -> tuple[float, float]:
    """One row of covariances, times the inverse of the predicted covariance."""
    first = on_time * predicted[PERIOD_VARIANCE] - on_period * predicted[COVARIANCE]
    return first / determinant, (on_period * predicted[TIME_VARIANCE] - on_time * predicted[COVARIANCE]) / determinant


@compiled
def _as_normal(stamps: Floats, smoothed: Floats, mixture: Floats) -> Floats:
    observations = np.zeros((2, len(stamps)))
    for at in range(len(stamps)):
        miss = stamps[at] - smoothed[at, TIME]
        total, precision, pull = WILD_STAMP * any_size(miss), 1e-300, 0.0
        for part in range(mixture.shape[1]):
            variance = mixture[2, part] + min(max(smoothed[at, TIME_VARIANCE], 0.0), mixture[2, part])
            share = mixture[0, part] * math.exp(-((miss - mixture[1, part]) ** 2) / variance / 2)
            share /= math.sqrt(2 * math.pi * variance)
            total, precision = total + share, precision + share / mixture[2, part]
            pull += share * (miss - mixture[1, part]) / mixture[2, part]
        observations[0, at], observations[1, at] = smoothed[at, TIME] + pull / precision, precision / total
    return observations
