"""The whole method, from top to bottom:

    read -> Recording -> evidence -> calibrate -> prior x evidence x hints -> Timing

A `Stream` comes from `io.registry.read_stream`, or from the user's own data. `prepare` makes a recording of it,
`fit` learns a model from that, and `infer` gives the `Timing` that is then written, repaired or drawn.
"""

import warnings
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from strode.clock.hints.base import Hints
from strode.clock.hints.registry import Trait
from strode.content.fitting import fit_sources
from strode.content.model import Model, ModelBasis
from strode.data import TABLE, Recording, Stream, Timing
from strode.data.events import Arrangement
from strode.data.verdict import WEAK, Grounds
from strode.errors import StrodeError, WeakTimingWarning
from strode.inference.filler import assign_filler
from strode.inference.gap_posterior import GapPosterior
from strode.inference.law_fitting import fit_law
from strode.inference.position_model import PositionModel
from strode.inference.positions import PositionTransitions
from strode.inference.result import assemble
from strode.inference.timeline import timeline_from_gaps, timeline_from_positions
from strode.io.atomic import check_outputs
from strode.io.columns import columns_of
from strode.priors.drops import Drops
from strode.priors.registry import candidates, checked_name
from strode.support.checks import check_positive
from strode.support.progress import Progress, silent
from strode.training.budget import Budget
from strode.training.checkpoint import Checkpoint
from strode.training.holdout import FEWEST_GAPS
from strode.training.migrations import retiming_checkpoint, retiming_job
from strode.training.setting import checked_device, checked_seed

if TYPE_CHECKING:
    import torch


class Dataset(NamedTuple):
    """A recording, the hints in the order of its rows, and the names of all its columns, signal or not."""

    recording: Recording
    hints: Hints
    names: Sequence[str]
    stream: Stream = Stream(pd.DataFrame())
    """Empty where many inputs were pooled."""
    markers: tuple[str, ...] = ()

    def arranged(self, arrangement: Arrangement | None = None) -> "Dataset":
        """Without the rows that the hints show were sent twice, and with the rest in their true order."""
        kept = (arrangement or self.hints.arrangement(self.recording)).kept
        return self._replace(recording=self.recording.take(kept), hints=self.hints.take(kept))


class Settings:
    """The user's choices for fitting, checked."""

    def __init__(self, gaps: str, seed: int, device: "str | torch.device", effort: float, progress: Progress) -> None:
        if effort != 0:
            check_positive(effort, "--effort", "0 or ")
        self.gaps, self.seed = checked_name(gaps), checked_seed(seed)
        self.budget = Budget(effort, checked_device(device), progress, seed=self.seed)

    def under(self, law: str) -> "Settings":
        return Settings(law, self.seed, self.budget.device, self.budget.effort, self.budget.progress)


def prepare(
    stream: Stream, given: Hints, columns: Sequence[Hashable] | Model | None, needs_signal: bool = True
) -> Dataset:
    """Read the hints, and take the signal: the named `columns`, those that a model reads, or all that look like one.

    Without `needs_signal`, a table that has a clock may have nothing else.
    """
    table = columns_of(stream)
    hints = given.with_declared(stream).parsed(table)
    if not isinstance(columns, Model):
        needed = needs_signal or not hints.that(Trait.POSITIONS)
        recording = table.choose([columns] if isinstance(columns, str) else columns, hints.columns, needed)
    elif columns.reads == table.kind:
        recording = table.matching(columns.columns, [*columns.unused, *hints.columns])
    else:
        raise StrodeError(f"the model was fitted on {columns.reads}, and reads nothing else")
    if stream.monotonic and given.takes_stamps_of(stream):
        hints = replace(hints, values={**hints.values, "stamps": replace(hints["stamps"], monotonic=True)})
    if hints["rate"] and not given["rate"]:
        # A device's stated rate is often far from its real one, which the stamps measure.
        note = (
            f"the file declares {hints['rate']:.6g} Hz" if hints["stamps"] else recording.describe_rate(hints["rate"])
        )
        hints = replace(hints.without("rate") if hints["stamps"] else hints, notes=(*hints.notes, note))
    return Dataset(recording, hints, table.names, stream, table.markers([*recording.columns, *hints.columns]))


def fit(data: Dataset, settings: Settings, checkpoint: Path | None = None) -> Model:
    """Learn what gaps look like in this signal. No time from the hints reaches training."""
    recording, budget, gaps, notes = data.recording, settings.budget, settings.gaps, data.recording.notes
    if gaps == "auto" and data.hints.that(Trait.COUNTS):
        gaps, notes = Drops.name, (f"chose {Drops.name}, the only law under which samples can be counted", *notes)
    _under_law(gaps, data)
    if checkpoint is not None:
        check_outputs([checkpoint], recording.paths)
        job = retiming_job(recording.fingerprint, gaps, settings.seed, budget.effort)
        budget = replace(budget, checkpoint=Checkpoint(checkpoint, job, retiming_checkpoint))

    # Filler holds no observation, so the sources never see it.
    real = recording.without(recording.suspected_filler())
    unused = tuple(name for name in data.names if name not in real.columns)
    if real.gap_count < FEWEST_GAPS or not real.columns:
        if not data.hints.that(Trait.POSITIONS) or real.kind != TABLE:
            raise StrodeError(
                f"too few rows: they make {real.gap_count} gaps and fitting needs at least {FEWEST_GAPS}; "
                "give --stamps or --counter, join similar recordings with --by, or use --model"
            )
        return replace(Model.without_sources(real, Drops.name if gaps == "auto" else gaps), unused=unused, notes=notes)

    # Each source learns to give evidence, and earns its weight on rows that it did not train on.
    centre, spread = real.scaling()
    fitted, calibration = fit_sources(real.signal(centre, spread), gaps, budget)
    if gaps == "auto":
        grounds = fitted.grounds or ("from the data" if calibration.weights else "as the law that promises least")
        notes = (f"chose {fitted.law} {grounds}; --gaps overrides that", *notes)
    learned = fitted.law, fitted.grid, fitted.prior, fitted.sources, calibration
    return Model(real.columns, centre, spread, *learned, real.fingerprint, unused, notes)


