"""A recording's steady tones as a source of evidence, which is read after the others and builds on them."""

from typing import NamedTuple, Self

import numpy as np

from strode.content.calibration import evidence_of_loss
from strode.content.tones.gaps import BREAK, KINDS, LONG, REVERSAL, Beliefs, chances_of
from strode.content.tones.joining import Followed, posterior, refitted, suspects
from strode.content.tones.lines import BLOCK_ROWS, SHORT_SEGMENT, find_lines
from strode.content.tones.tone import Tone
from strode.content.tones.weighing import share_noticed, weighed
from strode.data import Flags, Floats, Grid, Singles
from strode.priors.drops import Drops
from strode.priors.law import GapLaw
from strode.support.numerics import log_chances, softmax

FEWEST_ROWS = 4 * SHORT_SEGMENT
PILOT_ROWS = 16_384
"""The lines are found and weighed on so many."""
MOST_CHANNELS = 64
MOST_DENSE_STRIDE = 4
RARE = 3e-4
"""The least share of rows that are first taken to be followed by a loss."""
SWEEPS = 2
"""Rounds of EM."""
FURTHEST = 1e6
"""A step of so many times the first rows' range is no part of a tone."""


class Tones(NamedTuple):
    tones: Followed
    breaks: Flags
    """The rows that do not follow on from the one before."""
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
        return suspects(np.asarray(expected)) | self.breaks

    def joined(self, evidence: Singles, asked: Flags, grid: Grid, law: GapLaw) -> tuple[Singles, Drops]:
        """The `evidence` (row, bin) with the tones' added on the `asked` rows, and the law under which it holds."""
        rows = np.flatnonzero(asked | self.breaks)
        is_break = self.breaks[rows]
        by_kind, prior = _by_kind(evidence[rows], grid), _first_prior(law, grid)
        if len(self.tones) == 1:
            # Only a second tone could tell a reversal from the loss of half a period, which is likelier.
            by_kind[:, REVERSAL] = -np.inf
        for _ in range(SWEEPS):
            before = Beliefs(rows, _with_breaks(softmax(by_kind + log_chances(prior)), is_break), prior)
            chances = posterior(self.tones, before, self.breaks).chances[~is_break]
            prior = refitted(chances, len(asked))
        losses = prior[1 : LONG + 1]
        fitted = Drops(losses.sum(), 1 - losses.sum() / (losses @ np.arange(1, LONG + 1)))
        chances[:, 0] += chances[:, REVERSAL]
        ratios = np.log(chances[:, : LONG + 1].clip(min=1e-30) / fitted.pmf(grid)[1:])
        evidence = evidence.copy()
        evidence[rows[~is_break], 1:] = ratios - ratios[:, :1]
        return evidence, fitted

    def describe(self, rate: float | None) -> str:
        cycles = sorted(tone.frequency / (2 * np.pi) for tone, _ in self.tones)
        listed = ", ".join(f"{cycle * (rate or 1):.3g}" for cycle in cycles)
        where = f"at {listed} {'Hz' if rate else 'cycles a row'}"
        if len(cycles) > 1:
            return f"steady tones {where} served as a second clock"
        return f"a steady tone {where} served as a second clock, which cannot see the loss of whole periods"


def _steps(values: Floats, breaks: Flags) -> Floats:
    """An empty cell, or a value far beyond the first rows', counts as no change."""
    steps = np.diff(values, axis=0, prepend=values[:1])
    return np.where((np.abs(steps) < FURTHEST) & ~breaks[: len(steps), None], steps, 0.0)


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
