"""What two unlike sensors may have in common, on an even grid of any step. No filter here delays the signal."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.ndimage import correlate1d, gaussian_filter1d, maximum_filter1d, minimum_filter1d, uniform_filter1d

from strode.data import Flags, Floats

MOST_COMPONENTS, MOST_GROUPS, MOST_BANDS, MOST_FEATURES = 6, 3, 6, 12
LONGEST_BRIDGED = 4
"""Steps of the signal. A longer gap is masked."""
MOST_STRETCH = 8
"""Gaps may make the grid so many times longer than the rows."""
SPECTRUM, SCALE = 64, 96
"""Grid steps over which the spectrum, and the running scale, are measured."""
BINOMIAL = np.array([1, 4, 6, 4, 1]) / 16
SOUND_STEP, SPECTRUM_STEP, SOUND_WINDOW = 3e-4, 1e-3, 0.012
"""Seconds. A signal whose step is under the first is heard as sound, on grids coarser than the second."""
SOUND_BANDS, HIGHEST_HEARD = 16, 8000
TINY = 1e-20
CYCLE_WINDOW, CYCLE_REACH = 192, 1500
"""Grid steps: the length of a stretch, and how far each way others like it are sought."""
LOOKALIKES, CYCLE_FEATURES = 6, 4
"""So many of those predict it. They are found by the strongest few features, which come last."""


class Features(NamedTuple):
    values: Floats
    """(feature, time): white, uncorrelated, of steady size, and 0 in gaps."""
    start: float
    step: float

    @property
    def length(self) -> int:
        return int(self.values.shape[1])

    @property
    def times(self) -> Floats:
        return self.start + self.step * np.arange(self.length, dtype=float)


class Octave(NamedTuple):
    channels: Floats
    bands: Floats
    """(band, time): the power in each finer octave."""
    known: Flags
    step: float


class Signal:
    """Channels that were sampled together. `values` is (row, channel), and `times` rise."""

    def __init__(self, times: Floats, values: Floats, names: Sequence[str]) -> None:
        self.start, self.span = float(times[0]), float(times[-1] - times[0])
        self.step = max(float(np.median(np.diff(times))), self.span / (MOST_STRETCH * len(times)))
        grid = self.start + self.step * np.arange(round(self.span / self.step) + 1)
        channels: Any = np.zeros((len(names), len(grid)), np.float32)
        # The axes of one sensor share a scale, so that their norm does not depend on how it is mounted.
        stems = [re.sub(r"(?i)[wxyz]$|^[wxyz][_ .-]|[wxyz](?= ?[(\[])|\d+$", "", name) for name in names]
        self.groups = [np.flatnonzero(np.array(stems) == stem) for stem in dict.fromkeys(stems)]
        for group in self.groups:
            scale = np.sqrt(np.nanvar(values[:, group], 0).mean()) + TINY
            for channel in group:
                seen = np.isfinite(values[:, channel])
                channels[channel] = np.interp(grid, times[seen], values[seen, channel]) / scale
        if len(self.groups) > MOST_GROUPS:
            self.groups = [np.arange(len(names))]
        seen = times[2 * np.isfinite(values).sum(1) >= len(names)]
        gaps = np.diff(seen, prepend=-np.inf, append=np.inf)[np.searchsorted(seen, grid)]
        self._octaves = [Octave(channels, channels[:0], gaps <= LONGEST_BRIDGED * self.step, self.step)]

    def features(self, step: float) -> Features:
        channels, bands, known, fine_step = self.octave(step)
        width = 0.5 * step / fine_step
        smooth = gaussian_filter1d(channels, width, mode="nearest")
        slope = np.gradient(smooth, axis=1)
        bend = correlate1d(smooth, [1, -2, 1], mode="nearest")
        norms = [np.linalg.norm(part[group], axis=0) for part in (slope, bend) for group in self.groups]
        norms += [np.linalg.norm(smooth[group], axis=0) for group in self.groups if len(group) > 1]
        if len(smooth) > MOST_COMPONENTS:
            smooth = np.linalg.eigh(slope @ slope.T)[1][:, -MOST_COMPONENTS:].T @ smooth
        pool = np.vstack([smooth, *norms, np.sqrt(gaussian_filter1d(bands, width, mode="nearest"))])
        if self.step <= SOUND_STEP and fine_step >= SPECTRUM_STEP:
            pool = np.vstack([pool[: len(smooth)], self._spectrogram(fine_step, width)])
        places = np.arange(0, len(known) - 1, step / fine_step)
        before = places.astype(int)
        pool = pool[:, before] + np.diff(pool)[:, before] * (places - before).astype(np.float32)
        return Features(_whitened(pool, minimum_filter1d(known[before], 5)), self.start, step)

    def _spectrogram(self, step: float, width: float) -> Floats:
        """(band, time): log power, on an octave's grid. Two microphones share it where echoes spoil their waveforms."""
        finer = round(step / self.step) // self._hop
        return np.asarray(gaussian_filter1d(self._log_power, width * finer, mode="nearest")[:, ::finer])

    @property
    def _hop(self) -> int:
        return int(2 ** np.ceil(np.log2(SPECTRUM_STEP / self.step)))

    @cached_property
    def _log_power(self) -> Floats:
        size = 2 * round(SOUND_WINDOW / self.step / 2) + 1
        frames = sliding_window_view(np.pad(self._octaves[0].channels[0], size // 2), size)[:: self._hop]
        power = np.abs(fft.rfft(frames * np.hanning(size).astype(np.float32))) ** 2
        power = power[:, 1 : 1 + min(power.shape[1] - 1, int(HIGHEST_HEARD * SOUND_WINDOW))]
        bands = np.array([band.sum(1) for band in np.array_split(power, SOUND_BANDS, 1)])
        return np.asarray(np.log(bands + np.median(bands, 1, keepdims=True) + TINY))

    def activity(self, step: float) -> tuple[Floats, Floats]:
        """Times about so far apart, and how fast the channels change at each."""
        channels, bands, _, step = self.octave(step)
        power = np.square(np.gradient(channels, axis=1)).sum(0) + bands.sum(0)
        return self.start + step * np.arange(len(power)), np.sqrt(power)

    def octave(self, step: float) -> Octave:
        """The coarsest that is at least as fine as the `step`."""
        depth = max(0, int(np.log2(step / self.step) + 1e-9))
        while len(self._octaves) <= depth:
            channels, bands, known, step = self._octaves[-1]
            smooth = correlate1d(channels, BINOMIAL, mode="nearest")
            bands = np.vstack([bands, np.square(channels - smooth).sum(0)])[-MOST_BANDS:]
            bands = correlate1d(bands, BINOMIAL, mode="nearest")
            self._octaves.append(Octave(smooth[:, ::2].copy(), bands[:, ::2].copy(), known[::2], 2 * step))
        return self._octaves[depth]


def spikes(times: Floats, heights: Floats, step: float) -> Floats:
    """On a grid from the first time. Each height is shared between the two grid steps beside its time."""
    rows, shares = np.divmod((times - times[0]) / step, 1)
    return np.bincount(np.r_[rows, rows + 1].astype(int), np.r_[heights * (1 - shares), heights * shares]).astype(float)


def _whitened(pool: Floats, known: Flags) -> Floats:
    """Keep what is unpredictable: it is what tells one cycle of a gait from the next."""
    length = pool.shape[1]
    pool = _levelled((pool - uniform_filter1d(uniform_filter1d(pool, SPECTRUM // 2 + 1), SPECTRUM // 2 + 1)) * known)
    pieces = pool[:, : length - length % SPECTRUM].reshape(len(pool), -1, SPECTRUM)[:, :: 1 + length // 2**14]
    power = np.mean(np.abs(fft.rfft(pieces * np.hanning(SPECTRUM))) ** 2, 1)
    # The top of the band is tapered, so that a peak is wider than one step.
    gain = np.cos(np.linspace(0, np.pi / 2, power.shape[1])) / np.sqrt(power + 1e-4 * power.mean(1)[:, None] + TINY)
    taps = np.roll(fft.irfft(gain), SPECTRUM // 2, 1)[:, 1:] * np.hanning(SPECTRUM - 1)
    pool = _levelled(np.array([correlate1d(*both) for both in zip(pool, taps, strict=True)]) * known)
    variances, axes = np.linalg.eigh(pool @ pool.T / length)
    # A direction with little variance is mostly noise, and is not blown up.
    axes = (axes / np.sqrt(variances.clip(min=0) + 0.2))[:, -MOST_FEATURES:]
    return np.asarray(axes.T.astype(np.float32) @ pool)


def _levelled(pool: Floats) -> Floats:
    pool = pool / (np.abs(pool).max(1, keepdims=True) + TINY)
    power = uniform_filter1d(uniform_filter1d(pool**2, SCALE + 1), SCALE + 1).clip(min=0)
    return np.asarray(pool / np.sqrt(power + 1e-3 * power.mean(1, keepdims=True) + TINY))


def novelty(features: Features) -> Features:
    """What is left when each stretch is predicted from those most like it nearby.

    Of a gait or a heartbeat, that leaves how each cycle differs from the usual one, which no wrong cycle shares.
    """
    hop, reach = CYCLE_WINDOW // 2, min(CYCLE_REACH, features.length)
    size = fft.next_fast_len(CYCLE_WINDOW + 2 * reach, real=True)
    padded = np.pad(features.values, ((0, 0), (reach + hop, size)))
    starts = np.arange(0, features.length + hop, hop)
    stretches = sliding_window_view(padded, CYCLE_WINDOW, 1)
    windows = stretches[:, starts + reach]
    products: Any = 0
    for channel, window in zip(padded[-CYCLE_FEATURES:], windows[-CYCLE_FEATURES:], strict=True):
        products = products + fft.rfft(sliding_window_view(channel, size)[starts]) * fft.rfft(window, size).conj()
    likeness = fft.irfft(products, size)[:, : 2 * reach + 1]
    likeness[(likeness < maximum_filter1d(likeness, 9)) | (np.abs(np.arange(-reach, reach + 1)) < 9)] = 0
    nearest = starts[:, None] + np.argpartition(-likeness, LOOKALIKES)[:, :LOOKALIKES]
    usual = sum(stretches[:, places] for places in nearest.T)
    left = windows - usual * ((windows * usual).sum((0, 2)) / (np.square(usual).sum((0, 2)) + TINY))[:, None]
    left *= np.hanning(CYCLE_WINDOW + 1)[:-1]
    joined = (left[:, :-1, hop:] + left[:, 1:, :hop]).reshape(len(left), -1)[:, : features.length]
    return features._replace(values=_levelled(joined))
