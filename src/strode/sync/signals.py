"""Matching two signals by their content: search for a line, follow it through its steps, and then refine it."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from strode.data import Floats, Ints
from strode.sync.decision import MOST_SPEED_ERROR, NO_MATCH, RIVALS, Match, Pairs, chance_of_lead
from strode.sync.features import TINY, Features, Signal
from strode.sync.mapping import ClockMap, fit_map

FEWEST_STEPS, MOST_SEARCHED, MOST_REFINED = 400, 2**16, 2**18
"""The lengths of grids."""
PROBES, SHORTEST_WINDOW, LONGEST_WINDOW, FINE_WINDOW = 40, 48, 512, 96
MOST_FOLLOWED = 600_000
"""Windows times lags."""
UNMATCHED, SHARPNESS = 0.4, 0.25
"""A window at its true lag shows nothing with the first chance. Otherwise its p-value is Beta(SHARPNESS, 1)."""
STEP_COST, MOVE_COST = 9.0, 1.5
"""In nats. A step also pays for its size."""
PEAK = 6
"""Lags that are nearer than this belong to one peak."""
CERTAIN = 1e-7
"""At this chance, no further grid is searched."""
FINE_REACH, FINE_PEAK, CLEAR_PEAK, LEAST_CLEAR = 32, 3, 3.0, 0.3


def match_signals(reference: Signal, other: Signal, most_offset: float) -> Match:
    # Windows are best drawn from the shorter signal, where most have partners.
    if other.span > 1.5 * reference.span:
        return match_signals(other, reference, most_offset).swapped()
    finest = max(reference.step, other.step, max(reference.span, other.span) / MOST_REFINED)
    steps = finest * 2.0 ** np.arange(20)[::-1]
    steps = steps[steps * FEWEST_STEPS <= min(reference.span, other.span)]
    searched = steps[steps * MOST_SEARCHED >= reference.span]
    searched = searched if len(searched) else steps[:1]
    best, best_step = NO_MATCH, finest
    for step in searched:
        match = _search(reference.features(step), other.features(step), most_offset)
        if match.chance <= best.chance:
            best, best_step = match, step
        if best.chance < CERTAIN:
            break
    best = best._replace(chance=min(1.0, best.chance * max(1, len(searched))))
    if best.pairs is None or (guide := fit_map(best.pairs)) is None:
        return best._replace(pairs=None)
    for step in steps[steps <= best_step]:
        finer = _refined(reference.features(step), other.features(step), guide)
        if finer and _error(finer) < _error(guide):
            guide = finer
    return best._replace(pairs=guide.pairs)


def _error(guide: ClockMap) -> float:
    return float(guide.scatter / np.sqrt(len(guide.offset)))


def _search(reference: Features, other: Features, most_offset: float) -> Match:
    """Try windows of the other at every lag, and add up their evidence along every line."""
    width = int(np.clip(other.length // PROBES, SHORTEST_WINDOW, LONGEST_WINDOW))
    starts = np.linspace(0, other.length - width, min(PROBES, other.length // width)).astype(int)
    places = reference.length - width + 1
    size = fft.next_fast_len(reference.length, real=True)
    spectra = fft.rfft(reference.values, size)
    evidence = np.zeros((len(starts), places), np.float32)
    for row, start in zip(evidence, starts, strict=True):
        for window in fft.rfft(other.values[:, start : start + width], size).conj():
            row += np.square(fft.irfft(spectra * window, size)[:, :places]).sum(0)
    evidence = maximum_filter1d(_log_ratios(evidence, width), 2)

    # A line is a slope, and the place in the reference of the other's middle.
    middle, margin = starts[-1] / 2, int(starts[-1] * (1 + MOST_SPEED_ERROR) / 2) + 2
    totals, slopes = np.full(places + 2 * margin, -np.inf, np.float32), np.zeros(places + 2 * margin)
    turns = int(MOST_SPEED_ERROR * other.length / 3) + 1
    for slope in sorted(np.linspace(-MOST_SPEED_ERROR, MOST_SPEED_ERROR, 2 * turns + 1), key=abs):
        total = np.zeros_like(totals)
        for row, first in zip(evidence, margin - np.rint((starts - middle) * (1 + slope)).astype(int), strict=True):
            total[first : first + places] += row
        slopes[total > totals] = slope
        np.maximum(totals, total, out=totals)
    lags = np.arange(len(totals)) - margin - middle
    offsets = reference.start - other.start + lags * other.step
    peaks = np.flatnonzero((totals == maximum_filter1d(totals, 2 * PEAK + 1)) & (totals > 0))
    peaks = peaks[np.argsort(-totals[peaks], kind="stable")]
    allowed = peaks[np.abs(offsets[peaks]) <= most_offset]
    if not len(allowed):
        return NO_MATCH

    best = allowed[0]
    starts_followed = np.arange(0, other.length - width + 1, width)
    expected = starts_followed + lags[best] + slopes[best] * (starts_followed - middle)
    pairs = _followed(reference, other, starts_followed, np.rint(expected).astype(int), width)
    # A line that runs along a part of the path is the same alignment, before or after a step.
    along = (pairs.other - other.start) / other.step - width / 2 - middle
    path = (pairs.reference - pairs.other - reference.start + other.start) / other.step
    rivals = [
        peak
        for peak in peaks[: 20 * RIVALS]
        if peak != best and not (np.abs(lags[peak] + slopes[peak] * along - path) < PEAK).any()
    ]
    chance = chance_of_lead(totals[best], totals[rivals], 1.0)
    # One shake is much like another, so the lead must not rest on a single window.
    at = np.rint(starts + lags[best] + slopes[best] * (starts - middle)).astype(int)
    inside = (at >= 0) & (at < places)
    strongest = evidence[inside, at[inside]].max(initial=0)
    chance = max(chance, chance_of_lead(totals[best] - strongest / 2, totals[rivals], 1.0))
    return Match(chance, pairs, offsets[[best, *[peak for peak in rivals if peak in allowed][:4]]].tolist())


def _log_ratios(scores: Floats, width: int) -> Floats:
    """(window, lag): the evidence for each lag, from the rank of its score among the window's others."""
    scores = scores / (uniform_filter1d(scores, 4 * width + 1) + 0.1 * scores.mean(1, keepdims=True) + TINY)
    chances = (np.arange(scores.shape[1]) + 1.0) / scores.shape[1]
    by_rank = np.log(UNMATCHED + (1 - UNMATCHED) * SHARPNESS * chances ** (SHARPNESS - 1))
    ratios = np.empty_like(scores)
    np.put_along_axis(ratios, np.argsort(-scores), by_rank[None], 1)
    return np.asarray(ratios * (scores > 0))


