"""The whole way from evidence to a `Timing`."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from strode.gaps.grid import Grid
from strode.gaps.law import GapLaw
from strode.recording import Recording
from strode.timeline.intervals import gap_estimates, time_estimates
from strode.timeline.law_fitting import fit_law
from strode.timeline.posterior import likeliest_bins, posterior
from strode.timing import Timing


def infer_timing(
    recording: Recording, evidence: Tensor, laws: Sequence[GapLaw], grid: Grid, rate: float | None, carried: float
) -> Timing:
    sequence = np.repeat(np.arange(len(recording.lengths)), recording.lengths)
    first = torch.from_numpy(np.diff(sequence, prepend=-1) > 0)
    law = fit_law(laws, evidence, first, grid)
    chain = law.chain(grid)
    chances = posterior(evidence, first, chain)
    gaps, variances = gap_estimates(chances, grid)
    p_lost = lost_est = None
    if grid.lattice:
        kept, lost = chances[:, 1].double().numpy(), chances[:, 2:].double().sum(1).numpy()
        p_lost = lost / (kept + lost).clip(min=1e-300)
        lost_est = (likeliest_bins(evidence, first, chain) - 1).clip(min=0)
    times = time_estimates(gaps.value, variances, sequence, p_lost)
    unit = (1.0 if grid.lattice else 1 / float(np.nanmean(gaps.value))) / (rate or 1.0)
    place = np.argsort(recording.input_rows)
    notes = list(recording.notes)
    if unmeasured := int((chances[:, -1] > 0.5).sum()):
        notes.append(f"gaps too long to measure: {unmeasured:,}; times after them may be too early")
    time_est, time_low, time_high = (part[place] * unit for part in times)
    gap_est, gap_low, gap_high = (part[place] * unit for part in gaps)
    return Timing(
        time_est=time_est,
        time_low=time_low,
        time_high=time_high,
        gap_est=gap_est,
        gap_low=gap_low,
        gap_high=gap_high,
        p_lost=None if p_lost is None else p_lost[place],
        lost_est=None if lost_est is None else lost_est[place],
        law=law.name,
        law_parameters=law.describe(),
        unit="steps" if rate is None else "seconds",
        carried=carried if unmeasured < recording.gap_count / 2 else 0.0,
        columns=recording.columns,
        notes=tuple(notes),
    )
