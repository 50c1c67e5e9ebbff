"""Finding a recording's spectral lines, and reading each as one complex number a row."""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from strode.data import Floats, Ints
from strode.support.numerics import moving_mean

Phasors = NDArray[np.complex128]

ORDER = 12
"""Of the whitening filter. A longer one would smear a loss over more rows."""
SHORT_SEGMENT, LONG_SEGMENT = 256, 1024
"""In rows. Frequent losses broaden a line, so that only short segments show it. A faint one needs long ones."""
LINE_BINS = 2 * LONG_SEGMENT // SHORT_SEGMENT
"""How far a line reaches to each side in the spectrum."""
LEAST_HEIGHT = 4.5
"""Standard errors by which a line must stand above the floor to be tried."""
MOST_LINES = 8
MOST_CHANNELS = 16
POWER_REACH = 16
BLOCK_ROWS = 16


class Line(NamedTuple):
    frequency: float
    """In radians a row."""
    channels: Ints
    taps: Phasors
    """(lag, channel), newest first: they whiten the steps between rows, and mix the channels to bring the line out."""

    def read(self, steps: Floats) -> tuple[Phasors, Floats]:
        """From the `steps` (row, channel) of its channels: their mix times its precision, and that precision."""
        by_lag = self.taps.real @ steps.T + 1j * (self.taps.imag @ steps.T)
        mixed = by_lag[0]
        for lag in range(1, len(by_lag)):
            mixed[lag:] += by_lag[lag, :-lag]
        power = moving_mean(mixed.real**2 + mixed.imag**2, POWER_REACH)
        precision = 1 / (power + 0.1 * np.median(power[::POWER_REACH]) + 1e-12)
        return mixed * precision, precision


def find_lines(steps: Floats) -> list[Line]:
    """The highest peaks in the spectrum of `steps` (row, channel). Few of them need be steady."""
    power = _spectrum(_levelled(steps), SHORT_SEGMENT)[0]
    floor = _floor(power)
    white = _levelled(_each_filtered(steps, _whitening(floor)))
    spectra = [_spectrum(white, rows) for rows in (SHORT_SEGMENT, LONG_SEGMENT) if 2 * rows <= len(steps)]
    heights = np.max([np.log(part / _floor(part)) * np.sqrt(segments) for part, segments in spectra], 0)
    height = heights.max(1)
    around = sliding_window_view(np.pad(height, LINE_BINS), 2 * LINE_BINS + 1).max(1)
    peaks = np.flatnonzero((height >= around) & (height > LEAST_HEIGHT))
    peaks = peaks[peaks >= LINE_BINS]
    lines = []
    for peak in peaks[np.argsort(-height[peaks])][:MOST_LINES].tolist():
        frequency = 2 * np.pi * peak / LONG_SEGMENT
        channels = np.argsort(-heights[peak])[:MOST_CHANNELS]
        # The filter takes out the other lines, and leaves this one standing.
        taps = _whitening(np.where(np.abs(np.arange(len(power)) - peak)[:, None] <= 2 * LINE_BINS, floor, power))
        taps = taps[:, channels]
        lines.append(Line(frequency, channels, taps * _mix(_each_filtered(steps[:, channels], taps), frequency)))
    return lines


def block_sums(values: NDArray[Any], rows: int) -> NDArray[Any]:
    return np.asarray(np.add.reduceat(values, np.arange(0, len(values), rows)))


def _each_filtered(steps: Floats, taps: Floats) -> Floats:
    return np.stack([np.convolve(*pair)[: len(steps)] for pair in zip(steps.T, taps.T, strict=True)], 1)


def _whitening(power: Floats) -> Floats:
    """(lag, channel): the filters that flatten the spectra `power` (bin, channel)."""
    correlations = np.fft.irfft(power, axis=0)[: ORDER + 1].T
    lags = np.arange(ORDER)
    toeplitz = correlations[:, np.abs(lags - lags[:, None])] + 1e-9 * np.eye(ORDER)
    return np.insert(-np.linalg.solve(toeplitz, correlations[:, 1:, None])[..., 0].T, 0, 1, axis=0)


def _levelled(values: Floats) -> Floats:
    """Each channel over its running size, so that a few violent rows do not make the spectrum."""
    power = np.stack([moving_mean(channel**2, POWER_REACH) for channel in values.T], 1)
    return np.asarray(values / np.sqrt(power + 1e-4 * power.mean(0) + 1e-300))


def _spectrum(values: Floats, rows: int) -> tuple[Floats, int]:
    """Welch's estimate (bin, channel) from segments of so many `rows`, and how many there were."""
    segments = sliding_window_view(values, rows, axis=0)[:: rows // 2]
    power = np.abs(np.fft.rfft(segments * np.hanning(rows), LONG_SEGMENT)) ** 2
    return power.mean(0).T / rows + 1e-12, len(segments)


def _floor(power: Floats) -> Floats:
    """The spectrum without its lines."""
    mirrored = np.pad(power, ((4 * LINE_BINS,) * 2, (0, 0)), "reflect")
    return np.asarray(np.median(sliding_window_view(mirrored, 8 * LINE_BINS + 1, axis=0)[..., ::4], -1))


def _mix(white: Floats, frequency: float) -> Phasors:
    """The weights on the channels whose phasor persists best from one block to the next."""
    scale = np.median(np.abs(white), 0) + 0.01 * np.abs(white).mean(0) + 1e-300
    scaled = white / scale
    scaled /= np.sqrt(moving_mean((scaled**2).mean(1), POWER_REACH) + 0.1)[:, None]
    blocks = block_sums(scaled * np.exp(-1j * frequency * np.arange(len(white)))[:, None], BLOCK_ROWS)
    lagged = blocks[1:].T @ blocks[:-1].conj()
    # The rows' own covariance keeps the mix from cancelling the line's band at the cost of noise in every other.
    variances, directions = np.linalg.eigh(blocks.T @ blocks.conj() + scaled.T @ scaled)
    whitening = directions / np.sqrt(variances.clip(min=0) + 1e-6 * variances[-1] + 1e-300)
    best = np.linalg.eigh(whitening.conj().T @ (lagged + lagged.conj().T) @ whitening)[1][:, -1]
    weights = (whitening @ best).conj()
    return np.asarray(weights / scale / (np.abs(scaled @ weights).mean() + 1e-300))
