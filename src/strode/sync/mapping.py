"""The map from one clock to another: the clock's own smoother, with the reference's times as its stamps."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter

from strode.clock.noise import Noise
from strode.clock.smoother import Track, log_likelihood, smooth
from strode.data import Floats, Ints
from strode.sync.decision import MOST_SPEED_ERROR, Pairs

Z_90 = 1.645
MAD_TO_SD = 1.4826
OUTLIER, STEP = 4.5, 6.0
"""In standard deviations of one pair."""
NEIGHBOURS = 3
FEWEST_PAIRS = 3
CRYSTAL = 1e-4
"""The usual error of a crystal's speed. It seldom wanders by more in one recording."""
JITTERS = (0.8, 1.0, 1.4, 2.0)
"""As multiples of the scatter between neighbouring pairs."""
LEAST_SCATTER = 1e-7
"""Seconds. Exact copies would otherwise divide by zero."""
BENDS = np.append(0, np.logspace(-1, 4, 11))
"""How far wander may carry the offset from a line over the whole span, in standard deviations of one pair."""


@dataclass(frozen=True)
class ClockMap:
    """The posterior at each pair. Offsets are seconds to add to the other's clock."""

    pairs: Pairs
    offset: Floats
    offset_sd: Floats
    drift: Floats
    """The offset's slope."""
    drift_sd: float
    wander: float
    """The variance that the slope gains in a second."""
    scatter: float
    """The standard deviation of one pair, in seconds."""

    @property
    def steps(self) -> Floats:
        """(step, 2): the other's times between which each lies."""
        after = np.flatnonzero(np.diff(self.pairs.segment))
        if len(after) == len(self.pairs.cuts):
            return np.sort(np.reshape(self.pairs.cuts, (-1, 2)), axis=0)
        return np.column_stack([self.pairs.other[after], self.pairs.other[after + 1]])

    def segment_at(self, times: Floats) -> Ints:
        return np.searchsorted(self.steps.mean(1), times)

    def along(self, times: Floats, segments: Ints) -> tuple[Floats, Floats]:
        """The offset and its standard deviation at each time, if it belongs to the given segment."""
        offset, sd = np.empty((2, len(times)))
        for segment in range(self.pairs.segment[-1] + 1):
            rows, known = segments == segment, self.pairs.segment == segment
            at, knots = times[rows], self.pairs.other[known]
            beyond = at - at.clip(knots[0], knots[-1])
            offset[rows] = np.interp(at, knots, self.offset[known]) + beyond * np.interp(at, knots, self.drift[known])
            carried = np.interp(at, knots, self.offset_sd[known]) + np.abs(beyond) * self.drift_sd
            sd[rows] = np.sqrt(carried**2 + self.wander * np.abs(beyond) ** 3 / 3 + self.pairs.resolution**2)
        return offset, np.hypot(sd, self.pairs.bias)

    def offsets(self, times: Floats) -> tuple[Floats, Floats, Floats]:
        """The estimate and its 90% interval. Where a step may have come or not, the interval holds both."""
        offset, sd = self.along(times, self.segment_at(times))
        low, high = offset - Z_90 * sd, offset + Z_90 * sd
        for before, (start, stop) in enumerate(self.steps):
            rows = np.flatnonzero((times > start) & (times < stop))
            for segment in before, before + 1:
                either, sd = self.along(times[rows], np.full(len(rows), segment))
                low[rows] = np.minimum(low[rows], either - Z_90 * sd)
                high[rows] = np.maximum(high[rows], either + Z_90 * sd)
        return offset, low, high


