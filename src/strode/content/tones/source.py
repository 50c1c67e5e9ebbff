"""A recording's steady tones together, joined with what the other sources say of each gap."""

from typing import NamedTuple, Self

import numpy as np

from strode.content.calibration import evidence_of_loss
from strode.content.tones.gaps import BREAK, KINDS, LONG, REVERSAL, USUAL_SHARES, Beliefs, chances_of
from strode.content.tones.lines import BLOCK_ROWS, SHORT_SEGMENT, Phasors, find_lines
from strode.content.tones.tone import Tone
from strode.content.tones.weighing import share_noticed, weighed
from strode.data import Flags, Floats, Grid, Singles
from strode.data.events import widened
from strode.inference.spans import REACH
from strode.priors.drops import Drops
from strode.priors.law import GapLaw
from strode.support.numerics import log_chances, moving_mean, softmax

FEWEST_ROWS = 4 * SHORT_SEGMENT
PILOT_ROWS = 16_384
"""The lines are found and weighed on so many."""
MOST_CHANNELS = 64
MOST_DENSE_STRIDE = 4
RARE = 3e-4
"""The least share of rows that are first taken to be followed by a loss."""
SWEEPS = 2
PRIOR_LOSSES = 5.0
"""The usual shares of the kinds of gap weigh as much as so many losses."""
LEAST_SUSPICION = 0.1
LONE_MARGIN = 12
"""In steps of the faintest tone. A run of suspects must hold every gap at which its loss could be."""
MOST_LONE_LOSSES = 1.5


