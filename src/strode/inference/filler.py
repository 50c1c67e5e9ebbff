"""Whether each run of suspected filler takes up time, and the evidence on the rows that do."""

from typing import NamedTuple

import numpy as np

from strode.data import Flags, Floats, Grid, Recording, Singles
from strode.support.numerics import log_chances, logsumexp, sigmoid

MOST_DUPLICATES = 3
"""A longer run after which the signal goes on where it stopped is a real pause."""
PAUSE_CHANCE = 0.05
"""Few signals stop dead, so the content must be this sure of it."""
IMPOSSIBLE = -40.0
EM_ROUNDS = 20


class FillerAssignment(NamedTuple):
    timed: Flags
    """The rows that have a time of their own. The others were sent twice."""
    filler: Flags
    evidence: Singles
    """(timed row, bin)"""


def assign_filler(
    recording: Recording, suspects: Flags, evidence: Singles, prior: Floats, grid: Grid, counter: Floats | None
) -> FillerAssignment:
    """`evidence` (row, bin) is on the recording without its suspects, so the gap after a run spans the run."""
    if not suspects.any():
        return FillerAssignment(~suspects, suspects, evidence)
    real = np.flatnonzero(~suspects)
    run_of = np.cumsum(~suspects)
    lengths = np.bincount(run_of[suspects], minlength=len(real) + 1)
    closed = np.append(np.diff(recording.sequence[real], prepend=-1) == 0, False)
    unlike = suspects & ~recording.repeats(real[run_of - 1])
    blank = suspects & np.isnan(recording.values).all(1)
    runs = np.flatnonzero((lengths > 0) & closed)
    fills = np.bincount(run_of, unlike, len(lengths)) > 0
    shifted = np.zeros((len(runs), grid.size), np.float32)
    if grid.lattice:
        # An empty row may be an unobserved sample, or a spacer that takes no time. Whole ticks can tell which.
        fills = np.bincount(run_of, unlike & ~blank, len(lengths)) > 0
        reach = (np.arange(grid.size) + lengths[runs, None]).clip(max=grid.size - 1)
        shifted = evidence[runs[:, None], reach]
        odds = sigmoid(logsumexp(shifted + log_chances(prior)) - logsumexp(evidence[runs] + log_chances(prior)))
        share = _share_that_fills(odds[~fills[runs]])
        fills[runs] |= odds * share > (1 - odds) * (1 - share)
        fills[runs] |= (lengths[runs] > MOST_DUPLICATES) & (odds > PAUSE_CHANCE)
        fills[~closed] |= share > 0.5
    pauses = ~fills & (lengths > MOST_DUPLICATES) & (np.bincount(run_of, blank, len(lengths)) == 0)
    timed = ~suspects | (fills | pauses)[run_of]
    if counter is not None:
        # Rows that the counter shows to be copies are gone by now, so here it can only vouch for a row.
        timed |= np.abs(np.diff(counter, prepend=np.nan)) > 0
        fills = np.bincount(run_of, suspects & timed, len(lengths)) > 0
        fills &= ~pauses

    spread = np.zeros((len(suspects), grid.size), np.float32)
    spread[real] = evidence
    spread[real[runs[fills[runs]]]] = shifted[fills[runs]]
    spread[suspects, grid.losses] = IMPOSSIBLE
    return FillerAssignment(timed, suspects & ~(pauses[run_of] & timed), spread[timed])


def _share_that_fills(chances: Floats) -> float:
    """A logger does one or the other, so clear runs settle the unclear ones. With no evidence, runs fill."""
    share = 0.6
    for _ in range(EM_ROUNDS):
        fills = chances * share / (chances * share + (1 - chances) * (1 - share))
        share = float((fills.sum() + 0.6) / (len(fills) + 1))
    return share