def fit_map(pairs: Pairs) -> ClockMap | None:
    """None if too few pairs agree. Steps are added where the pairs show them, and dropped where they do not."""
    if len(pairs.other) < FEWEST_PAIRS:
        return None
    pairs, scatter = _tidied(pairs)
    if len(pairs.other) < FEWEST_PAIRS:
        return None
    # The smoother counts in ticks, and here a tick is the scatter of one pair.
    ticks = np.diff(pairs.other, prepend=pairs.other[0]) / scatter
    stamps = (pairs.reference - pairs.reference[0]) / scatter
    resets = np.diff(pairs.segment, prepend=-1) > 0

    def track(speed_error: float) -> Track:
        spread = np.append(speed_error, np.zeros(len(ticks) - 1))
        return Track(stamps, ticks, np.zeros(len(ticks)), resets, np.ones(len(ticks)), spread)

    tracks = {speed_error: track(speed_error) for speed_error in (CRYSTAL, MOST_SPEED_ERROR)}
    choices = np.array([*product(tracks, JITTERS, 3 * BENDS**2 / ticks.sum() ** 3)])
    fits = np.array([log_likelihood(tracks[error], Noise(jitter, 0, 0, wander, 0)) for error, jitter, wander in choices])
    fits -= np.sqrt(choices[:, 2] * ticks.sum()) / CRYSTAL
    # Few pairs cannot rule out a little wander, so its root is averaged, and not its most likely value taken.
    speed_error, jitter, root = np.average(choices ** [1, 1, 0.25], 0, np.exp(fits - fits.max()))
    clock = smooth(track(speed_error), Noise(jitter, 0.0, 0.0, root**4, 0.0))

    wander, sd = root**4 / scatter, jitter * scatter
    centred = pairs.other - (np.bincount(pairs.segment, pairs.other) / np.bincount(pairs.segment))[pairs.segment]
    # A line's slope, and the Kalman filter's steady state under wander.
    drift_variance = sd**2 / (centred @ centred) + 2**0.5 * wander**0.75 * (sd**2 * ticks.mean() * scatter) ** 0.25
    offset = pairs.reference[0] + clock.time * scatter - pairs.other
    return ClockMap(pairs, offset, np.sqrt(clock.variance) * scatter, clock.period - 1, drift_variance**0.5, wander, sd)


def _tidied(pairs: Pairs) -> tuple[Pairs, float]:
    """Without strays, and with a new segment wherever the offset jumps. Also gives the scatter of one pair."""
    pairs = pairs.take(np.diff(pairs.other, prepend=-np.inf) > 0)
    times, offsets = pairs.other, pairs.reference - pairs.other
    reach = max(1, min(len(times) // 8, 16))
    slopes = (offsets[reach:] - offsets[:-reach]) / (times[reach:] - times[:-reach])
    slope = np.median(slopes) if len(slopes) else 0.0
    level = offsets - slope * times
    changes = np.abs(np.diff(level))
    # The median alone is 0 where times are rounded.
    usual = changes[changes <= STEP * MAD_TO_SD * np.median(changes) + 2 * STEP * pairs.resolution]
    scatter = max(float(np.sqrt(np.sum(usual**2) / (2 * max(len(usual) - 1, 1)))), pairs.resolution, LEAST_SCATTER)

    typical = median_filter(level, 2 * NEIGHBOURS - 1, mode="mirror")
    kept = np.abs(level - typical) < OUTLIER * scatter
    times, typical = times[kept], typical[kept]
    # Across a long gap, an error in the slope is no step.
    slack = np.diff(times) * MAD_TO_SD * np.median(np.abs(slopes - slope)) if len(slopes) else 0.0
    segment = np.cumsum(np.append(False, np.abs(np.diff(typical)) > STEP * scatter + slack + pairs.least_step))[: len(times)]
    pairs = pairs.take(kept)._replace(segment=segment)
    return pairs.take(np.bincount(segment)[segment] >= FEWEST_PAIRS), scatter


def best_path(evidence: Floats, move_cost: float, jump_cost: float) -> Ints:
    """By Viterbi's algorithm on (time, lag) log-likelihoods. The path may move to the next lag, or jump to any."""
    lags = np.arange(evidence.shape[1])
    totals = np.zeros((len(evidence) + 1, len(lags)))
    for before, row, after in zip(totals, evidence, totals[1:], strict=False):
        after[:] = row + np.maximum(before, maximum_filter1d(before, 3) - move_cost).clip(min=before.max() - jump_cost)
    path = [int(totals[-1].argmax())]
    for before in totals[-2:0:-1]:
        moves = np.abs(lags - path[-1])
        path.append(int(np.argmax(before - np.where(moves > 1, jump_cost, move_cost * moves))))
    return np.array(path[::-1])
