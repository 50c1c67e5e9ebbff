"""Matching two rhythms, such as an ECG's and a pulse's, by the intervals between their beats."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.ndimage import correlate1d, gaussian_filter1d, maximum_filter1d
from scipy.special import softmax

from strode.data import Floats, Ints
from strode.sync.decision import NO_MATCH, Match, Pairs
from strode.sync.features import Features, Signal, spikes
from strode.sync.following import summits
from strode.sync.mapping import LEAST_SCATTER, MAD_TO_SD, ClockMap, fit_map
from strode.sync.pulses import nearest, paired
from strode.sync.signals import chance_of_path, search

SHORTEST_BEAT, LONGEST_BEAT, BEAT_STEP, BEAT_WIDTH = 0.25, 2.0, 0.008, 0.012
"""In seconds. The last two are the grid on which beats are sought, and the smoothing there."""
FEWEST_BEATS = 60
USUAL, LEAST_USUAL = 0.25, 0.7
"""In a rhythm, at least the second share of the intervals lie within the first share of their median."""
INTERVAL_ORDER, DELAY_ORDER, TREND, LEVEL = 24, 8, 40, 20
"""In beats: how many foretell an interval or a delay, and the spans over which a mean and a spread are measured."""
CLIPPED = 3.0
"""In standard deviations. A larger surprise counts as this one."""
STEPS_PER_BEAT = 4
MOST_SLIPPED, SURE_BEAT = 8, 0.999
"""A stretch's partners are sought so many beats each way, and kept if one choice has this probability."""


