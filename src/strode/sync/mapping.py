"""The map from one clock to another: the clock's own smoother, with the reference's times as its stamps."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter

from strode.clock.noise import Noise
from strode.clock.smoother import Track, log_likelihood
from strode.data import Floats, Ints
from strode.sync.decision import MOST_SPEED_ERROR, Pairs

Z_90 = 1.645
MAD_TO_SD = 1.4826
OUTLIER, STEP = 4.5, 6.0
"""In standard deviations of one pair."""
NEIGHBOURS = 3
FEWEST_PAIRS = 3
CRYSTAL, CRYSTAL_ODDS = 1e-4, 4
"""The usual error of a crystal's speed, which seldom wanders by more; and the odds that two clocks are so alike."""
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
    def error(self) -> float:
        """Of the mean offset, in seconds, if the pairs' errors are independent."""
        return float(self.scatter / np.sqrt(len(self.offset)))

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
    ticks = np.ptp(pairs.other) / scatter
    tracks = {speed_error: _track(pairs, scatter, speed_error) for speed_error in (CRYSTAL, MOST_SPEED_ERROR)}
    choices = np.array([*product(tracks, JITTERS, 3 * BENDS**2 / ticks**3)])
    fits = np.array(
        [log_likelihood(tracks[error], Noise(jitter, 0, 0, wander, 0)) for error, jitter, wander in choices]
    )
    fits += np.log(CRYSTAL_ODDS) * (choices[:, 0] == CRYSTAL) - np.sqrt(choices[:, 2] * ticks) / CRYSTAL
    # Few pairs cannot rule out a little wander, so its root is averaged, and not its most likely value taken.
    parts = np.c_[np.log(choices[:, :2]), choices[:, 2] ** 0.25]
    log_error, log_jitter, root = np.average(parts, 0, np.exp(fits - fits.max()))
    errors = np.full(len(pairs.other), scatter * np.exp(log_jitter))
    return _smoothed(pairs, errors, np.exp(log_error), root**4 / scatter)


def joint_map(events: ClockMap, content: ClockMap) -> ClockMap:
    """One posterior from both sets of pairs. The content's share a bias, which the events measure."""
    times, first, last = events.pairs.other, *events.pairs.other[[0, -1]]
    is_shared = (times > content.pairs.other[0]) & (times < content.pairs.other[-1])
    if is_shared.sum() < FEWEST_PAIRS:
        return min(events, content, key=lambda each: -np.ptp(each.pairs.other))
    apart = np.median((content.offsets(times)[0] - events.offset)[is_shared])
    variances = [each.error**2 + each.pairs.resolution**2 + each.pairs.bias**2 for each in (events, content)]
    share = variances[0] / sum(variances)

    # Among the events their own steps hold, and the content may place each more closely.
    steps = [step for step in content.steps if step[1] < first or step[0] > last]
    for start, stop in events.steps:
        inside = [step.clip(start, stop) for step in content.steps if step[0] < stop and step[1] > start]
        steps.append(inside[0] if len(inside) == 1 else np.array([start, stop]))
    edges = np.sort(np.ravel(steps))
    is_clear = np.searchsorted(edges, content.pairs.other) % 2 == 0
    other = np.r_[times, content.pairs.other[is_clear]]
    reference = np.r_[events.pairs.reference, content.pairs.reference[is_clear] - apart] + share * apart
    errors = np.repeat([events.scatter, content.scatter], [len(times), is_clear.sum()])
    other, order = np.unique(other, return_index=True)
    segment = np.unique(np.searchsorted(edges.reshape(-1, 2).mean(1), other), return_inverse=True)[1]
    cuts = tuple(zip(edges[::2], edges[1::2], strict=True))
    pairs = Pairs(other, reference[order], segment, events.pairs.resolution, share * content.pairs.bias, cuts=cuts)
    return _smoothed(pairs, errors[order], MOST_SPEED_ERROR, max(events.wander, content.wander))


def _track(pairs: Pairs, tick: float, speed_error: float) -> Track:
    """The smoother counts in ticks, and here one is about the error of a pair."""
    ticks, zeros = np.diff(pairs.other, prepend=pairs.other[0]) / tick, np.zeros(len(pairs.other))
    resets = np.diff(pairs.segment, prepend=-1) > 0
    stamps = (pairs.reference - pairs.reference[0]) / tick
    return Track(stamps, ticks, zeros, resets, zeros + 1, np.append(speed_error, zeros[1:]))


def _smoothed(pairs: Pairs, errors: Floats, speed_error: float, wander: float) -> ClockMap:
    """`errors` are the pairs' standard deviations, in seconds."""
    from strode.clock.sweeps import PERIOD, PERIOD_VARIANCE, TIME, TIME_VARIANCE, kalman_filter, rts_smoother

    tick = float(errors.mean())
    track, noise = _track(pairs, tick, speed_error), Noise(1.0, 0.0, 0.0, float(wander * tick), 0.0)
    states = np.zeros((2, len(errors), 5))
    states[1, :, TIME] = track.stamps
    kalman_filter(track, noise.mixture(), noise, np.stack([track.stamps, (tick / errors) ** 2]), states)
    rts_smoother(track.ticks, states)
    offset = pairs.reference[0] + states[1, :, TIME] * tick - pairs.other
    offset_sd, drift_sd = np.sqrt(states[1].T[[TIME_VARIANCE, PERIOD_VARIANCE]].clip(min=0))
    return ClockMap(pairs, offset, offset_sd * tick, states[1, :, PERIOD] - 1, drift_sd.max(), wander, tick)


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
    segment = np.cumsum(np.append(False, np.abs(np.diff(typical)) > STEP * scatter + slack + pairs.least_step))[
        : len(times)
    ]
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