class Tones(NamedTuple):
    """The faintest first, each with its readings. `breaks` flags the rows that do not follow on from the one before."""

    tones: list[tuple[Tone, Phasors]]
    breaks: Flags
    noticed: float
    """The share of hidden losses, of any size, that the tones alone would have reported."""

    @staticmethod
    def fit_in(breaks: Flags) -> bool:
        """Whether the rows run on for long enough to follow a phase."""
        return bool(len(breaks) >= max(FEWEST_ROWS, SHORT_SEGMENT * breaks.sum()))

    @classmethod
    def of_rare_losses(cls, values: Floats, breaks: Flags) -> Self | None:
        """Before any other source is read. `values` is (row, channel). None if no line is a steady tone."""
        return cls._fit(values, breaks, _at_breaks(breaks), BLOCK_ROWS)

    @classmethod
    def of_evidence(cls, values: Floats, breaks: Flags, evidence: Singles, grid: Grid, law: GapLaw) -> Self | None:
        """However frequent the losses are. `evidence` is on every row, and `law` was fitted to it."""
        rows, prior = np.arange(len(values)), _first_prior(law, grid)
        beliefs = Beliefs(rows, _with_breaks(softmax(_by_kind(evidence, grid) + log_chances(prior)), breaks), prior)
        return cls._fit(values, breaks, beliefs, min(1 + len(rows) // PILOT_ROWS, MOST_DENSE_STRIDE))

    @classmethod
    def _fit(cls, values: Floats, breaks: Flags, beliefs: Beliefs, least_stride: int) -> Self | None:
        if not cls.fit_in(breaks) or not values.shape[1]:
            return None
        values = values[:, :: -(-values.shape[1] // MOST_CHANNELS)]
        scale = np.abs(np.nan_to_num(values[:PILOT_ROWS])).max(0) + 1e-300
        pilot, early = _steps(values[:PILOT_ROWS] / scale, breaks), beliefs.take(np.arange(len(values))[:PILOT_ROWS])
        fits = (Tone.fit(line, pilot[:, line.channels], early, least_stride) for line in find_lines(pilot))
        earned = [tone for fit in fits if fit and (tone := weighed(fit, pilot, early))]
        earned.sort(key=lambda tone: tone.weight * tone.strength)
        tones = []
        for tone in earned:
            steps = _steps(values[:, tone.line.channels] / scale[tone.line.channels], breaks)
            if whole := tone if len(steps) == len(pilot) else Tone.fit(tone.line, steps, beliefs, least_stride):
                tones.append((whole.tempered(tone.weight, tone.delay), whole.readings(steps)))
        return cls(tones, breaks, share_noticed(earned, pilot, early)) if tones else None

    def suspects(self) -> Flags:
        """The gaps near which some tone's phase turns."""
        beliefs = _at_breaks(self.breaks)
        expected = sum(tone.loss_chances(readings, beliefs) for tone, readings in self.tones)
        return _suspects(np.asarray(expected)) | self.breaks

    def joined(self, evidence: Singles, asked: Flags, grid: Grid, law: GapLaw) -> tuple[Singles, Drops]:
        """The `evidence` (row, bin) with the tones' added on the `asked` rows, and the law under which it holds.

        What a tone says of one gap depends on what the others lost, so the law is fitted here, by EM.
        """
        rows = np.flatnonzero(asked & ~self.breaks)
        every = np.flatnonzero(asked | self.breaks)
        by_kind, prior = _by_kind(evidence[every], grid), _first_prior(law, grid)
        for _ in range(SWEEPS):
            before = Beliefs(every, _with_breaks(softmax(by_kind + log_chances(prior)), self.breaks[every]), prior)
            beliefs = before
            for tone, readings in self.tones:
                beliefs = tone.updated(readings, beliefs)
            chances = (self._lone_losses(before, beliefs) if len(self.tones) > 1 else beliefs).chances
            chances = chances[~self.breaks[every]]
            counts = chances.sum(0) * (USUAL_SHARES > 0)
            shares = counts + PRIOR_LOSSES * USUAL_SHARES
            prior = shares / shares.sum() * (counts.sum() + 0.5) / (len(asked) + 1)
            prior[0] = 1 - prior.sum()
        losses = prior[1 : LONG + 1]
        fitted = Drops(losses.sum(), 1 - losses.sum() / (losses @ np.arange(1, LONG + 1)))
        chances[:, 0] += chances[:, REVERSAL]
        ratios = np.log(chances[:, : LONG + 1].clip(min=1e-30) / fitted.pmf(grid)[1:])
        evidence = evidence.copy()
        evidence[rows, 1:] = ratios - ratios[:, :1]
        return evidence, fitted

    def _lone_losses(self, before: Beliefs, after: Beliefs) -> Beliefs:
        """The exact posterior in each short run of suspects, given that it holds one loss or none.

        Tones that are heard in turn take the gaps as independent, so one may add a loss to mend another's guess.
        """
        turned = np.zeros(len(self.breaks))
        turned[after.rows] = after.chances[:, 1:BREAK].sum(1)
        margin = LONE_MARGIN * max(tone.stride for tone, _ in self.tones)
        inside = np.flatnonzero((widened(_suspects(turned), margin) & ~self.breaks)[after.rows])
        if not len(inside):
            return after
        run = np.cumsum(np.diff(after.rows[inside], prepend=-2 * margin) > margin) - 1
        strongest, readings = self.tones[-1]
        losses = np.bincount(run, strongest.updated(readings, before).chances[inside, 1:BREAK].sum(1))
        is_lone = losses < MOST_LONE_LOSSES
        inside, run = inside[is_lone[run]], run[is_lone[run]]
        if not len(inside):
            return after
        lossless = before._replace(chances=before.chances.copy())
        lossless.chances[inside] = KINDS[0]
        odds = before.chances[inside, 1:] / before.chances[inside, :1].clip(min=1e-30)
        for tone, readings in self.tones:
            likelihoods = tone.likelihoods(readings, lossless)[inside]
            odds *= likelihoods[:, 1:] / likelihoods[:, :1]
        lost = odds / (1 + np.bincount(run, odds.sum(1)))[run, None]
        chances = after.chances.copy()
        chances[inside] = np.c_[(1 - lost.sum(1)).clip(min=1e-16), lost]
        return after._replace(chances=chances)

    def describe(self, rate: float | None) -> str:
        cycles = sorted(tone.frequency / (2 * np.pi) for tone, _ in self.tones)
        listed = ", ".join(f"{cycle * (rate or 1):.3g}" for cycle in cycles)
        tones = "a steady tone" if len(cycles) == 1 else "steady tones"
        return f"the phase of {tones} at {listed} {'Hz' if rate else 'cycles a row'} served as a second clock"


def _suspects(chances: Floats) -> Flags:
    return np.asarray(moving_mean(chances, REACH) * 2 * REACH > LEAST_SUSPICION)


def _steps(values: Floats, breaks: Flags) -> Floats:
    """An empty cell, or a value far beyond the first rows', counts as no change."""
    steps = np.diff(values, axis=0, prepend=values[:1])
    return np.where((np.abs(steps) < 1e6) & ~breaks[: len(steps), None], steps, 0.0)


def _at_breaks(breaks: Flags) -> Beliefs:
    return Beliefs(np.flatnonzero(breaks), np.tile(KINDS[BREAK], (breaks.sum(), 1)), chances_of(RARE))


def _with_breaks(chances: Floats, breaks: Flags) -> Floats:
    return np.where(breaks[:, None], KINDS[BREAK], chances)


def _by_kind(evidence: Singles, grid: Grid) -> Floats:
    """The other sources take a reversal for a loss."""
    return np.column_stack([evidence[:, 1:], evidence_of_loss(evidence, grid), np.zeros(len(evidence))])


def _first_prior(law: GapLaw, grid: Grid) -> Floats:
    """Half the law, and half the usual shares, so that no kind of loss is ruled out before the tones are heard."""
    fitted = np.r_[law.chain(grid).joint[0, 1:, 0], 0, 0]
    return np.asarray((fitted + chances_of(max(1 - fitted[0], 2 * RARE))) / 2)