def infer(model: Model, data: Dataset, progress: Progress = silent) -> Timing:
    """When each row happened."""
    data = _under_law(model.law, data)
    arrangement, grid = data.hints.arrangement(data.recording), model.grid
    recording, hints, *_ = data.arranged(arrangement)
    if recording.lengths.max() < 2:
        raise StrodeError("too few rows: no sequence has two, so there is no gap to measure")
    notes, suspects = [*data.stream.notes, *model.notes, *recording.notes], recording.suspected_filler()

    # Evidence: what the content says of each gap, calibrated on this very recording.
    if (real := recording.without(suspects)).gap_count >= FEWEST_GAPS:
        model = model.calibrated_for(real, progress)
    elif model.sources:
        notes.append("too few rows to check the model on, so it is trusted as it was fitted")
    else:
        notes.append("too few rows to read the signal, so the hints alone place them")
    evidence = model.evidence(model.signal(real), progress)
    del real

    # Filler either stands in for a lost sample and takes up time, or was sent twice and takes none.
    progress("Placing the rows", 0.0)
    counted = hints["stamps"].seconds if hints["stamps"] and hints["stamps"].monotonic else hints["counter"]
    filler = assign_filler(recording, suspects, evidence, model.prior, grid, counted)
    timed = np.flatnonzero(filler.timed)
    sequence, timed_hints = recording.sequence[timed], hints.take(timed)

    # Prior x evidence: the law is fitted to this recording, and gives the posterior of each gap.
    law = fit_law(candidates(model.law), filler.evidence, np.diff(sequence, prepend=-1) > 0, grid)
    gaps = GapPosterior(filler.evidence, sequence, law.chain(grid), grid, model.calibration.information)

    # x hints: they speak of sums of gaps, so each in turn weighs the rows' positions in time.
    if hints.that(Trait.POSITIONS):
        content, rearranged = PositionTransitions.of(gaps.pmfs, sequence, grid), recording is not data.recording
        positions = PositionModel(content, gaps, recording.input_rows[timed], rearranged)
        for _, hint in hints:
            positions = hint.weigh(positions, timed_hints)
        line, found = timeline_from_positions(positions), positions.notes
    else:
        line, found = timeline_from_gaps(gaps, hints["rate"]), ()
    notes += [*hints.notes, *found, *timed_hints.describe(line, recording.input_rows[timed])]
    notes += recording.describe_vague(gaps.vague[np.cumsum(filler.timed) - 1], line.p_lost is not None)
    if moved := int(arrangement.moved.sum()):
        done = "were put back in order" if hints["reorder"] else "keep their places; --reorder puts them back in order"
        notes.append(f"{moved:,} rows arrived out of order, and {done}")

    rate, unit = (1 / line.step, "seconds") if hints.that(Trait.SECONDS) else (None, "steps")
    facts: dict[str, Any] = {"law": law.name, "law_parameters": law.describe(), "carried": gaps.information}
    facts |= {"notes": tuple(notes), "rate": rate, "unit": unit}
    clocks, reorder = (data.hints["anchors"] or data.hints["stamps"], data.hints["stamps"]), bool(hints["reorder"])
    steady, showing = grid.lattice and data.stream.steady, timed_hints.showing_losses(line, sequence)
    grounds = Grounds(showing, model.calibration.noticed, (*hints.values,), steady)
    origin: tuple[Grounds, Stream, tuple[str, ...]] = grounds, data.stream, data.markers
    timing = assemble(data.recording, arrangement, filler, line, gaps.vague, clocks, reorder, *origin, **facts)
    if not np.isfinite(timing.time_est).all() or np.isnan([timing.time_low, timing.time_high]).any():
        raise StrodeError("the times came out as not finite; look for extreme values in the data or the hints")
    if gaps.information < WEAK:
        left = "the hints alone" if hints.that(Trait.POSITIONS) else "even spacing"
        message = f"the content carries next to no timing, so these times are little more than {left}"
        warnings.warn(message, WeakTimingWarning, stacklevel=3)
    return replace(timing, _basis=ModelBasis(**vars(timing._basis), model=model))


def fit_and_infer(
    stream: Stream, hints: Hints, columns: Sequence[Hashable] | None, settings: Settings, needs_signal: bool = True
) -> Timing:
    model = fit(prepare(stream, hints, columns, needs_signal).arranged(), settings)
    return infer(model, prepare(stream, hints, model), settings.budget.progress)


def _under_law(law: str, data: Dataset) -> Dataset:
    """Only a steady clock has samples to count. A counter that was found, and not asked for, is then left aside."""
    hints = data.hints
    if law == Drops.name:
        return data
    if counts := [name for name in hints.that(Trait.COUNTS) if name not in hints.suggested]:
        raise StrodeError(
            f"{hints.flags(*counts[::-1])} can count samples only on a steady clock, which contradicts --gaps {law}"
        )
    unused = hints.that(Trait.COUNTS)
    notes = (
        *hints.notes,
        *(f"the {name} was left aside, since it can count only on a steady clock" for name in unused),
    )
    return data._replace(hints=replace(hints.without(*unused), notes=notes))
