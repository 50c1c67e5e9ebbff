"""Matching two signals by their content: find one stretch, follow it through any steps, and test the whole path."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.ndimage import maximum_filter1d

from strode.data import Floats, Ints
from strode.sync.decision import MOST_SPEED_ERROR, NO_MATCH, RIVALS, SURE, Match, chance_of_lead, probability_of
from strode.sync.features import TINY, Features, Signal, novelty
from strode.sync.following import PEAK, Path, centred, cuts, followed, path_of
from strode.sync.mapping import ClockMap, fit_map

FEWEST_ROWS, FEWEST_STEPS = 200, 400
"""The shortest grids. Only the finest may be as short as the first."""
MOST_SEARCHED, MOST_REFINED, MOST_STEPS = 2**16, 2**17, 2**19
"""The longest grids. Only the coarsest, for a short signal within a long one, may be as long as the last."""
PROBES, LONGEST_PROBE, FOLLOWED_PROBES = 6, 1200, 2
NEAR_HALVES = 0.1
"""As a share of the length."""
OWN, SHOULDER, LOW_SHOULDER = 2, 4 * PEAK, 0.6
"""The lags that a sharp peak spans each way, and a broad one; and a share of its height."""
STEP_FREEDOM = 20
"""Each step lets a path fit unrelated signals so many times as often."""
DOUBTFUL_SEGMENT, LONG_STEP = 0.5, 0.05
"""At this chance a stretch between steps is left unmatched; and the share of the length past which a step is long."""
CERTAIN = 1e-8
"""At this chance, no finer grid is searched."""
LEAST_BIAS = 0.02
"""In grid steps. With it, the intervals of simulated free motion have about their stated coverage."""
LEAST_KEPT = 0.85
"""A finer grid takes over only if it agrees with this share of the coarser one's pairs, and spans as much."""
Grid = tuple[Features, Features]
"""The reference's features and the other's, at one step."""


class Probe(NamedTuple):
    """The best line for a stretch of the other."""

    chance: float
    path: Path
    alternatives: list[float]


def match_signals(reference: Signal, other: Signal, most_offset: float) -> Match:
    # Probes are best drawn from the shorter signal, where most have partners.
    if other.span > 1.5 * reference.span:
        return match_signals(other, reference, most_offset).swapped()
    steps = _steps(reference, other)
    searched = steps[(steps * MOST_SEARCHED >= reference.span) | (steps == steps[:1])]
    best, best_step, grids = NO_MATCH, 0.0, {}
    for step in searched:
        grids[step] = _grid(reference, other, step)
        if (match := search(*grids[step], most_offset)).chance <= best.chance:
            best, best_step = match, step
        if best.chance < CERTAIN:
            break
    if best.pairs is None or (guide := fit_map(best.pairs)) is None:
        return best._replace(chance=1.0, pairs=None)
    # A grid of half or twice the step is a second witness. It counts for half, since it reads much the same.
    seconds = [_chance_of(*grids[step], guide) for step in (best_step / 2, best_step * 2) if step in grids]
    chance = min(1.0, best.chance * min(seconds, default=1.0) ** 0.5 * len(searched))
    if probability_of(chance) < SURE:
        return best._replace(chance=chance)
    pairs = (refined(reference, other, guide, grids, best_step) or guide).pairs
    bias = float(np.hypot(pairs.bias or best_step, _breadth(*grids[best_step], guide)))
    return best._replace(chance=chance, pairs=pairs._replace(bias=bias))


def refined(
    reference: Signal, other: Signal, guide: ClockMap, grids: dict[float, Grid], coarsest: float
) -> ClockMap | None:
    """The most exact map that any grid gives about the guide's. `grids` has those that are already made."""
    maps: dict[float, ClockMap] = {}
    best_step, best_grid = 0.0, None
    for step in _steps(reference, other):
        if step > 2 * coarsest:
            continue
        grid = grids.get(step) or _grid(reference, other, step)
        finer = fit_map(followed(*grid, path_of(*grid, guide)))
        if finer and len(finer.steps) > len(guide.steps):
            finer = _without_doubtful_steps(*grid, finer)
        if finer and _agrees(finer, guide):
            maps[step] = finer = centred(*grid, finer)
            if step <= coarsest and (best_grid is None or finer.error < guide.error):
                guide, best_step, best_grid = finer, step, grid
    if best_grid is None:
        return None
    # Each grid sees other parts of the signals' shapes, so their disagreement measures what no window can average out.
    distances = {step: round(abs(np.log2(step / best_step))) for step in maps if step != best_step}
    beside = [maps[step] for step, distance in distances.items() if distance == min(distances.values())]
    apart = [float(np.median(each.offsets(guide.pairs.other)[0] - guide.offset)) for each in beside] or [best_step]
    bias = float(np.sqrt(np.mean(np.square(apart)) + (LEAST_BIAS * best_step) ** 2))
    return replace(guide, pairs=guide.pairs._replace(bias=bias, cuts=cuts(*best_grid, guide)))


