"""The public estimator."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np
import torch

from strode.errors import StrodeError, WeakTimingWarning
from strode.estimator.fitting import fit_model
from strode.estimator.model import Model
from strode.gaps.catalogue import checked_name
from strode.gaps.drops import Drops
from strode.hints import Hints
from strode.io.arrays import Data
from strode.io.atomic import check_outputs, whole_file
from strode.io.columns import Columns, listed
from strode.io.known import HintOptions, Known, check_positive
from strode.io.model_file import encode_model, read_model
from strode.material import Material, columns_of
from strode.progress import Progress, silent
from strode.recording import Recording
from strode.report.findings import silence_note
from strode.timeline.stillness import repeated_frames
from strode.timing import WEAK, Timing
from strode.training.budget import Budget
from strode.training.checkpoint import Checkpoint
from strode.training.setting import checked_device, checked_seed, seeded
from strode.video import Video, recording_of


class Retimer:
    """Learns a recording's dynamics without its times, then infers the times of that or a similar recording.

    `gaps` is the gap law: "auto", "drops", "jitter", "poisson", "hawkes" or "neural". `effort` scales
    the number of training steps. `progress` is called with a stage's name and the share that is done.
    """

    def __init__(
        self,
        gaps: str = "auto",
        *,
        seed: int = 0,
        device: str | torch.device = "cpu",
        effort: float = 1.0,
        progress: Progress | None = None,
    ) -> None:
        check_positive(effort, "--effort")
        self._gaps: str = checked_name(gaps)
        self._seed: int = checked_seed(seed)
        self._budget: Budget = Budget(effort, checked_device(device), progress or silent)
        self._model: Model | None = None
        self._unused: list[str] = []
        self._notes: list[str] = []

    def fit(
        self,
        data: Data | Video,
        *,
        by: Hashable | None = None,
        columns: Sequence[Hashable] | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        **hints: Unpack[HintOptions],
    ) -> Retimer:
        """Learn from a `Video`, or a DataFrame, array or tensor whose rows are in time order.

        `by` names a column that separates independent sequences. `columns` names the signal;
        by default it is every numeric column that is not a clock or a row number.
        `checkpoint` is a file, written as it trains and resumed from.

        The hints are those of `infer`. No time in them reaches training: they are checked, their columns
        are kept out of the signal, and a count of samples implies a steady clock.
        """
        return self._fit_on(Material.of(data, by, columns, Known(**hints)), checkpoint)

    def _fit_on(self, material: Material, checkpoint: str | os.PathLike[str] | None) -> Retimer:
        recording, budget = material.recording, self._budget
        gaps = Drops.name if self._gaps == "auto" and material.hints.counts_samples else self._gaps
        _check_law(gaps, material.hints)
        if checkpoint is not None:
            check_outputs([Path(checkpoint)], recording.frames.paths if recording.frames else ())
            job = json.dumps([recording.fingerprint, gaps, self._seed, float(budget.effort)])
            budget = replace(budget, checkpoint=Checkpoint(Path(checkpoint), job))
        with seeded(self._seed):
            self._model, _ = fit_model(recording, gaps, budget)
        self._unused = [name for name in material.names if name not in recording.columns]
        self._notes = [] if recording.frames else list(recording.notes)
        if gaps != self._gaps:
            self._notes.insert(0, f"chose {gaps}, the only law under which samples can be counted")
        elif gaps == "auto":
            grounds = "from the data" if self._model.blend.weights else "as the law that promises least"
            if recording.frames and self._model.grid.lattice:
                grounds = "as the law of a camera"
            self._notes.insert(0, f"chose {self._model.law} {grounds}; --gaps overrides that")
        return self

    def infer(self, data: Data | Video, *, by: Hashable | None = None, **hints: Unpack[HintOptions]) -> Timing:
        """The timing of `data`, which has the columns that were fitted.

        The hints say what else is known, and may be combined:

        - `rate`: in hertz, the nominal rate under drops, else the mean rate.
        - `duration`: seconds from the first row to the last.
        - `missing`: samples lost between the first row and the last.
        - `stamps`, `counter`, `anchors`: unreliable times, a sample counter, and trusted times on a few rows.
          Each is a column's name, or one value for each row.
        - `time_unit`, `date_format`: how to read stamps and anchors, where that is in doubt.
        """
        model, table, known = self._fitted(), columns_of(data, by), Known(**hints)
        checked = known.read(table)
        _check_law(model.law, checked)
        if model.reads_frames != isinstance(data, Video):
            raise StrodeError(
                f"the model was fitted on {'frames' if model.reads_frames else 'a table'}, and reads nothing else"
            )
        if isinstance(data, Video):
            recording = recording_of(data, table.layout())
            if data.rate and not checked.rate and not checked.reads_clock:
                note = f"seconds come from the container's rate of {data.rate:.6g} Hz; --rate overrides that"
                if repeated_frames(recording).any():
                    note += ", as it should if slower footage was padded to that rate with repeats"
                checked = replace(checked, rate=data.rate, notes=(*checked.notes, note))
        else:
            recording = self._matching(table, known.names_in(table))
        if recording.lengths.max() < 2:
            raise StrodeError("too few rows: no sequence has two, so there is no gap to measure")
        with seeded(0):
            timing = model.infer(recording, checked, self._budget.progress)
        if not np.isfinite([timing.time_est, timing.time_low, timing.time_high]).all():
            raise StrodeError("the times came out as not finite; look for extreme values in the data or the hints")
        if timing.carried < WEAK:
            left = "the hints alone" if checked.counts_samples or checked.reads_clock else "even spacing"
            message = f"the content carries next to no timing, so these times are little more than {left}"
            warnings.warn(message, WeakTimingWarning, stacklevel=2)
        return replace(
            timing, notes=(*self._notes, *timing.notes, *(silence_note(timing) if model.reads_frames else ()))
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model as a safetensors file."""
        settings, tensors = self._fitted().export()
        with whole_file(Path(path)) as draft:
            draft.write_bytes(encode_model({**settings, "unused": self._unused}, tensors))

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], *, device: str | torch.device = "cpu", progress: Progress | None = None
    ) -> Retimer:
        """Open a saved model, ready for `infer`."""
        retimer = cls(device=device, progress=progress)
        settings, tensors = read_model(Path(path))
        try:
            with seeded(0):
                retimer._model = Model.restore(settings, tensors, retimer._budget.device)
            retimer._gaps, retimer._unused = checked_name(settings["law"]), list(settings["unused"])
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            raise StrodeError(f"{path} is damaged: its settings and weights do not make a model") from error
        return retimer

    @property
    def law(self) -> str:
        """The fitted model's gap law."""
        return self._fitted().law

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that the fitted model reads."""
        return self._fitted().columns

    def _fitted(self) -> Model:
        if self._model is None:
            raise StrodeError("this Retimer has no model yet; call fit or load first")
        return self._model

    def _matching(self, table: Columns, hints: list[str]) -> Recording:
        names = [name for name in map(table.match, self.columns) if name is not None]
        known = {*names, *hints, *map(table.match, self._unused)}
        if len(names) < len(self.columns) or any(table.holds_signal(n) for n in table.names if n not in known):
            raise StrodeError(
                f"the model was fitted on other columns: it reads {listed(self.columns)}, "
                f"and the data has {listed(table.names)}"
            )
        return table.exactly(names)


def retime(
    data: Data | Video,
    *,
    gaps: str = "auto",
    by: Hashable | None = None,
    columns: Sequence[Hashable] | None = None,
    seed: int = 0,
    device: str | torch.device = "cpu",
    effort: float = 1.0,
    progress: Progress | None = None,
    **hints: Unpack[HintOptions],
) -> Timing:
    """Fit a `Retimer` to `data`, and infer when each of its rows happened. `Retimer.infer` lists the hints."""
    retimer = Retimer(gaps, seed=seed, device=device, effort=effort, progress=progress)
    return retimer.fit(data, by=by, columns=columns, **hints).infer(data, by=by, **hints)


def _check_law(law: str, hints: Hints) -> None:
    if hints.counts_samples and law != Drops.name:
        flags = hints.named("missing", "counter")
        raise StrodeError(f"{flags} can count samples only on a steady clock, which contradicts --gaps {law}")
