"""One line as a clock: its strength, frequency and steadiness through a recording, and what it says of each gap."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from strode.content.tones.gaps import Beliefs, kernels_of
from strode.content.tones.lines import BLOCK_ROWS, Line, Phasors, block_sums
from strode.content.tones.phase import ANY_TURN, likelihoods_of, log_likelihood, turn_spectra, wander
from strode.content.tones.strength import strength_of
from strode.data import Floats, Ints
from strode.inference.gap_posterior import likeliest_states
from strode.support.numerics import moving_mean

WINDOW_BLOCKS = 64
OFFSETS = np.linspace(-0.5, 0.5, 33)
"""The frequencies that are tried in each window, in radians a block from the line's."""
CHANGE_NATS = 6.0
WANDERS = np.array([3e-6, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2])
"""In radians squared a row."""
MOST_WANDER = 3e-4
"""A line that forgets its phase sooner is a resonance or a rhythm. One that also swells and fades gets half this."""
SLIPS = 0.05
"""A phase that wanders also leaps, as where its line fades. At least so many leaps come with each radian squared."""
STEP_NATS = 0.5
"""Rows are gathered into steps that say about so much."""
MOST_STEP_NATS, LEVEL_STEPS = 6.0, 8
"""A loss within a step leaves it at a phase in between, which must not seem to be two losses."""