def _scores_near(reference: Features, other: Features, starts: Ints, places: Ints, width: int, reach: int) -> Floats:
    """(window, lag): the sum of squared cross-covariances, within `reach` of each window's place in the reference."""
    size = fft.next_fast_len(width + 2 * reach, real=True)
    padded = np.pad(reference.values, ((0, 0), (size, size)))
    firsts = (places - reach + size).clip(0, padded.shape[1] - size)
    spectra = fft.rfft(sliding_window_view(padded, size, 1)[:, firsts])
    scores = np.zeros((len(starts), 2 * reach + 1), np.float32)
    for windows in sliding_window_view(other.values, width, 1)[:, starts]:
        scores += np.square(fft.irfft(spectra * fft.rfft(windows, size).conj(), size)[..., : 2 * reach + 1]).sum(0)
    lags = places[:, None] + np.arange(-reach, reach + 1)
    return np.asarray(scores * ((lags >= 0) & (lags <= reference.length - width)))


def _followed(reference: Features, other: Features, starts: Ints, places: Ints, width: int) -> Pairs:
    """The likeliest path of lags about a line, by Viterbi's algorithm. It may creep, and at a price may jump."""
    reach = min(MOST_FOLLOWED // (2 * len(starts)), max(reference.length // 4, 2 * width))
    scores = _scores_near(reference, other, starts, places, width, reach)
    evidence = _log_ratios(scores, width)
    lags, jump = np.arange(2 * reach + 1), STEP_COST + np.log(reach)
    totals = np.zeros((len(starts) + 1, len(lags)))
    for index, row in enumerate(evidence):
        before = totals[index]
        totals[index + 1] = row + np.maximum(np.maximum(before, maximum_filter1d(before, 3) - MOVE_COST), before.max() - jump)
    path = [int(totals[-1].argmax())]
    for before in totals[-2:0:-1]:
        moves = np.abs(lags - path[-1])
        path.append(int(np.argmax(before - np.where(moves > 1, jump, MOVE_COST * moves))))
    lag = np.array(path[::-1])
    clear = maximum_filter1d(evidence, 3)[np.arange(len(lag)), lag] > 0
    return _pairs(reference, other, starts, places - reach + _summits(scores, lag, 2), width).take(clear)


def _refined(reference: Features, other: Features, guide: ClockMap) -> ClockMap | None:
    """Short windows, each measured near where the guide expects it. None if too few show a clear peak there."""
    starts = np.arange(0, other.length - FINE_WINDOW + 1, FINE_WINDOW)
    times = other.start + (starts + FINE_WINDOW / 2) * other.step

    def measured(windows: Ints, segments: Ints) -> tuple[Floats, Floats]:
        shifts = (guide.along(times[windows], segments)[0] + other.start - reference.start) / other.step
        places = starts[windows] + np.rint(shifts).astype(int)
        scores = _scores_near(reference, other, starts[windows], places, FINE_WINDOW, FINE_REACH)
        near = np.abs(np.arange(-FINE_REACH, FINE_REACH + 1)) <= FINE_PEAK
        heights = (scores[:, near].max(1) - scores[:, ~near].mean(1)) / (scores[:, ~near].std(1) + TINY)
        heights[~scores.all(1)] = np.nan
        return places - FINE_REACH + _summits(scores, np.full(len(places), FINE_REACH), FINE_PEAK), heights

    segments = guide.segment_at(times)
    doubt = 2 * np.median(np.diff(guide.pairs.other))
    for before, (start, stop) in enumerate(guide.steps):
        near = np.flatnonzero((times > start - doubt) & (times < stop + doubt))
        early, late = (measured(near, np.full(len(near), side))[1] for side in (before, before + 1))
        gains = np.log1p(np.nan_to_num(early).clip(min=0)) - np.log1p(np.nan_to_num(late).clip(min=0))
        segments[near] = before + (np.arange(len(near)) >= np.append(0, gains.cumsum()).argmax())
    places, heights = measured(np.arange(len(starts)), segments)
    if (clear := heights > CLEAR_PEAK).sum() < LEAST_CLEAR * np.isfinite(heights).sum():
        return None
    # Beyond the guide's own pairs, a chance peak would hide that nothing matched there.
    clear &= (times > guide.pairs.other[0] - doubt) & (times < guide.pairs.other[-1] + doubt)
    finer = fit_map(_pairs(reference, other, starts, places, FINE_WINDOW).take(clear))
    return finer if finer and len(finer.steps) >= len(guide.steps) else None


def _summits(scores: Floats, lags: Ints, reach: int) -> Floats:
    """For each window, the top of the parabola through its best score within `reach` of its lag."""
    rows = np.arange(len(scores))[:, None]
    near = (lags[:, None] + np.arange(-reach, reach + 1)).clip(1, scores.shape[1] - 2)
    top = near[rows[:, 0], scores[rows, near].argmax(1)]
    left, middle, right = np.log(scores[rows, top[:, None] + [-1, 0, 1]] + TINY).T
    return np.asarray(top + ((right - left) / np.maximum(2 * (2 * middle - left - right), 1e-6)).clip(-1, 1))


def _pairs(reference: Features, other: Features, starts: Ints, places: Floats, width: int) -> Pairs:
    times = other.start + (starts + width / 2) * other.step
    partners = reference.start + (places + width / 2) * other.step
    # Interpolation errs by about this share of a step, and alike in every window.
    return Pairs(times, partners, np.zeros(len(times), int), 0.01 * other.step)