def _steps(reference: Signal, other: Signal) -> Floats:
    """Of the grids, from the coarsest."""
    finest = max(reference.step, other.step)
    steps = finest * 2.0 ** np.arange(20)[::-1]
    fewest = np.where(steps == finest, FEWEST_ROWS - 2, FEWEST_STEPS)
    shorter, longer = sorted([reference.span, other.span])
    steps = steps[(steps * fewest <= shorter) & (steps * MOST_STEPS >= longer)]
    return np.asarray(steps[(steps * MOST_REFINED >= longer) | (steps == steps[:1])])


def _grid(reference: Signal, other: Signal, step: float) -> Grid:
    return novelty(reference.features(step)), novelty(other.features(step))


def shared_traces(reference: Signal, other: Signal, guide: ClockMap) -> list[tuple[Floats, Floats]]:
    """For a picture: the times and values of the mix of each one's features that is most like the other's."""
    step = max(2 * reference.step, 2 * other.step, 8 * guide.scatter, max(reference.span, other.span) / MOST_REFINED)
    step = min(step, min(reference.span, other.span) / FEWEST_ROWS)
    first, second = reference.features(step), other.features(step)
    times = first.times, second.times
    partners = [np.interp(times[1] + guide.offsets(times[1])[0], times[0], row, 0, 0) for row in first.values]
    left, _, right = np.linalg.svd(partners @ second.values.T)
    return [(times[0], left[:, 0] @ first.values), (times[1], right[0] @ second.values)]


def _agrees(finer: ClockMap, guide: ClockMap) -> bool:
    times, near = guide.pairs.other, PEAK * max(finer.pairs.least_step, guide.pairs.least_step, guide.scatter)
    is_near = np.abs(finer.offsets(times)[0] - guide.offset) < near
    return bool(min(is_near.mean(), np.ptp(finer.pairs.other) / np.ptp(times)) > LEAST_KEPT)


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


def _lead(scores: Floats, top: int, peaks: Ints) -> float:
    """The chance of the lead at `top`. The low peaks on its own shoulders are no rivals."""
    apart = np.abs(peaks - top)
    is_own = (apart <= PEAK) | ((apart <= SHOULDER) & (scores[peaks] < LOW_SHOULDER * scores[top]))
    return chance_of_lead(scores[top], scores[peaks[~is_own]], TINY)


def _peaks(scores: Floats) -> Ints:
    peaks = np.flatnonzero(scores == maximum_filter1d(scores, 2 * PEAK + 1, mode="wrap"))
    return peaks[np.argsort(-scores[peaks], kind="stable")]


def search(reference: Features, other: Features, most_offset: float) -> Match:
    """On one grid."""
    probes = sorted(_probes(reference, other, most_offset), key=lambda probe: probe.chance)
    best = NO_MATCH._replace(alternatives=probes[0].alternatives if probes else [])
    for probe in probes[:FOLLOWED_PROBES]:
        guide = fit_map(followed(reference, other, probe.path))
        guide = guide and fit_map(followed(reference, other, path_of(reference, other, guide)))
        guide = guide and _without_doubtful_steps(reference, other, guide)
        if guide is None:
            continue
        chance = chance_of_path(reference, other, guide)
        if chance < best.chance:
            best = Match(chance, guide.pairs, probe.alternatives)
        if best.chance < CERTAIN:
            break
    return best


