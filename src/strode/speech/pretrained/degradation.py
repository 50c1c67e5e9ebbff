"""Making clean speech harder, since a recogniser needs its future most where it is least sure."""

import numpy as np
import soxr
from scipy.signal import fftconvolve

from strode.speech.audio import Samples

TEMPO = (0.85, 1.22)
REVERBERATION_SECONDS = (0.1, 0.6)
DIRECT_TO_REVERBERANT_DB = (-1, 14)
SIGNAL_TO_NOISE_DB = (8, 28)
NOISE_SLOPE = (0, 1)
"""Of amplitude against frequency: white to brown."""
NOISE_CORNER_HZ = 100


def degraded(samples: Samples, rate: int, rng: np.random.Generator) -> Samples:
    """The samples (time,) at another tempo and pitch, in a simulated room, with coloured noise."""
    speech = soxr.resample(samples, rate * rng.uniform(*TEMPO), rate)
    length = round(rng.uniform(*REVERBERATION_SECONDS) * rate)
    response = rng.standard_normal(length) * np.logspace(0, -3, length)
    response *= _gain(rng.uniform(*DIRECT_TO_REVERBERANT_DB)) / np.linalg.norm(response)
    response[0] = 1
    speech = fftconvolve(speech, response)[: len(speech)]
    colour = (NOISE_CORNER_HZ + np.fft.rfftfreq(len(speech), 1 / rate)) ** -rng.uniform(*NOISE_SLOPE)
    noise = np.fft.irfft(np.fft.rfft(rng.standard_normal(len(speech))) * colour, len(speech))
    noise *= _gain(rng.uniform(*SIGNAL_TO_NOISE_DB)) * speech.std() / noise.std()
    return np.asarray(speech + noise, np.float32)


def _gain(decibels_down: float) -> float:
    return float(10 ** (-decibels_down / 20))
