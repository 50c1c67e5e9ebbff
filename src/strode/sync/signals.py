"""Matching two signals by their content: find one stretch, follow it through any steps, and test the whole path."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.ndimage import maximum_filter1d

from strode.data import Flags, Floats, Ints
from strode.sync.decision import MOST_SPEED_ERROR, NO_MATCH, Match, Pairs, chance_of_lead
from strode.sync.features import TINY, Features, Signal, novelty
from strode.sync.mapping import ClockMap, best_path, fit_map

FEWEST_STEPS, MOST_SEARCHED, MOST_REFINED = 400, 2**16, 2**18
"""The lengths of grids."""
PROBES, LONGEST_PROBE, FOLLOWED_PROBES = 6, 1200, 2
WINDOWS, SHORTEST_WINDOW, LONGEST_WINDOW, FINE_WINDOW = 40, 48, 384, 96
MOST_FOLLOWED = 1_000_000
"""Windows times lags."""
UNMATCHED = 0.2
"""The chance that a window shows nothing at its true lag."""
STEP_COST, MOVE_COST, STRONG = 6.0, 1.0, 3.0
"""In nats. A step also pays for its size. Evidence beyond STRONG is compressed, since all shakes look alike."""
PEAK = 6
"""Lags that are nearer than this belong to one peak."""
CERTAIN, DOUBTFUL_SEGMENT = 1e-10, 0.2
"""At the first chance, no finer grid is searched. At the second, a stretch between steps is left unmatched."""
LEAST_BIAS = 6
"""In resolutions. It gives the intervals about their stated coverage in simulations."""
CUT_MARGIN = 6.0
"""In nats, and wide, since neighbouring rows are no separate witnesses."""
FINE_REACH, FINE_PEAK, CLEAR_PEAK, LEAST_CLEAR = 32, 3, 3.0, 0.3


class Probe(NamedTuple):
    """The best line for a stretch of the other: its step `rows[i]` is the reference's step `places[i]`."""

    chance: float
    rows: Ints
    places: Floats
    alternatives: list[float]


def match_signals(reference: Signal, other: Signal, most_offset: float) -> Match:
    # Probes are best drawn from the shorter signal, where most have partners.
    if other.span > 1.5 * reference.span:
        return match_signals(other, reference, most_offset).swapped()
    finest = max(reference.step, other.step, max(reference.span, other.span) / MOST_REFINED)
    steps = finest * 2.0 ** np.arange(20)[::-1]
    steps = steps[steps * FEWEST_STEPS <= min(reference.span, other.span)]
    searched = steps[(steps * MOST_SEARCHED >= reference.span) | (steps == steps[:1])]
    best, best_step, grids = NO_MATCH, finest, {}
    for step in searched:
        grids[step] = novelty(reference.features(step)), novelty(other.features(step))
        if (match := _search(*grids[step], most_offset)).chance <= best.chance:
            best, best_step = match, step
        if best.chance < CERTAIN:
            break
    if best.pairs is None or (guide := fit_map(best.pairs)) is None:
        return best._replace(chance=1.0, pairs=None)
    # A grid of half or twice the step reads another octave, so it is a second witness.
    seconds = [_chance_on(*grids[step], guide) for step in (best_step / 2, best_step * 2) if step in grids]
    best = best._replace(chance=min(1.0, best.chance * min(seconds, default=1.0) * len(searched)))
    maps = [guide]
    for step in steps[steps <= best_step]:
        if finer := _refined(reference.features(step), other.features(step), guide):
            maps.append(finer)
            guide = min(guide, finer, key=_error)
    # Each grid sees other parts of the signals' shapes, so their disagreement measures what no window can average out.
    times = guide.pairs.other
    apart = [np.median(each.offsets(times)[0] - guide.offset) for each in maps[-3:] if each is not guide]
    bias = float(np.sqrt(np.mean(np.square(apart)))) if apart else guide.scatter
    bias = float(np.hypot(bias, LEAST_BIAS * guide.pairs.resolution))
    return best._replace(pairs=guide.pairs._replace(bias=bias, cuts=_cuts(*grids[best_step], guide)))