def _without_doubtful_steps(reference: Features, other: Features, guide: ClockMap) -> ClockMap | None:
    """Each segment but the longest must lead the lags about it. The larger its step, the more lags, and by more."""
    if not len(guide.steps):
        return guide
    pairs, half = guide.pairs, np.median(np.diff(guide.pairs.other))
    counts = np.bincount(pairs.segment)
    is_kept = np.arange(len(counts)) == counts.argmax()
    for segment in np.flatnonzero(~is_kept):
        start, stop = pairs.other[pairs.segment == segment][[0, -1]]
        own, longest = guide.along(np.full(2, start), np.array([segment, counts.argmax()]))[0]
        size = abs(own - longest) / other.step
        scores = _path_scores(reference, other, guide, (start - half, stop + half))
        peaks = _peaks(scores)
        apart = np.abs((peaks - SHOULDER + len(scores) // 2) % len(scores) - len(scores) // 2)
        chance = _lead(scores, _top(scores), peaks[apart < max(2 * size, RIVALS * SHOULDER)])
        is_kept[segment] = chance * max(1, size / (LONG_STEP * other.length)) ** 2 < DOUBTFUL_SEGMENT
    return guide if is_kept.all() else fit_map(pairs.take(is_kept[pairs.segment]))


def _top(scores: Floats) -> int:
    return SHOULDER - OWN + int(scores[SHOULDER - OWN : SHOULDER + OWN + 1].argmax())


def chance_of_path(reference: Features, other: Features, guide: ClockMap) -> float:
    """Of a path that was found on this grid."""
    return _chance_of(reference, other, guide) * float(STEP_FREEDOM ** len(guide.steps))


def _chance_of(reference: Features, other: Features, guide: ClockMap) -> float:
    """That the path would lead the same path at every other lag by so much."""
    scores = _path_scores(reference, other, guide)
    return _lead(scores, _top(scores), _peaks(scores))


def _breadth(reference: Features, other: Features, guide: ClockMap) -> float:
    """In seconds. Where one foot lands as the other lifts, say, the signals are alike over many lags."""
    scores, lags = _path_scores(reference, other, guide), np.arange(-SHOULDER, SHOULDER + 1)
    near, far = np.split(scores, [len(lags)])
    usual = np.median(far[far > far.mean() / 2])
    weights = (near - max(far.max(), usual + (near.max() - usual) / 3)).clip(min=0)
    return float(other.step * np.sqrt(weights @ (lags * (abs(lags) > OWN)) ** 2 / (weights.sum() + TINY)))


def _path_scores(
    reference: Features, other: Features, guide: ClockMap, span: tuple[float, float] = (-np.inf, np.inf)
) -> Floats:
    """At each lag from -SHOULDER on, along a parallel line for each segment. A freer path would flatter itself."""
    rows = np.flatnonzero((other.times > span[0]) & (other.times < span[1]))
    times, pairs = other.times[rows], guide.pairs
    counts = np.bincount(pairs.segment)
    middle, partner = (np.bincount(pairs.segment, side) / counts for side in (pairs.other, pairs.reference))
    segments = guide.segment_at(times)
    lines = partner[segments] + (1 + guide.drift.mean()) * (times - middle[segments])
    places = (lines - reference.start) / other.step
    correlator = _Correlator(reference, other, int(np.ptp(places)) + 1)
    return np.roll(correlator.scores(rows, places), SHOULDER)


def _probes(reference: Features, other: Features, most_offset: float) -> list[Probe]:
    """Short ones at every speed, and long ones, which show a fainter likeness, at the usual speed."""
    width, half = min(other.length // 3, LONGEST_PROBE), other.length // 2
    turns = round(MOST_SPEED_ERROR * width / 3)
    speeds = 1 + MOST_SPEED_ERROR * np.arange(-turns, turns + 1) / (turns + 0.5)
    short, long = (_Correlator(reference, other, longest + PEAK + 1) for longest in (width, other.length))
    starts = np.linspace(0, other.length - width, PROBES).astype(int)
    probes = [_probe(short, np.arange(start, start + width), speeds, most_offset) for start in starts]
    for span in (0, other.length), (0, half), (half, other.length):
        probes.append(_probe(long, np.arange(*span), np.ones(1), most_offset))
    # Two faint halves that lie near each other may have a step between them.
    first, second = probes[-2:]
    if first and second and PEAK < abs(first.path.places[0] - second.path.places[0]) < NEAR_HALVES * other.length:
        path = Path(np.where(first.path.known, first.path.places, second.path.places), np.ones(other.length, bool))
        probes.append(Probe(first.chance * second.chance * NEAR_HALVES, path, first.alternatives))
    return [*filter(None, probes)]


def _probe(correlator: _Correlator, rows: Ints, speeds: Floats, most_offset: float) -> Probe | None:
    reference, other = correlator.reference, correlator.other
    shifts = np.arange(correlator.size)
    shifts[reference.length :] -= correlator.size
    by_speed = np.array([correlator.scores(rows, speed * (rows - rows[0])) for speed in speeds])
    scores, offsets = by_speed.max(0), reference.start - other.start + (shifts - rows[0]) * other.step
    peaks = _peaks(scores)
    if not len(allowed := peaks[np.abs(offsets[peaks]) <= most_offset]):
        return None
    top, elapsed = allowed[0], np.arange(other.length) - rows[0]
    path = Path(shifts[top] + speeds[by_speed[:, top].argmax()] * elapsed, (elapsed >= 0) & (elapsed < len(rows)))
    return Probe(_lead(scores, top, allowed), path, offsets[allowed[:5]].tolist())