@dataclass(frozen=True)
class Tone:
    line: Line
    frequency: float
    """In radians a tick."""
    carrier: Phasors
    """(row,): it takes the tone's own turning out of the line's mix, and weighs each row."""
    wander: Floats
    """(row,): the variance that each row adds to the phase."""
    strength: float
    """The nats by which a usual row favours the true phase."""
    stride: int
    weight: float = 1.0
    delay: int = 0
    """The rows by which a turn shows late, after the line's filter."""

    @classmethod
    def fit(cls, line: Line, steps: Floats, beliefs: Beliefs, least_stride: int) -> Self | None:
        """None unless the line is steady. `steps` is (row, channel), for the line's channels."""
        mixed, precision = line.read(steps)
        rows = np.arange(len(mixed))
        carrier = np.exp(-1j * line.frequency * rows)
        gains, unsteadiness = strength_of(mixed * carrier, precision, line.frequency)
        carrier *= gains
        block = max(BLOCK_ROWS, 4 * least_stride)
        offsets = _offsets(*_windows(mixed * carrier, beliefs, line.frequency, block), block) / block
        middles = (np.arange(len(offsets)) + 0.5) * block * WINDOW_BLOCKS
        carrier *= np.exp(-1j * np.interp(rows, middles, offsets).cumsum())
        frequency = line.frequency + float(np.median(offsets))
        readings, kernels = _windows(mixed * carrier, beliefs, frequency, block)
        scores = log_likelihood(
            readings[..., None] * np.ones(len(WANDERS)), kernels[:, :, None] * _drift(WANDERS, block)
        )
        variance = WANDERS[scores.sum(0).argmax()]
        if variance > MOST_WANDER or min(variance, unsteadiness.mean()) > MOST_WANDER / 2:
            return None
        strength = float(np.mean(np.abs(mixed * carrier) ** 2) / 2)
        stride = int(np.clip(STEP_NATS / (strength + 1e-9), least_stride, BLOCK_ROWS))
        return cls(line, frequency, carrier, variance + unsteadiness, strength, stride)

    def readings(self, steps: Floats, kept: Ints | None = None) -> Phasors:
        """(row,). If `kept` is given, the `steps` are between those rows of the recording, with the rest hidden."""
        carrier = self.carrier
        if kept is not None:
            carrier = carrier[kept] * np.exp(1j * self.frequency * (kept - np.arange(len(kept))))
        return np.asarray(self.line.read(steps)[0] * carrier)

    def likelihoods(self, readings: Phasors, beliefs: Beliefs) -> Floats:
        """(row, kind), up to a factor: for each of the beliefs' rows, with every other gap summed out."""
        spectra, others, step = self._followed(readings, beliefs)
        return likelihoods_of(spectra[step] * others, kernels_of(self.frequency))

    def updated(self, readings: Phasors, beliefs: Beliefs) -> Beliefs:
        chances = beliefs.chances * self.likelihoods(readings, beliefs)
        return beliefs._replace(chances=chances / chances.sum(1, keepdims=True))

    def loss_chances(self, readings: Phasors, beliefs: Beliefs) -> Floats:
        """(row,): the chance of a loss in each gap, to the nearest step, where losses are rare."""
        joint = beliefs.others * likelihoods_of(self._followed(readings, beliefs)[0], kernels_of(self.frequency))
        lost = joint[:, 1:].sum(1)
        chances = (lost / (joint[:, 0] + self.stride * lost)).repeat(self.stride)
        return np.asarray(np.pad(chances, (0, self.stride))[self.stride // 2 :][: len(readings)])

    def _followed(self, readings: Phasors, beliefs: Beliefs) -> tuple[Phasors, Phasors, Ints]:
        """The likelihood of each step's turn, and the last two of what `Beliefs.by_step` gives."""
        delayed = np.pad(readings, (max(0, -self.delay), max(0, self.delay)))[max(0, self.delay) :][: len(readings)]
        sums = _gathered(self.weight * delayed, self.stride)
        drift = _drift(self.wander[: len(readings) : self.stride], self.stride)
        kernels, others, step = beliefs.by_step(kernels_of(self.frequency), self.stride, len(sums))
        return turn_spectra(sums, kernels * drift) * drift, others, step

    def tempered(self, weight: float, delay: int = 0) -> Self:
        return replace(self, weight=weight, delay=delay)


def _gathered(readings: Phasors, stride: int) -> Phasors:
    sums = block_sums(readings, stride)
    return np.asarray(sums / np.hypot(1, np.sqrt(moving_mean(np.abs(sums) ** 2, LEVEL_STEPS)) / MOST_STEP_NATS))


def _drift(variance: Floats | float, rows: int) -> Floats:
    """(..., harmonic): the kernel of so many `rows` with nothing lost, each of which adds that `variance`."""
    slips = np.asarray(SLIPS * variance * (1 + variance / MOST_WANDER))[..., None]
    return np.asarray(wander(rows * variance) * np.exp(rows * slips * (ANY_TURN.real - 1)))


def _windows(readings: Phasors, beliefs: Beliefs, frequency: float, block: int) -> tuple[Phasors, Phasors]:
    """The readings (block, window) and kernels (block, window, harmonic) of windows that are each judged alone."""
    sums = _gathered(readings, block)
    sums = np.pad(sums, (0, -len(sums) % WINDOW_BLOCKS))
    kernels = beliefs.by_step(kernels_of(frequency), block, len(sums))[0]
    return sums.reshape(-1, WINDOW_BLOCKS).T, kernels.reshape(-1, WINDOW_BLOCKS, len(ANY_TURN)).swapaxes(0, 1)


def _offsets(readings: Phasors, kernels: Phasors, block: int) -> Floats:
    """(window,): the frequency, which changes seldom. Losses are allowed for, or they would pass for a faster tone."""
    turned = readings[..., None] * np.exp(-1j * np.arange(WINDOW_BLOCKS)[:, None, None] * OFFSETS)
    scores = log_likelihood(turned, kernels[:, :, None] * _drift(MOST_WANDER / 3, block))
    choices = np.arange(len(OFFSETS))
    path = likeliest_states(scores[:, None] - CHANGE_NATS * np.abs(choices - choices[:, None]) ** 0.5)[1:]
    # Each run of windows with one choice gets the peak of a parabola through its scores.
    path, run = path.clip(1, len(OFFSETS) - 2), np.cumsum(np.diff(path, prepend=path[0]) != 0)
    below, at, above = (np.bincount(run, scores[np.arange(len(path)), path + side]) for side in (-1, 0, 1))
    shift = ((above - below) / 2 / (2 * at - above - below).clip(min=1e-9)).clip(-1, 1)
    return np.asarray(OFFSETS[path] + shift[run] * (OFFSETS[1] - OFFSETS[0]))
