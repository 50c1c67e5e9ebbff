"""What is believed of the gaps, in the form in which a tone's phase feels it."""

from typing import NamedTuple, Self

import numpy as np

from strode.content.tones.lines import Phasors
from strode.content.tones.phase import ANY_TURN, HARMONICS, turns, wander
from strode.data import Floats, Ints
from strode.data.grid import LONGEST_COUNTED_GAP

LONG, REVERSAL, BREAK = LONGEST_COUNTED_GAP - 1, LONGEST_COUNTED_GAP, LONGEST_COUNTED_GAP + 1
"""A gap's kind is the number of samples that it lost, up to `LONG` or more, or else one of these two.

In a reversal, the source of the tones changes sign and nothing is lost. At a break, another sequence begins.
"""
KINDS = np.eye(BREAK + 1)
_SIZES = np.arange(1, LONG)
USUAL_SHARES = np.r_[0, 1 / (_SIZES * (_SIZES + 1)), 1 / LONG, 0.05, 0]
"""How common each kind is beside all losses together, before any is seen. One loss in n takes n samples or more."""
TURN_VARIANCE = 0.02
"""In radians squared. Neither the frequency nor the phase's bin is exact."""


def kernels_of(frequency: float) -> Phasors:
    """(kind, harmonic): how each kind of gap turns a tone of that frequency."""
    kernels = turns(np.r_[frequency * np.arange(LONG + 1), np.pi, 0])
    kernels[1:] *= wander(TURN_VARIANCE)
    kernels[LONG] = (kernels[LONG] + LONG * ANY_TURN) / (LONG + 1)
    kernels[BREAK] = ANY_TURN
    return kernels


def chances_of(rate: float) -> Floats:
    """(kind,), where losses follow that share of the rows."""
    return np.asarray(rate * USUAL_SHARES + (1 - rate * USUAL_SHARES.sum()) * KINDS[0])


class Beliefs(NamedTuple):
    """The chances of each kind for the gaps before some `rows` (row, kind), and for all `others` (kind,)."""

    rows: Ints
    chances: Floats
    others: Floats

    def take(self, kept: Ints) -> Self:
        """On those rows alone, numbered afresh."""
        is_kept = np.isin(self.rows, kept, kind="table")
        return self._replace(rows=np.searchsorted(kept, self.rows[is_kept]), chances=self.chances[is_kept])

    def on_every_row(self, count: int) -> Self:
        chances = np.tile(self.others, (count, 1))
        chances[self.rows] = self.chances
        return self._replace(rows=np.arange(count), chances=chances)

    def by_step(self, kernels: Phasors, stride: int, steps: int) -> tuple[Phasors, Phasors, Ints]:
        """Gaps are gathered at the nearest edge between steps of `stride` rows.

        Gives each step's kernel, and for each of `rows` that of the other gaps in its step, and its step.
        """
        step, place = np.divmod((self.rows + stride // 2).clip(max=steps * stride - 1), stride)
        is_new = np.diff(step, prepend=-1) > 0
        slot = np.cumsum(is_new) - 1
        usual = self.others @ kernels
        parts = np.empty((stride, is_new.sum(), len(HARMONICS)), complex)
        parts[:] = usual
        parts[place, slot] = (self.chances @ kernels.view(float)).view(complex)
        without = np.ones_like(parts)
        without[1:] = parts[:-1].cumprod(0)
        without[:-1] *= parts[:0:-1].cumprod(0)[::-1]
        whole = np.tile(usual**stride, (steps, 1))
        whole[step[is_new]] = without[0] * parts[0]
        return whole, without[place, slot], step