def shared_traces(reference: Signal, other: Signal, guide: ClockMap) -> list[tuple[Floats, Floats]]:
    """For a picture: the times and values of the mix of each one's features that is most like the other's."""
    step = max(2 * reference.step, 2 * other.step, 8 * guide.scatter, max(reference.span, other.span) / MOST_REFINED)
    step = min(step, min(reference.span, other.span) / FEWEST_STEPS)
    first, second = reference.features(step), other.features(step)
    times = [part.start + step * np.arange(part.length) for part in (first, second)]
    partners = [np.interp(times[1] + guide.offsets(times[1])[0], times[0], row, 0, 0) for row in first.values]
    left, _, right = np.linalg.svd(partners @ second.values.T)
    return [(times[0], left[:, 0] @ first.values), (times[1], right[0] @ second.values)]


def _cuts(reference: Features, other: Features, guide: ClockMap) -> tuple[tuple[float, float], ...]:
    """The span that holds each step, from how well each row on its own fits the line before and the line after."""
    times = other.start + np.arange(other.length) * other.step

    def partners(rows: Ints, segments: Ints) -> Floats:
        places = np.rint((times[rows] + guide.along(times[rows], segments)[0] - reference.start) / other.step)
        inside = (places >= 0) & (places < reference.length)
        return np.asarray(reference.values[:, places.clip(0, reference.length - 1).astype(int)] * inside)

    along = partners(np.arange(other.length), guide.segment_at(times))
    predicted = along @ other.values.T @ other.values / max(1, along.any(0).sum())
    cuts, doubt = [], np.median(np.diff(guide.pairs.other))
    for before, (start, stop) in enumerate(guide.steps):
        rows = np.flatnonzero((times > start - doubt) & (times < stop + doubt))
        early, late = (partners(rows, np.full(len(rows), side)) for side in (before, before + 1))
        fits = np.cumsum((predicted[:, rows] * (early - late)).sum(0))
        likely = times[rows[fits >= fits.max() - CUT_MARGIN]]
        cuts.append((likely[0] - PEAK * other.step, likely[-1] + PEAK * other.step))
    return tuple(cuts)


def _error(guide: ClockMap) -> float:
    return float(guide.scatter / np.sqrt(len(guide.offset)))


class _Correlator:
    """Tries stretches of the other, each laid along a path, at every lag of the reference."""

    def __init__(self, reference: Features, other: Features, longest: int) -> None:
        self.reference, self.other = reference, other
        self.size = fft.next_fast_len(reference.length + longest, real=True)
        self.spectra = fft.rfft(reference.values, self.size)
        self.energy = fft.rfft(np.square(reference.values).sum(0), self.size)

    def scores(self, rows: Ints, places: Floats) -> Floats:
        """The sum of squared cross-covariances, over the energy that overlaps, for each shift of `places`, cyclic."""
        laid = np.zeros((len(self.other.values), self.size), np.float32)
        laid[:, np.rint(places).astype(int) % self.size] = self.other.values[:, rows]
        total = np.zeros(self.size, np.float32)
        for spectrum in fft.rfft(laid).conj():
            total += np.square(fft.irfft(self.spectra * spectrum, self.size)).sum(0)
        overlap = fft.irfft(self.energy * fft.rfft(np.square(laid).sum(0)).conj(), self.size)
        return np.asarray(total / (overlap + 0.05 * overlap.max() + TINY))

    def chance(self, rows: Ints, places: Floats) -> float:
        """That the path would lead the same path at every other lag by so much."""
        scores = np.roll(self.scores(rows, places), PEAK)
        peaks = _peaks(scores)
        return chance_of_lead(scores[PEAK - 2 : PEAK + 3].max(), scores[peaks[peaks > 2 * PEAK]], TINY)


def _peaks(scores: Floats) -> Ints:
    peaks = np.flatnonzero(scores == maximum_filter1d(scores, 2 * PEAK + 1, mode="wrap"))
    return peaks[np.argsort(-scores[peaks], kind="stable")]


def _search(reference: Features, other: Features, most_offset: float) -> Match:
    best = NO_MATCH
    for probe in sorted(_probes(reference, other, most_offset), key=lambda probe: probe.chance)[:FOLLOWED_PROBES]:
        best = best._replace(alternatives=best.alternatives or probe.alternatives)
        line: Floats = np.polyval(np.polyfit(probe.rows, probe.places, 1), np.arange(other.length)).astype(float)
        rows, places = probe.rows, line
        for _ in range(2):
            if (guide := fit_map(_followed(reference, other, rows, places, line))) is None:
                break
            segments, places = _path(reference, other, guide)
            rows = np.arange(other.length)
            line = places - np.append(0, np.cumsum(np.diff(places) * np.diff(segments)))
        if guide is None:
            continue
        whole = _Correlator(reference, other, int(np.ptp(places)) + 1)
        kept = np.ones(segments[-1] + 1, bool)
        if len(kept) > 1:
            parts = (segments == segment for segment in range(len(kept)))
            kept = np.array([whole.chance(rows[part], places[part]) < DOUBTFUL_SEGMENT for part in parts])
        if kept.any() and (chance := whole.chance(rows[kept[segments]], places[kept[segments]])) < best.chance:
            best = Match(chance, guide.pairs.take(kept[guide.pairs.segment]), probe.alternatives)
    return best


