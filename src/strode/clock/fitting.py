"""Learning the clock's noise and the chance of each gap, in turn with the hypothesis that they make likeliest."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd

from strode.clock import search, smoother
from strode.clock.noise import Noise
from strode.clock.search import JUMP, LONG, NOMINAL, PERIOD_SPREAD, RATE, ClockHypothesis, ClockModel, Observations
from strode.clock.smoother import Track
from strode.data import Floats, Ints
from strode.data.recording import spread_sample

SAMPLE_STAMPS, SAMPLE_ROWS = 3000, (6000, 40_000)
RAREST_LOSS, MOST_LOSS = 1e-4, 0.6
PART_OF_PACKET = 0.02
RIVAL_NATS = 5
SAME_PERIOD = 0.03
"""First guesses within this share of each other lead the search to the same place."""
WILD_SCALES = 20
STRIDE, FEWEST_STAMPS, DRIFT_SHARE = 4, 15, 0.003
STEADY = Noise(0.0, 1e-3, 1e-3, 1e-16, 1e-9)
"""The least of each kind of noise."""
LOOSEST = Noise(1e4, 1e4, 0.3, 1e-6, 1.0)
NATS_PER_DECADE = np.array([0, 0.2, 0.2, 0.5, 0.5])
"""The prior: a clock is taken to be steady unless its stamps show otherwise."""


@dataclass(frozen=True)
class Fit:
    """`prior` is (boundary, option). `period` is where the search begins, and `nominal` is 0 if none was given."""

    observed: Observations
    modulus: int
    packet: int
    least_jitter: float
    nominal: float
    period: float
    noise: Noise
    prior: Floats
    hypothesis: ClockHypothesis

    @property
    def stamp_rows(self) -> Ints:
        return np.flatnonzero(np.isfinite(self.observed.stamps))

    @property
    def score(self) -> float:
        return self.hypothesis.log_likelihood + _log_prior(self.noise)

    def searched(self) -> "Fit":
        from strode.clock.sweeps import beam_search

        noise = Noise(*map(float, self.noise))
        model = ClockModel(self.prior, self.packet, float(self.modulus), noise, noise.mixture())
        return replace(self, hypothesis=beam_search(self.observed, model, self.period, self.nominal))

    def thinned(self, stride: int) -> "Fit":
        """Using only the least delayed of every `stride` stamps, between the hypothesis's jumps."""
        stamp_rows = self.stamp_rows
        track = self.track()
        block = np.cumsum((np.arange(len(stamp_rows)) % stride == 0) | track.reset)
        delays = track.stamps - np.cumsum(track.ticks * smoother.smooth(track, self.noise).period)
        # A wild stamp must not pass for the least delayed.
        early = pd.Series(delays).groupby(block).transform("median") - delays > WILD_SCALES * (self.noise.scale + 1)
        kept = stamp_rows[pd.Series(np.where(early, np.inf, delays)).groupby(block).idxmin()]
        stamps = np.full(len(self.observed.stamps), np.nan)
        stamps[kept] = self.observed.stamps[kept]
        return replace(self, observed=self.observed.with_stamps(stamps)).searched()

    def track(self, gaps: Floats | None = None) -> Track:
        """The hypothesis as the smoother reads it, or the same with other `gaps`."""
        stamp_rows = self.stamp_rows
        observed = self.observed
        faults = self.hypothesis.faults
        opens = np.diff(np.cumsum(observed.first)[stamp_rows], prepend=0) > 0
        gaps = self.hypothesis.gaps if gaps is None else gaps
        ticks = np.diff(np.cumsum(gaps)[stamp_rows], prepend=0) * ~opens
        variance = np.diff(np.cumsum(observed.variance)[stamp_rows], prepend=0) * ~opens
        ratio = np.where(faults[stamp_rows] & RATE, observed.speed_ratio[stamp_rows], 1.0)
        spread = np.where(ratio != 1, 0.3 * np.abs(1 - 1 / ratio) + 0.005, search.SEQUENCE_SPREAD * opens)
        # The rate may have changed anywhere between two stamps.
        variance += (ticks * (1 - 1 / ratio)) ** 2 / 4
        ratio[0] = self.nominal if faults[0] & NOMINAL else self.period
        spread[0] = search.NOMINAL_SPREAD if faults[0] & NOMINAL else PERIOD_SPREAD
        reset = opens | (faults[stamp_rows] & JUMP > 0)
        return Track(observed.stamps[stamp_rows], ticks, variance, reset, ratio, spread)

    def refitted(self, shape: Floats) -> "Fit":
        """The noise and the prior that suit the hypothesis. `shape` is how the content sees the lengths of losses."""
        from scipy.optimize import minimize

        prior = gap_prior(self.observed, self.hypothesis.drawn, shape, self.packet)
        if len(self.stamp_rows) < 3:
            return replace(self, prior=prior)
        track = Track._make(part[: 4 * SAMPLE_STAMPS] for part in self.track())
        # Held to a nominal rate that is slightly wrong, the clock would seem to wander.
        track.period_spread[0] = PERIOD_SPREAD
        bounds = np.log10([STEADY._replace(jitter=self.least_jitter), LOOSEST._replace(jitter=1e4 + self.least_jitter)])

        def cost(decades: Floats) -> float:
            noise = Noise(*10**decades)
            return -smoother.log_likelihood(track, noise) - _log_prior(noise)

        best = np.log10(self.noise).clip(*bounds)
        # Wander and drift have no gradient until they are large enough to matter, so they are scanned first.
        for place in (3, 4):
            trials = np.tile(best, (8, 1))
            trials[:, place] = np.linspace(bounds[0, place], bounds[1, place], len(trials))
            best = min(trials, key=cost)
        options = {"maxfun": 90, "ftol": 1e-5, "eps": 1e-3}
        best = minimize(cost, best, method="L-BFGS-B", bounds=bounds.T.tolist(), options=options).x  # type: ignore[call-overload]
        return replace(self, prior=prior, noise=Noise(*10**best))


