"""A hidden Markov chain on one tone's phase, which wanders a little at every row and turns at a loss.

The phase is held on a circle of bins. A step is a circular convolution, so each step's kernel is held as its spectrum.
"""

import numpy as np

from strode.content.tones.lines import Phasors
from strode.data import Floats, Singles

BINS = 32
HARMONICS = np.arange(BINS // 2 + 1)
CIRCLE = np.exp(2j * np.pi * np.arange(BINS) / BINS)
CHUNK_STEPS, PASSES = 512, 3
"""Chunks are followed side by side, which keeps the loop short. Each pass starts them where their neighbours ended."""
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
    return np.asarray((np.log(_filter(_likelihoods(readings), kernels, ANY_TURN)[1]) + np.abs(readings)).sum(0))


def turn_spectra(readings: Phasors, kernels: Phasors) -> Phasors:
    """(step, harmonic): the likelihood of all the readings, as a function of the turn into each step.

    A reading r favours the phase a by Re(r exp(-ia)) nats. `kernels` (step, harmonic) lead into their steps.
    """
    count = len(readings)
    chunks = -(-count // CHUNK_STEPS)
    steps = np.arange(chunks * -(-count // chunks)).reshape(chunks, -1).T
    # The backward pass is a forward pass over the reversed chain.
    both = np.stack([steps, steps.size - 1 - steps], 1)
    likelihoods = _likelihoods(np.pad(readings, (0, steps.size - count))[both])
    into = kernels[(both + np.arange(2)[:, None]).clip(max=count - 1)]
    into[:, 1] = into[:, 1].conj()
    starts = np.tile(ANY_TURN, (2, chunks, 1))
    for _ in range(min(chunks, PASSES)):
        spectra = _filter(likelihoods, into, starts)[0]
        starts[:, 1:] = spectra[-1, :, :-1]
    forwards, backwards = spectra.transpose(1, 2, 0, 3).reshape(2, -1, len(HARMONICS))
    joined = np.vstack([ANY_TURN, forwards[: count - 1]]) * backwards[::-1][:count].conj()
    joined[:, 1:-1] *= 2
    return np.asarray(joined)


def likelihoods_of(spectra: Phasors, kernels: Phasors) -> Floats:
    """(step, kernel): what `turn_spectra` gave, for the turns of each of the `kernels`."""
    return np.asarray((spectra.view(float) @ kernels.conj().view(float).T).clip(min=LEAST_CHANCE))


def _likelihoods(readings: Phasors) -> Singles:
    """(..., bin), over the greatest that a phase could have."""
    parts = np.stack([readings.real, readings.imag, -np.abs(readings)], -1).astype(np.float32)
    return np.asarray(np.exp(parts @ np.array([CIRCLE.real, CIRCLE.imag, np.ones(BINS)], np.float32)))


def _filter(likelihoods: Singles, kernels: Phasors, spectrum: Phasors) -> tuple[Phasors, Floats]:
    """From the `spectrum` of the phase at the start: that after each step, and each step's likelihood."""
    totals = np.empty(likelihoods.shape[:-1])
    spectra = np.empty((*totals.shape, len(HARMONICS)), complex)
    for step, (kernel, likelihood) in enumerate(zip(kernels, likelihoods, strict=True)):
        chances = ((spectrum * kernel).view(float) @ _INVERSE + LEAST_CHANCE) * likelihood
        spectrum = (chances @ _FORWARD).view(complex)
        totals[step] = total = spectrum[..., 0].real
        spectra[step] = spectrum = spectrum / total[..., None]
    return spectra, totals


# At this size a matrix product is quicker than a call of the FFT.
_FORWARD = np.fft.rfft(np.eye(BINS)).view(float)
_INVERSE = np.fft.irfft(np.eye(2 * len(HARMONICS)).view(complex))