def _chance_on(reference: Features, other: Features, guide: ClockMap) -> float:
    places = _path(reference, other, guide)[1]
    return _Correlator(reference, other, int(np.ptp(places)) + 1).chance(np.arange(other.length), places)


def _probes(reference: Features, other: Features, most_offset: float) -> list[Probe]:
    width = min(other.length // 3, LONGEST_PROBE)
    correlator = _Correlator(reference, other, width + PEAK + 1)
    turns = round(MOST_SPEED_ERROR * width / 3)
    speeds = 1 + MOST_SPEED_ERROR * np.arange(-turns, turns + 1) / (turns + 0.5)
    shifts = np.arange(correlator.size)
    shifts[reference.length :] -= correlator.size
    probes = []
    for start in np.linspace(0, other.length - width, PROBES).astype(int):
        rows = np.arange(start, start + width)
        by_speed = np.array([correlator.scores(rows, speed * (rows - start)) for speed in speeds])
        scores, offsets = by_speed.max(0), reference.start - other.start + (shifts - start) * other.step
        peaks = _peaks(scores)
        if len(allowed := peaks[np.abs(offsets[peaks]) <= most_offset]):
            top = allowed[0]
            chance = chance_of_lead(scores[top], scores[allowed[1:]], TINY)
            places = shifts[top] + speeds[by_speed[:, top].argmax()] * (rows - start)
            probes.append(Probe(chance, rows, places, offsets[allowed[:5]].tolist()))
    return probes


def _path(reference: Features, other: Features, guide: ClockMap) -> tuple[Ints, Floats]:
    """Each step's segment, and its place in the reference along parallel lines. A freer path would flatter itself."""
    times, pairs = other.start + np.arange(other.length) * other.step, guide.pairs
    counts = np.bincount(pairs.segment)
    middle, partner = (np.bincount(pairs.segment, side) / counts for side in (pairs.other, pairs.reference))
    along = pairs.other - middle[pairs.segment]
    speed = np.clip(along @ (pairs.reference - partner[pairs.segment]) / (along @ along), 0.99, 1.01)
    segments = guide.segment_at(times)
    return segments, (partner[segments] + speed * (times - middle[segments]) - reference.start) / other.step


def _followed(reference: Features, other: Features, rows: Ints, places: Floats, line: Floats) -> Pairs:
    """The likeliest path of lags about a `line`, if the signals are coupled as they are on `rows` at their `places`."""
    width = int(np.clip(other.length // WINDOWS, SHORTEST_WINDOW, LONGEST_WINDOW))
    count = other.length // width
    starts, reach = np.arange(count) * width, min(MOST_FOLLOWED // (2 * count), reference.length // 3)
    partners = np.zeros((len(reference.values), other.length), np.float32)
    rows = rows[(places[rows] >= 0) & (places[rows] < reference.length - 1)]
    partners[:, rows] = reference.values[:, np.rint(places[rows]).astype(int)]
    theirs, windows = (
        part[:, : count * width].reshape(len(part), count, width).transpose(1, 0, 2)
        for part in (partners, other.values)
    )
    # Each window is predicted by the coupling in all the others, or it would find the lag that it was given.
    couplings = theirs @ windows.transpose(0, 2, 1)
    predicted = (couplings.sum(0) - couplings) @ windows

    centres = np.rint(line[starts + width // 2]).astype(int) - width // 2
    size = fft.next_fast_len(width + 2 * reach, real=True)
    products = _spectra_near(reference, centres - reach, size) * fft.rfft(predicted.transpose(1, 0, 2), size).conj()
    scores = fft.irfft(products.sum(0), size)[:, : 2 * reach + 1] * _is_inside(reference, centres, width, reach)
    spread = np.sqrt(np.square(scores).sum(1) / np.count_nonzero(scores, 1).clip(min=1)) + TINY
    heights, known = scores / spread[:, None], (predicted * theirs).sum((1, 2)) / spread
    known = known[np.all(theirs.any(1), axis=1) & scores.any(1)]
    usual = np.clip(np.mean(known) if len(known) else 0, 1, 4)
    evidence = np.logaddexp(np.log(UNMATCHED), np.log(1 - UNMATCHED) + usual * (heights - usual / 2)) * (scores != 0)
    evidence = np.minimum(evidence, STRONG + np.log1p((evidence - STRONG).clip(min=0)))
    path = best_path(evidence, MOVE_COST, STEP_COST + np.log(reach))
    found = centres - reach + _summits(np.exp(heights.clip(-30, 30)), path, 1)
    return _pairs(reference, other, starts, found, width).take(
        maximum_filter1d(evidence, 3)[np.arange(count), path] > 0
    )


def _spectra_near(reference: Features, firsts: Ints, size: int) -> Floats:
    """(feature, window, frequency), with zeros beyond the reference's ends."""
    padded = np.pad(reference.values, ((0, 0), (size, size)))
    return np.asarray(
        fft.rfft(sliding_window_view(padded, size, 1)[:, (firsts + size).clip(0, reference.length + size)])
    )


def _is_inside(reference: Features, places: Ints, width: int, reach: int) -> Flags:
    lags = places[:, None] + np.arange(-reach, reach + 1)
    return (lags >= 0) & (lags <= reference.length - width)


def _scores_near(reference: Features, other: Features, starts: Ints, places: Ints) -> Floats:
    """(window, lag): the sum of squared cross-covariances, about each short window's place in the reference."""
    size, lags = FINE_WINDOW + 2 * FINE_REACH, 2 * FINE_REACH + 1
    spectra = _spectra_near(reference, places - FINE_REACH, size)
    scores = np.zeros((len(starts), lags), np.float32)
    for windows in sliding_window_view(other.values, FINE_WINDOW, 1)[:, starts]:
        scores += np.square(fft.irfft(spectra * fft.rfft(windows, size).conj(), size)[..., :lags]).sum(0)
    return np.asarray(scores * _is_inside(reference, places, FINE_WINDOW, FINE_REACH))


def _refined(reference: Features, other: Features, guide: ClockMap) -> ClockMap | None:
    """Short windows, each measured near where the guide expects it. None if too few show a clear peak there."""
    starts = np.arange(0, other.length - FINE_WINDOW + 1, FINE_WINDOW)
    times = other.start + (starts + FINE_WINDOW / 2) * other.step

    def scored(windows: Ints, segments: Ints) -> tuple[Ints, Floats]:
        shifts = (guide.along(times[windows], segments)[0] + other.start - reference.start) / other.step
        places = starts[windows] + np.rint(shifts).astype(int)
        return places, _scores_near(reference, other, starts[windows], places)

    segments = guide.segment_at(times)
    places, scores = scored(np.arange(len(starts)), segments)

    def measured(places: Ints, scores: Floats) -> tuple[Floats, Floats]:
        near = np.abs(np.arange(scores.shape[1]) - FINE_REACH) <= FINE_PEAK
        heights = (scores[:, near].max(1) - scores[:, ~near].mean(1)) / (scores[:, ~near].std(1) + TINY)
        heights[~scores.all(1)] = np.nan
        return places - FINE_REACH + _summits(scores, np.full(len(places), FINE_REACH), FINE_PEAK), heights

    doubt = 2 * np.median(np.diff(guide.pairs.other))
    for before, (start, stop) in enumerate(guide.steps):
        near = np.flatnonzero((times > start - doubt) & (times < stop + doubt))
        early, late = (measured(*scored(near, np.full(len(near), side)))[1] for side in (before, before + 1))
        gains = np.log1p(np.nan_to_num(early).clip(min=0)) - np.log1p(np.nan_to_num(late).clip(min=0))
        segments[near] = before + (np.arange(len(near)) >= np.append(0, gains.cumsum()).argmax())
        places[near], scores[near] = scored(near, segments[near])
    found, heights = measured(places, scores)
    if (clear := heights > CLEAR_PEAK).sum() < LEAST_CLEAR * np.isfinite(heights).sum():
        return None
    # Beyond the guide's own pairs, a chance peak would hide that nothing matched there.
    clear &= (times > guide.pairs.other[0] - doubt) & (times < guide.pairs.other[-1] + doubt)
    finer = fit_map(_pairs(reference, other, starts, found, FINE_WINDOW).take(clear))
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
