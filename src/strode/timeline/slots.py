"""Whether each run of suspected filler takes up time, and the evidence on the rows that do."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from strode.gaps.grid import Grid
from strode.hints import Hints
from strode.recording import Flags, Floats, Recording

MOST_TWINS = 3
"""A longer run after which the signal goes on where it stopped is a real pause."""
IMPOSSIBLE = -40.0
EM_ROUNDS = 20


class Slots(NamedTuple):
    timed: Flags
    """The rows that have a time of their own. The others were sent twice."""
    filler: Flags
    evidence: Tensor


def assign_slots(
    recording: Recording, suspects: Flags, evidence: Tensor, masses: Tensor, grid: Grid, hints: Hints
) -> Slots:
    """`evidence` is on the recording without its suspects, so the gap after a run spans the run."""
    if not suspects.any():
        return Slots(~suspects, suspects, evidence)
    real = np.flatnonzero(~suspects)
    run_of = np.cumsum(~suspects)
    lengths = np.bincount(run_of[suspects], minlength=len(real) + 1)
    closed = np.append(np.diff(recording.sequence[real], prepend=-1) == 0, False)
    repeat = (np.nan_to_num(recording.values) == np.nan_to_num(recording.values[real[run_of - 1]])).all(1)
    repeat |= recording.frames is not None
    # An empty row may be an unobserved sample, or a spacer that takes no time.
    blank = np.isnan(recording.values).all(1)
    has_blank = np.bincount(run_of, suspects & blank, len(lengths)) > 0
    could_be_twins = np.bincount(run_of, suspects & ~repeat & ~(blank & grid.lattice), len(lengths)) == 0

    runs = np.flatnonzero((lengths > 0) & closed)
    fills = ~could_be_twins
    shifted = evidence[runs]
    if grid.lattice:
        reach = (torch.arange(grid.size) + torch.from_numpy(lengths[runs])[:, None]).clamp(max=grid.size - 1)
        shifted = evidence[runs].gather(1, reach)
        odds = ((shifted + masses.log()).logsumexp(1) - (evidence[runs] + masses.log()).logsumexp(1)).sigmoid().numpy()
        share = _share_that_fills(odds[could_be_twins[runs]])
        fills[runs] |= odds * share > (1 - odds) * (1 - share)
        fills[~closed] |= share > 0.5
    pauses = ~fills & (lengths > MOST_TWINS) & ~has_blank
    timed = ~suspects | (fills | pauses)[run_of]
    if hints.counter is not None:
        advance = np.diff(hints.counter, prepend=np.nan)
        timed = np.where(suspects & np.isfinite(advance), advance != 0, timed)
        fills = np.bincount(run_of, suspects & timed, len(lengths)) > 0
        fills &= ~pauses

    spread = torch.zeros(len(suspects), grid.size)
    spread[real] = evidence
    spread[real[runs[fills[runs]]]] = shifted[fills[runs]] * grid.lattice
    if grid.lattice:
        spread[torch.from_numpy(suspects), 2:] = IMPOSSIBLE
    return Slots(timed, suspects & ~(pauses[run_of] & timed), spread[timed])


def _share_that_fills(chances: Floats) -> float:
    """A logger does one or the other, so clear runs settle the unclear ones. With no evidence, runs fill."""
    share = 0.6
    for _ in range(EM_ROUNDS):
        fills = chances * share / (chances * share + (1 - chances) * (1 - share))
        share = float((fills.sum() + 0.6) / (len(fills) + 1))
    return share
