"""A hidden Markov chain on one tone's phase, which wanders a little at every row and turns at a loss.

The phase is held on a circle of bins. A step is a circular convolution, so each step's kernel is held as its spectrum.
"""

import numpy as np

from strode.content.tones.lines import Phasors
from strode.data import Floats

BINS = 32
HARMONICS = np.arange(BINS // 2 + 1)
CIRCLE = np.exp(2j * np.pi * np.arange(BINS) / BINS)
CHUNK_STEPS, MARGIN_STEPS = 1024, 384
"""Chunks are followed side by side, which keeps the loop short. Each first finds its phase over the margin."""
ANY_TURN = (HARMONICS == 0).astype(complex)
LEAST_CHANCE = 1e-13
"""Of a bin. The Fourier transform's rounding errors lie below it."""


def turns(angles: Floats) -> Phasors:
    """(angle, harmonic): the kernel that turns the phase by each angle, shared between the two nearest bins."""
    below, share = np.divmod(angles * BINS / (2 * np.pi), 1)
    one_bin = np.exp(-2j * np.pi * HARMONICS / BINS)
    return np.asarray(one_bin ** below[:, None] * (1 + share[:, None] * (one_bin - 1)))


def wander(variance: Floats | float) -> Floats:
    """(..., harmonic): the kernel of a random walk between neighbouring bins, with that variance in radians squared."""
    hops = np.asarray(variance)[..., None] * (BINS / (2 * np.pi)) ** 2
    return np.asarray(np.exp(hops * (np.cos(2 * np.pi * HARMONICS / BINS) - 1)))


def log_likelihood(readings: Phasors, kernels: Phasors) -> Floats:
    """(...,), from `readings` (step, ...) and `kernels` (step, ..., harmonic), with no phase favoured at the start."""
    return np.asarray((np.log(_filter(readings, kernels)[1]) + np.abs(readings)).sum(0))


def turn_spectra(readings: Phasors, kernels: Phasors) -> Phasors:
    """(step, harmonic): the likelihood of all the readings, as a function of the turn into each step.

    A reading r favours the phase a by Re(r exp(-ia)) nats. `kernels` (step, harmonic) lead into their steps.
    """
    count = len(readings)
    chunks = -(-count // CHUNK_STEPS)
    length, margin = -(-count // chunks), MARGIN_STEPS * (chunks > 1)
    steps = np.arange(-margin, length)[:, None] + length * np.arange(chunks)
    # The backward pass is a forward pass over the reversed chain.
    both = np.stack([steps, chunks * length - 1 - steps], 1)
    inside = (both >= 0) & (both < count)
    into = kernels[(both + np.arange(2)[:, None]).clip(0, count - 1)]
    into[:, 1] = into[:, 1].conj()
    spectra = _filter(readings[both.clip(0, count - 1)] * inside, into)[0][margin:]
    forwards, backwards = spectra.transpose(1, 2, 0, 3).reshape(2, -1, len(HARMONICS))
    joined = np.roll(forwards[:count], 1, axis=0) * backwards[::-1][:count].conj()
    joined[:, 1:-1] *= 2
    return np.asarray(joined)


def likelihoods_of(spectra: Phasors, kernels: Phasors) -> Floats:
    """(step, kernel): what `turn_spectra` gave, for the turns of each of the `kernels`."""
    return np.asarray((spectra.view(float) @ kernels.conj().view(float).T).clip(min=LEAST_CHANCE))


def _filter(readings: Phasors, kernels: Phasors) -> tuple[Phasors, Floats]:
    """The spectrum of the phase's distribution after each step, and each step's likelihood over its greatest."""
    parts = np.stack([readings.real, readings.imag, -np.abs(readings)], -1).astype(np.float32)
    likelihoods = np.exp(parts @ np.array([CIRCLE.real, CIRCLE.imag, np.ones(BINS)], np.float32))
    spectra, totals = np.empty((*readings.shape, len(HARMONICS)), complex), np.empty(readings.shape)
    spectrum = np.broadcast_to(ANY_TURN, spectra.shape[1:])
    for step, (kernel, likelihood) in enumerate(zip(kernels, likelihoods, strict=True)):
        chances = ((spectrum * kernel).view(float) @ _INVERSE + LEAST_CHANCE) * likelihood
        spectrum = (chances @ _FORWARD).view(complex)
        totals[step] = total = spectrum[..., 0].real
        spectra[step] = spectrum = spectrum / total[..., None]
    return spectra, totals


# At this size a matrix product is quicker than a call of the FFT.
_FORWARD = np.fft.rfft(np.eye(BINS)).view(float)
_INVERSE = np.fft.irfft(np.eye(2 * len(HARMONICS)).view(complex))
