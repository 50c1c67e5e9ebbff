"""The whole way from evidence to a `Timing`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from strode.gaps.grid import Grid
from strode.gaps.law import Chain, GapLaw
from strode.hints import Hints, Readings
from strode.recording import Flags, Floats, Ints, Recording
from strode.timeline.hinted import Timeline, hinted_timeline
from strode.timeline.intervals import Estimate, gap_estimates, time_estimates
from strode.timeline.ladder import Ladder
from strode.timeline.law_fitting import fit_law
from strode.timeline.posterior import likeliest_bins, posterior
from strode.timeline.slots import Slots
from strode.timing import Basis, Timing

CLEAR_NATS = 3.0
VAGUE_NATS = 1.5
NEGLIGIBLE = 1e-6
LISTED_ROWS = 5


def infer_timing(
    recording: Recording, slots: Slots, laws: Sequence[GapLaw], grid: Grid, hints: Hints, carried: float
) -> Timing:
    evidence, timed = slots.evidence, np.flatnonzero(slots.timed)
    sequence = recording.sequence[timed]
    first = torch.from_numpy(np.diff(sequence, prepend=-1) > 0)
    law = fit_law(laws, evidence, first, grid)
    chain = law.chain(grid)
    vague = (evidence[:, int(grid.lattice) :].amax(1) - evidence[:, int(grid.lattice) :].amin(1) < VAGUE_NATS).numpy()
    if grid.lattice:
        vague |= (evidence[:, 1] - evidence[:, 2]).abs().numpy() < VAGUE_NATS
    clear = ((evidence[:, 1] if grid.lattice else evidence.amax(1)) - evidence[:, -1] > CLEAR_NATS).numpy()
    # A fine grid is too large to hold twice, and only a lattice's evidence is read again.
    chances = posterior(evidence, first, chain, overwrite=not grid.lattice)
    carried = carried if (chances[:, -1] > 0.5).sum() < recording.gap_count / 2 else 0.0
    if hints.counts_samples or hints.reads_clock:
        unbroken = clear & (chances[:, grid.size // 2 :].sum(1) < 0.5).numpy()
        line = hinted_timeline(Ladder.of(chances.numpy(), sequence, grid), hints.take(timed), unbroken)
    else:
        line = _unhinted_timeline(evidence, chances, chain, sequence, grid, hints.rate)

    clock = hints.clock
    origin = clock.origin if clock else 0.0
    slot, place = np.cumsum(slots.timed) - 1, np.argsort(recording.input_rows)
    times, gaps = _with_twins(line, slots.timed, recording.sequence, origin)
    input_rows = recording.input_rows[timed]
    notes = [*recording.notes, *hints.notes, *line.notes, *_row_notes(line, input_rows, hints.take(timed))]
    ticks = None if line.ticks is None else line.ticks[slot]
    return Timing(
        time_est=origin + times.value[place],
        time_low=origin + times.low[place],
        time_high=origin + times.high[place],
        gap_est=gaps.value[place],
        gap_low=gaps.low[place],
        gap_high=gaps.high[place],
        p_lost=None if line.p_lost is None else (line.p_lost[slot] * slots.timed)[place],
        lost_est=None if line.lost_est is None else (line.lost_est[slot] * slots.timed)[place],
        filler=slots.filler[place],
        datetime_est=clock.dates(times.value[place]) if clock else None,
        rate=1 / line.step if hints.rate or hints.reads_clock else None,
        law=law.name,
        law_parameters=law.describe(),
        unit="seconds" if hints.rate or hints.reads_clock else "steps",
        carried=carried,
        columns=recording.columns,
        notes=tuple(notes),
        _basis=Basis(
            recording,
            hints,
            times.value,
            line.path[slot],
            ticks,
            line.jumps[slot] * slots.timed,
            line.step,
            vague[slot],
        ),
    )


def _unhinted_timeline(
    evidence: Tensor, chances: Tensor, chain: Chain, sequence: Ints, grid: Grid, rate: float | None
) -> Timeline:
    gaps, variances = gap_estimates(chances, grid)
    p_lost = lost_est = None
    if grid.lattice:
        kept, lost = chances[:, 1].double().numpy(), chances[:, 2:].double().sum(1).numpy()
        p_lost = lost / (kept + lost).clip(min=1e-300)
        lost_est = (likeliest_bins(evidence, torch.from_numpy(np.isnan(gaps.value)), chain) - 1).clip(min=0)
    times = time_estimates(gaps.value, variances, sequence, p_lost)
    step = 1 / (rate or 1.0)
    unit = step if grid.lattice else step / float(np.nanmean(gaps.value))
    times, gaps = (Estimate(*(part * unit for part in estimate)) for estimate in (times, gaps))
    ticks = None if lost_est is None else np.asarray(pd.Series(lost_est + 1).groupby(sequence).cumsum() - 1)
    path = times.value if ticks is None else step * ticks
    unmeasured = (chances[:, -1] > 0.5).numpy()
    return Timeline(times, gaps, path, ticks, p_lost, lost_est, step, unmeasured, np.zeros(len(sequence)), [])


def _with_twins(line: Timeline, timed: Flags, sequence: Ints, origin: float) -> tuple[Estimate, Estimate]:
    """A row sent twice comes just after its twin. Every gap stays wide enough to survive adding the origin."""
    slot = np.cumsum(timed) - 1
    least = max(NEGLIGIBLE * line.step, 8 * float(np.spacing(abs(origin) + np.abs(line.times.value).max())))
    time = line.times.value[slot]
    rise = least * (np.arange(len(slot)) - np.searchsorted(sequence, sequence))
    lifted = pd.Series(time - rise).groupby(sequence).cummax().to_numpy() - (time - rise)
    extra = np.where(rise > 0, np.diff(lifted, prepend=0), 0)
    gaps = ((part[slot].clip(min=0) * timed + extra).clip(min=0) for part in line.gaps)
    return Estimate(*(part[slot] + lifted for part in line.times)), Estimate(*(np.where(timed, g, extra) for g in gaps))


def _row_notes(line: Timeline, input_rows: Ints, hints: Hints) -> list[str]:
    def listed(rows: Ints) -> str:
        more = f" and {len(rows) - LISTED_ROWS:,} more" if len(rows) > LISTED_ROWS else ""
        return f"row{'s' * (len(rows) > 1)} {', '.join(str(row + 1) for row in input_rows[rows[:LISTED_ROWS]])}{more}"

    notes = []
    if hints.stamps is not None:
        restarts = _restarts(hints.stamps, line.jumps)
        for words, rows in (
            ("restarts at zero", restarts),
            ("jumps back", (line.jumps < 0) & ~restarts),
            ("jumps forward", line.jumps > 0),
        ):
            if rows.any():
                notes.append(f"the stamps' clock {words} at {listed(np.flatnonzero(rows))}; time goes on from before")
    if len(unmeasured := np.flatnonzero(line.unmeasured)):
        what = "a gap is too long to measure"
        if hints.counter is not None:
            what = "the counter and the content cannot tell whether whole turns were lost"
        notes.append(f"{what} before {listed(unmeasured)}; later times may be too early, which --stamps would settle")
    return notes


def _restarts(stamps: Readings, jumps: Floats) -> Flags:
    return np.asarray(
        (jumps < 0) & (np.abs(stamps.origin + stamps.seconds) <= 0.05 * np.minimum(-jumps, -jumps.cumsum()))
    )