def beats_of(signal: Signal) -> Floats:
    """The time of each cycle's steepest change. Nothing, if the signal has no rhythm."""
    channels, _, _, step = signal.octave(BEAT_STEP)
    if step > SHORTEST_BEAT / 6 or signal.span < FEWEST_BEATS * SHORTEST_BEAT:
        return np.zeros(0)
    slopes = gaussian_filter1d(channels, max(1, BEAT_WIDTH / step), order=1, mode="nearest")
    activity = np.square(slopes).sum(0)
    spread = gaussian_filter1d(np.sqrt(activity), SHORTEST_BEAT / step / 8)
    lags = np.arange(int(SHORTEST_BEAT / step), int(LONGEST_BEAT / step))
    likeness = fft.irfft(np.abs(fft.rfft(spread - spread.mean(), fft.next_fast_len(len(spread)))) ** 2)[lags]
    # Of a period and its multiples, the shortest.
    period = int(lags[np.argmax(likeness / lags**0.25)])
    rows = _peaks(activity, period)
    # The usual beat times each one more exactly than its own steepest point does.
    usual = slopes[:, rows[:, None] + np.arange(-(period // 6), period // 6 + 1)].sum(1)
    fits = sum(correlate1d(*both) for both in zip(slopes, usual, strict=True))
    rows = _peaks(np.asarray(fits), period)
    around = np.asarray(fits)[rows[:, None] + np.arange(-2, 3)].clip(min=0)
    beats = signal.start + step * (rows - 2 + summits(around, np.full(len(rows), 2)))
    return beats if is_rhythm(beats) else np.zeros(0)


def is_rhythm(times: Floats) -> bool:
    intervals = np.diff(times)
    return len(times) >= FEWEST_BEATS and bool(
        np.mean(abs(intervals / np.median(intervals) - 1) < USUAL) >= LEAST_USUAL
    )


def match_rhythms(reference: Floats, other: Floats, most_offset: float) -> Match:
    """Both are rising times in seconds, of which `is_rhythm` holds."""
    period = float(np.median(np.diff(reference)))
    if abs(np.median(np.diff(other)) / period - 1) > USUAL:
        return NO_MATCH
    step = period / STEPS_PER_BEAT
    grid = _surprises(reference, step), _surprises(other, step)
    match = search(*grid, most_offset)
    guide = fit_map(match.pairs) if match.pairs else None
    guide = guide and _beat_for_beat(reference, other, guide)
    if guide is None or (pairs := paired(reference, other, guide, 0.0)) is None or (exact := fit_map(pairs)) is None:
        return match._replace(pairs=None)
    # Each side may mark any point of the cycle as its beat, so the interval spans a whole one.
    return Match(min(match.chance, chance_of_path(*grid, exact)), pairs._replace(bias=period / 3), match.alternatives)


def _beat_for_beat(reference: Floats, other: Floats, guide: ClockMap) -> ClockMap | None:
    """The beats' phase shows each step, but for a whole number of beats. The right one makes the delay steadiest."""
    period = np.median(np.diff(reference))
    expected = other + guide.offsets(other)[0]
    is_inside = (expected > reference[0]) & (expected < reference[-1])
    times, expected = other[is_inside], expected[is_inside]
    phase = np.angle(np.exp(2j * np.pi * (nearest(reference, expected) - expected) / period).sum()) / (2 * np.pi)
    partners = nearest(reference, expected + phase * period)
    if (phased := fit_map(Pairs(times, partners, np.zeros(len(times), int), 0.0))) is None:
        return None
    pairs = phased.pairs
    slipped = nearest(reference, pairs.reference + period * np.arange(-MOST_SLIPPED, MOST_SLIPPED + 1)[:, None])
    partners = np.full(len(pairs.other), np.nan)
    for segment in np.flatnonzero(np.bincount(pairs.segment) >= FEWEST_BEATS / 2):
        rows = pairs.segment == segment
        errors = np.array([_unforetold(delays, DELAY_ORDER) for delays in slipped[:, rows] - pairs.other[rows]])
        sizes = np.sqrt(np.square(errors).sum(1) / np.count_nonzero(errors, 1).clip(min=1))
        chances = softmax(-rows.sum() * np.log(sizes + LEAST_SCATTER))
        partners[rows] = slipped[chances.argmax(), rows] if chances.max() > SURE_BEAT else np.nan
    return fit_map(pairs._replace(reference=partners).take(np.isfinite(partners)))


def _peaks(heights: Floats, period: int) -> Ints:
    rows = np.flatnonzero(heights == maximum_filter1d(heights, int(1.2 * period)))
    return rows[(rows > period) & (rows < len(heights) - period) & (heights[rows] > 0)]


def _surprises(beats: Floats, step: float) -> Features:
    """At each beat, what its interval had that the last ones did not foretell."""
    left = _unforetold(np.diff(beats), min(INTERVAL_ORDER, len(beats) // 10))
    left = (left * _weights(left)).clip(-CLIPPED, CLIPPED)
    values = gaussian_filter1d(spikes(beats[-len(left) :], left, step), STEPS_PER_BEAT / 2)
    return Features(values[None].astype(np.float32), beats[-len(left)], step)


def _unforetold(series: Floats, order: int) -> Floats:
    """The errors of an autoregression, which takes out breathing too. A missed or stray beat gets 0."""
    rows = np.arange(len(series))

    def level(values: Floats) -> Floats:
        return np.asarray(values - np.polyval(np.polyfit(rows, values, 1), rows))

    changes = np.abs(level(series) - np.median(level(series)))
    is_usual = changes <= 2 * CLIPPED * MAD_TO_SD * np.median(changes)
    series = level(np.interp(rows, rows[is_usual], series[is_usual]))
    runs = sliding_window_view(series - gaussian_filter1d(series, TREND), order + 1)
    weighted = runs
    for _ in range(2):
        left = (runs[:, -1] - runs[:, :-1] @ np.linalg.lstsq(weighted[:, :-1], weighted[:, -1])[0]) * is_usual[order:]
        weighted = runs * _weights(left)[:, None]
    return np.asarray(left)


def _weights(errors: Floats) -> Floats:
    return np.asarray(1 / np.sqrt(gaussian_filter1d(errors**2, LEVEL) + LEAST_SCATTER**2))
