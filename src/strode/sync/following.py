"""Following the lag between two signals from window to window, through any steps."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.ndimage import correlate1d, uniform_filter1d
from scipy.special import i0e

from strode.data import Flags, Floats, Ints
from strode.sync.decision import Pairs
from strode.sync.features import TINY, Features
from strode.sync.mapping import ClockMap

PEAK = 6
"""Lags that are nearer than this belong to one peak."""
TAPERED, SUBSTEPS = 16, 4
"""A peak is interpolated from so many lags each way, at so many places in each."""
WINDOWS, SHORTEST_WINDOW, LONGEST_WINDOW = 40, 32, 768
MOST_FOLLOWED = 200_000
"""Windows times lags."""
MOST_MOVE = 0.3
"""The chance that the lag rises by one from a window to the next, or falls."""
COHERENCE = 3.0
"""The concentration of von Mises' law for a window's phase, which the mounting or the pose may turn."""
USUAL_STEPS = 0.5
"""In a recording."""
SILENCES = np.array([[0.95, 0.2], [0.05, 0.8]])
"""(to, from): the chances that a window shares something with its partner, or is silent."""
WEAKEST, STRONGEST = 1.5, 4.0
"""The bounds on the height that a true lag is expected to have, in standard deviations of a wrong one's."""
STRONG = 3.0
"""In nats. Evidence beyond it is compressed, since all shakes look alike."""
NEIGHBOURING_LAGS = 400
CONFIRMED = 0.9
CUT_MARGIN = 6.0
"""In nats, and wide, since neighbouring rows are no separate witnesses."""
RESOLUTION = 0.01
"""In grid steps. Interpolation errs by about so much, and alike in every window."""


class Path(NamedTuple):
    """For each of the other's grid steps."""

    places: Floats
    """In the reference's grid."""
    known: Flags
    """Where the two are known to match."""


def path_of(reference: Features, other: Features, guide: ClockMap) -> Path:
    times = other.times
    places = (times + guide.offsets(times)[0] - reference.start) / other.step
    half = np.median(np.diff(guide.pairs.other)) / 2
    return Path(places, (times > guide.pairs.other[0] - half) & (times < guide.pairs.other[-1] + half))