def fit_clock(start: Fit, cells: Floats, expected: Floats, rival: Observations | None) -> Fit:
    """The best of several starts. `cells` are the content's mean gaps, and `expected` its mean posterior.

    `rival` is the same recording under another structure, which is taken if it is clearly likelier.
    """
    rows = len(start.observed.first)
    stamp_rows = start.stamp_rows
    most = int(np.clip(SAMPLE_STAMPS * rows / max(len(stamp_rows), 1), *SAMPLE_ROWS))
    sample = np.flatnonzero(spread_sample(rows, most if rows > 2 * most else rows, most // 3))

    def sampled(observed: Observations) -> Observations:
        part = Observations._make(column[sample] for column in observed)
        return part._replace(first=part.first | (np.diff(sample, prepend=-2) > 1)).with_stamps(part.stamps)

    def improved(fit: Fit) -> Fit:
        return fit.refitted(expected).searched()

    starts = _starts(replace(start, observed=sampled(start.observed)), cells[sample], expected)
    best = improved(max((improved(fit.searched()) for fit in starts), key=lambda fit: fit.score))
    observed = start.observed
    if rival and (other := improved(replace(best, observed=sampled(rival)).searched())).score > best.score + RIVAL_NATS:
        best, observed = other, rival
    best = improved(replace(best, observed=observed).searched()) if len(sample) < rows else best
    # A queue makes neighbouring delays alike, which passes for a drifting offset. True drift survives thinning.
    thinner = best
    spacing = rows / max(len(stamp_rows), 1)
    while len(thinner.stamp_rows) > STRIDE * FEWEST_STAMPS:
        if best.noise.drift * spacing <= DRIFT_SHARE * best.noise.scale**2:
            break
        thinner = improved(improved(thinner.thinned(STRIDE)))
        if thinner.noise.drift < best.noise.drift / STRIDE:
            best = thinner
            spacing = rows / len(thinner.stamp_rows)
    return best


def _starts(fit: Fit, cells: Floats, expected: Floats) -> list[Fit]:
    """Uneven stamps are either precise and skip samples, or noisy. Each reading is a start."""
    stamp_rows = fit.stamp_rows
    observed = fit.observed
    lossless = gap_prior(observed, observed.shortest, expected, fit.packet)
    lossy = np.tile(expected * 0.5 + 0.5 * lossless[1], (2, 1))
    together = np.diff(np.cumsum(observed.first)[stamp_rows]) == 0
    if not together.any():
        return [replace(fit, prior=lossy, period=fit.nominal or fit.period)]
    rises, counted = np.diff(observed.stamps[stamp_rows])[together], np.diff(np.cumsum(cells)[stamp_rows])[together]
    least = np.diff(np.cumsum(observed.shortest)[stamp_rows])[together]
    lag = max(1, min(len(rises) // 16, 32))
    summed = [np.convolve(part, np.ones(lag), "valid") for part in (rises, counted)]
    periods: list[float] = []
    # The search starts at the first row, and the rate may change later.
    head = slice(max(12, len(rises) // 8))
    for period in (np.median((summed[0] / summed[1])[head]), np.median((rises / least)[head]), fit.nominal):
        if period > 0 and all(abs(period / other - 1) > SAME_PERIOD for other in periods):
            periods.append(float(period))
    starts = []
    for period, tight in product(periods or [1.0], (True, False)):
        residuals = np.minimum(np.abs(rises - period * counted), np.abs(rises - period * least))[head]
        scale = max(fit.least_jitter, float(np.quantile(residuals, 0.35 if tight else 0.75)))
        noise = Noise(max(fit.least_jitter, scale / 2), scale, 0.02, 1e-12 if tight else 1e-9, 1e-6)
        starts.append(replace(fit, period=period, noise=noise, prior=lossy if tight else lossless))
    return starts


def gap_prior(observed: Observations, gaps: Floats | Ints, shape: Floats, packet: int) -> Floats:
    """(boundary, option): how often `gaps` took each option, smoothed towards `shape` and towards whole packets.

    A length that occurred once does not count, or every supposed loss would vouch for itself.
    """
    if len(shape) == 1:
        return np.ones((2, 1))
    lost = np.arange(1, LONG)
    vague = 0.3 * 0.4 ** (lost - 1) + 0.3 / len(lost) + 0.2 * (lost == LONG - 1)
    whole = np.bincount(np.minimum(packet * np.arange(1, 9), LONG - 1) - 1, 0.7 * 0.3 ** np.arange(8), len(lost))
    whole = whole + 0.15 * (lost == LONG - 1)
    usual = (vague + shape[1:] / shape[1:].sum()) / 2
    prior = np.zeros((2, LONG))
    for boundary in range(2):
        taken = gaps[((observed.boundary == boundary) | (packet == 1)) & ~observed.first]
        counts = np.bincount(np.minimum(taken, LONG).astype(int) - 1, minlength=LONG)[1:]
        others = max(counts.sum() - 1, 0)
        repeated = (counts - 1).clip(min=0)
        # Where rows travel in packets, a loss of anything but whole ones is unlikely until one occurs.
        discount = 1 if packet == 1 or boundary else PART_OF_PACKET
        most = MOST_LOSS if len(taken) else RAREST_LOSS
        rate = np.clip((others + 0.5 * discount) / (len(taken) + 1), RAREST_LOSS * discount, most)
        base = usual
        if packet > 1 and boundary:
            base = whole + usual * max(PART_OF_PACKET, min(1, (1 - prior[0, 0]) / rate))
        lengths = repeated + base / base.sum() * (2 + others)
        prior[boundary] = np.append(1 - rate, rate * lengths / lengths.sum())
    # An outage does not fall between two rows that arrived together.
    prior[0, -1] *= PART_OF_PACKET if packet == 1 else 1
    return prior


def _log_prior(noise: Noise) -> float:
    return float(-NATS_PER_DECADE @ np.log10(noise))
