"""The whole way from evidence to a `Timing`."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from strode.gaps.grid import Grid
from strode.gaps.law import GapLaw
from strode.recording import Floats, Recording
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
    times = time_estimates(gaps.value, variances, sequence, grid)
    unit = (1.0 if grid.lattice else 1 / float(np.nanmean(gaps.value))) / (rate or 1.0)
    place = np.argsort(recording.input_rows)

    def in_input_order(values: Floats) -> Floats:
        return values[place]

    p_lost = lost_est = None
    if grid.lattice:
        kept, lost = chances[:, 1].double().numpy(), chances[:, 2:].double().sum(1).numpy()
        p_lost = in_input_order(lost / (kept + lost).clip(min=1e-300))
        lost_est = (likeliest_bins(evidence, first, chain) - 1).clip(min=0)[place]
    notes = list(recording.notes)
    if unmeasured := int((chances[:, -1] > 0.5).sum()):
        notes.append(f"gaps too long to measure: {unmeasured:,}; times after them may be too early")
    time_est, time_low, time_high = map(in_input_order, times.scaled(unit))
    gap_est, gap_low, gap_high = map(in_input_order, gaps.scaled(unit))
    return Timing(
        time_est=time_est,
        time_low=time_low,
        time_high=time_high,
        gap_est=gap_est,
        gap_low=gap_low,
        gap_high=gap_high,
        p_lost=p_lost,
        lost_est=lost_est,
        law=law.name,
        law_parameters=law.describe(),
        unit="steps" if rate is None else "seconds",
        carried=carried,
        columns=recording.columns,
        notes=tuple(notes),
    )