def followed(reference: Features, other: Features, path: Path) -> Pairs:
    """The windows whose lag is beyond doubt, if the signals are coupled throughout as they are on the known path."""
    width = int(np.clip(other.length // WINDOWS, SHORTEST_WINDOW, LONGEST_WINDOW))
    count = other.length // width
    reach = int(np.clip(MOST_FOLLOWED // (2 * count), 8 * PEAK, reference.length // 3))
    places = np.rint(path.places[: count * width]).astype(int)
    beyond = np.arange(1, reach + 1)
    laid = _at(reference, np.r_[places[0] - beyond[::-1], places, places[-1] + beyond])
    ours = _analytic(other.values)[:, : count * width]
    known = ours * path.known[: count * width]

    centre = reach + round(_peak_lags(laid[:, reach - TAPERED : reach + count * width + TAPERED], known.real)[0])
    theirs, ours, known = (_windows(part, width) for part in (laid[:, centre : centre + count * width], ours, known))
    # Each window is predicted by the coupling in all the others, or it would find the lag that it was given.
    couplings = theirs @ known.conj().transpose(0, 2, 1)
    scores = _scores(laid, (couplings.sum(0) - couplings) @ ours, reach)
    heights = np.abs(scores)

    at_centre = heights[couplings.any((1, 2)), centre]
    usual = np.sqrt(np.clip(np.sum(at_centre**2 - 2) / max(len(at_centre), 1), WEAKEST**2, STRONGEST**2))
    pull = np.abs(usual * scores + COHERENCE)
    evidence = (np.log(i0e(pull) / i0e(COHERENCE)) + pull - COHERENCE - usual**2 / 2) * (heights > 0)
    evidence = np.minimum(evidence, STRONG + np.log1p((evidence - STRONG).clip(min=0)))
    # Where the wrong cycles of a gait fit too, a fit says less.
    evidence -= np.log(uniform_filter1d(np.exp(evidence), NEIGHBOURING_LAGS).clip(min=1)) * (heights > 0)
    # The speed is known to about one lag over the known stretch.
    move = min(MOST_MOVE, width / (2 * path.known.sum() + 1))
    shared, silent = lag_posterior(evidence, move).transpose(1, 0, 2)
    best, windows = uniform_filter1d(shared, 3).argmax(1), np.arange(count)
    near_shared, near_either = (
        (PEAK + 1) * uniform_filter1d(part, PEAK + 1)[windows, best] for part in (shared, shared + silent)
    )
    is_sure = (near_either > CONFIRMED) & (near_shared > 0.5) & (evidence[windows, best] > 0)
    found = places.reshape(count, width).mean(1) - reach + summits(heights, best)
    times = other.times[: count * width].reshape(count, width).mean(1)
    pairs = Pairs(times, reference.start + found * other.step, np.zeros(count, int), RESOLUTION * other.step)
    return pairs._replace(least_step=other.step).take(is_sure)


def centred(reference: Features, other: Features, guide: ClockMap) -> ClockMap:
    """All the windows together give the mean offset more exactly than their own peaks do."""
    places, known = path_of(reference, other, guide)
    rounded = np.rint(places).astype(int)
    lag = np.mean(_peak_lags(_at(reference, np.pad(rounded, TAPERED, "edge")), other.values * known))
    shift = other.step * (lag + np.mean((rounded - places)[known]))
    pairs = guide.pairs._replace(reference=guide.pairs.reference + shift)
    return replace(guide, pairs=pairs, offset=guide.offset + shift)


def _peak_lags(laid: Floats, ours: Floats) -> Floats:
    """Where the covariances' envelope peaks, and where they do. `laid` has TAPERED more steps at each end.

    The first is right however the sensors shift each other's phase. The second is the sharper where they do not.
    """
    count = 2 * TAPERED + 1
    covariances = np.array([laid[:, lag : lag + ours.shape[1]] @ ours.T for lag in range(count)])
    spectra = fft.rfft(covariances * np.sqrt(np.hanning(count + 2)[1:-1, None, None]), 2 * count, axis=0)
    lags = np.arange(-PEAK * SUBSTEPS, PEAK * SUBSTEPS + 1)
    analytic = fft.ifft(spectra, 2 * count * SUBSTEPS, axis=0)[lags + TAPERED * SUBSTEPS]
    powers = np.square([np.abs(analytic), analytic.real]).sum((2, 3))
    return np.asarray((lags[0] + summits(powers, powers.argmax(1))) / SUBSTEPS)


def lag_posterior(evidence: Floats, move: float) -> Floats:
    """(window, shared or silent, lag), by the forward-backward algorithm on (window, lag) log-likelihood ratios."""
    count, lags = evidence.shape
    size = fft.next_fast_len(2 * lags, real=True)
    # As in the clock's own model, a step is as likely to have any order of magnitude.
    sizes = 1 / (PEAK + np.minimum(np.arange(size), size - np.arange(size)))
    steps, hazard = fft.rfft(sizes / sizes.sum()), USUAL_STEPS / count

    def moved(belief: Floats) -> Floats:
        belief = belief / belief.sum()
        stepped = fft.irfft(fft.rfft(belief, size) * steps, size)[:, :lags].clip(min=0)
        return np.asarray((1 - hazard) * correlate1d(belief, [move, 1 - 2 * move, move]) + hazard * stepped)

    likelihoods = np.stack([np.exp(evidence), np.ones(evidence.shape)], 1)
    posterior, belief = np.empty(likelihoods.shape), np.ones((2, lags))
    for window in range(count):
        posterior[window] = belief = SILENCES @ moved(belief) * likelihoods[window]
    belief = np.ones((2, lags))
    for window in reversed(range(count)):
        posterior[window] *= belief
        belief = SILENCES.T @ moved(belief * likelihoods[window])
    return np.asarray(posterior / posterior.sum((1, 2), keepdims=True))


def cuts(reference: Features, other: Features, guide: ClockMap) -> tuple[tuple[float, float], ...]:
    """The span that holds each step, from how well each row on its own fits the line before and the line after."""
    if not len(guide.steps):
        return ()
    times, ours = other.times, _analytic(other.values)

    def partners(rows: Ints, segments: Ints) -> Floats:
        places = (times[rows] + guide.along(times[rows], segments)[0] - reference.start) / other.step
        return _at(reference, np.rint(places).astype(int))

    along = partners(np.arange(other.length), guide.segment_at(times))
    predicted = (along @ ours.conj().T @ ours).real / max(1, along.any(0).sum())
    found, doubt = [], np.median(np.diff(guide.pairs.other))
    for before, (start, stop) in enumerate(guide.steps):
        rows = np.flatnonzero((times > start - doubt) & (times < stop + doubt))
        early, late = (partners(rows, np.full(len(rows), side)) for side in (before, before + 1))
        fits = np.cumsum((predicted[:, rows] * (early - late)).sum(0))
        likely = times[rows[fits >= fits.max() - CUT_MARGIN]]
        found.append((likely[0] - PEAK * other.step, likely[-1] + PEAK * other.step))
    return tuple(found)


def _at(features: Features, places: Ints) -> Floats:
    """With zeros beyond its ends."""
    return np.asarray(features.values.take(places, 1, mode="clip") * ((places >= 0) & (places < features.length)))


def _windows(values: np.ndarray, width: int) -> np.ndarray:
    """(window, feature, step)"""
    return values.reshape(len(values), -1, width).transpose(1, 0, 2)


def _analytic(values: Floats) -> np.ndarray:
    size = fft.next_fast_len(values.shape[1], real=True)
    return np.asarray(2 * fft.ifft(fft.rfft(values, size), size)[:, : values.shape[1]])


def _scores(laid: Floats, predicted: np.ndarray, reach: int) -> np.ndarray:
    """(window, lag): the analytic covariance with the prediction. Its mean square is 2, and it is 0 in gaps."""
    width = predicted.shape[2]
    size = fft.next_fast_len(width + 2 * reach, real=True)
    stretches = sliding_window_view(laid, width + 2 * reach, 1)[:, ::width].transpose(1, 0, 2)

    def spectra(theirs: Floats, ours: Floats) -> np.ndarray:
        return np.asarray(fft.rfft(theirs, size) * fft.rfft(ours, size).conj())

    scores = fft.ifft(spectra(stretches, predicted.real).sum(1), size)[:, : 2 * reach + 1]
    # Wherever two bursts meet, as at every beat of a heart, chance gives a larger covariance.
    energies = np.square(stretches).sum(1), np.square(np.abs(predicted)).sum(1)
    variance = uniform_filter1d(fft.irfft(spectra(*energies), size)[:, : 2 * reach + 1], 2 * PEAK + 1)
    is_seen = variance > 1e-3 * variance.max(1, keepdims=True) + TINY
    scores = scores * is_seen / np.sqrt(variance.clip(min=TINY))
    power = np.square(np.abs(scores)).sum(1) / is_seen.sum(1).clip(min=1)
    return np.asarray(scores / np.sqrt(power / 2 + TINY)[:, None])


def summits(heights: Floats, lags: Ints) -> Floats:
    """For each window, the top of the parabola through its best height beside its lag."""
    rows = np.arange(len(heights))[:, None]
    near = (lags[:, None] + [-1, 0, 1]).clip(1, heights.shape[1] - 2)
    top = near[rows[:, 0], heights[rows, near].argmax(1)]
    left, middle, right = np.log(heights[rows, top[:, None] + [-1, 0, 1]] + TINY).T
    return np.asarray(top + ((right - left) / np.maximum(2 * (2 * middle - left - right), 1e-6)).clip(-1, 1))
