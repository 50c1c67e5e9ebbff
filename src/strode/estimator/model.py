"""Everything that fitting learns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from strode.dynamics.flow import Flow
from strode.dynamics.linear import WINDOW_ROWS, Autoregression
from strode.gaps.catalogue import candidates
from strode.gaps.grid import Grid, summed_masses
from strode.hints import Hints
from strode.progress import Progress
from strode.recognition.network import Recognition
from strode.recording import Flags, Floats, Recording, Signal
from strode.timeline.blend import Blend
from strode.timeline.blend_fitting import fit_blend
from strode.timeline.filler import suspected_filler
from strode.timeline.rests import at_rest
from strode.timeline.slots import assign_slots
from strode.timeline.stillness import faint_frames
from strode.timeline.summary import infer_timing
from strode.timing import Timing
from strode.training.holdout import FEWEST_GAPS, LONGEST_STRETCH, spread_sample
from strode.training.thinning import MOST_SPANNED, QUESTIONS, Quiz, make_quiz
from strode.vision.current import Current
from strode.vision.motion import Motion

Source = Flow | Recognition | Autoregression | Motion | Current
SOURCES: dict[str, Callable[..., Source]] = {
    "flow": Flow,
    "recognition": Recognition,
    "linear": Autoregression,
    "motion": Motion,
    "current": Current,
}
CHUNK_ROWS, CHUNK_MARGIN = 50_000, 320
LONG_ROWS, PLAIN_SHARE = 50_000, 0.99
"""On a long recording whose hidden rows were as good as all found, one reading by recognition does for four."""


@dataclass(frozen=True)
class Model:
    columns: tuple[str, ...]
    centre: Floats
    spread: Floats
    law: str
    grid: Grid
    masses: Tensor
    """The gap law as the sources assume it. The timeline fits its own to each recording."""
    sources: dict[str, Source]
    blend: Blend
    fitted_on: str

    @property
    def reads_frames(self) -> bool:
        return any(isinstance(source, Motion | Current) for source in self.sources.values())

    def infer(self, recording: Recording, hints: Hints, progress: Progress) -> Timing:
        suspects = suspected_filler(recording)
        real, blend = recording.without(suspects), self.blend
        if real.gap_count < FEWEST_GAPS:
            note = "too few rows to check the model on, so it is trusted as it was fitted"
            recording = replace(recording, notes=(*recording.notes, note))
        elif real.fingerprint != self.fitted_on:
            # Another recording may be noisier, or something else altogether. All its rows are held out.
            progress("Weighing the evidence", 0.0)
            asked = spread_sample(len(real.values), QUESTIONS // 2, LONGEST_STRETCH)
            blend = weigh(self.sources, make_quiz(self.signal(real), asked), self.grid, self.masses, len(asked))
        return replace(self, blend=blend).infer_as_weighed(recording, suspects, hints, progress)

    def infer_as_weighed(self, recording: Recording, suspects: Flags, hints: Hints, progress: Progress) -> Timing:
        evidence = self.evidence(self.signal(recording.without(suspects)), progress)
        progress("Placing the rows", 0.0)
        slots = assign_slots(recording, suspects, evidence, self.masses, self.grid, hints)
        timing = infer_timing(recording, slots, candidates(self.law), self.grid, hints, self.blend.carried)
        return replace(timing, _basis=replace(timing._basis, model=self))

    def evidence(self, signal: Signal, progress: Progress) -> Tensor:
        """Read in chunks, whose margins are wider than any source can see."""
        evidence = torch.empty(len(signal), self.grid.size)
        hurried = len(signal) > LONG_ROWS and self.blend.carried > PLAIN_SHARE
        for start in range(0, len(signal), CHUNK_ROWS):
            progress("Reading the gaps", start / len(signal))
            # The linear source counts its windows from the start of a sequence.
            first = max(0, start - CHUNK_MARGIN)
            rows = np.arange(
                first - signal.before[first] % WINDOW_ROWS, min(len(signal), start + CHUNK_ROWS + CHUNK_MARGIN)
            )
            chunk = signal.take(rows, signal.sequence[rows])
            readings = {
                name: read(self.sources[name], chunk, self.grid, self.masses, hurried) for name in self.blend.weights
            }
            part = self.blend.apply(readings, self.grid, len(chunk), chunk.footage and faint_frames(chunk.values))
            part[torch.from_numpy(at_rest(chunk))] = 0
            evidence[start : start + CHUNK_ROWS] = part[start - rows[0] :][:CHUNK_ROWS]
        return evidence

    def signal(self, recording: Recording) -> Signal:
        return Signal.of(recording, self.centre, self.spread)

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """Settings for JSON, and tensors."""
        settings = {
            "columns": list(self.columns),
            "centre": self.centre.tolist(),
            "spread": self.spread.tolist(),
            "fitted_on": self.fitted_on,
            "law": self.law,
            "grid": asdict(self.grid),
            "sources": {name: source.sizes for name, source in self.sources.items()},
            "blend": {**asdict(self.blend), "weights": list(self.blend.weights.items())},
        }
        return settings, {"masses": self.masses, **torch.nn.ModuleDict(self.sources).state_dict()}

    @classmethod
    def restore(cls, settings: dict[str, Any], tensors: dict[str, Tensor], device: str) -> Model:
        sources = {name: SOURCES[name](**sizes) for name, sizes in settings["sources"].items()}
        together = torch.nn.ModuleDict(sources)
        together.load_state_dict({name: tensor for name, tensor in tensors.items() if name != "masses"})
        together.to(device).eval()
        centre, spread = torch.tensor([settings["centre"], settings["spread"]], dtype=torch.float64).numpy()
        blend = Blend(**{**settings["blend"], "weights": dict(settings["blend"]["weights"])})
        columns, law, grid = tuple(settings["columns"]), settings["law"], Grid(**settings["grid"])
        return cls(columns, centre, spread, law, grid, tensors["masses"], sources, blend, settings["fitted_on"])


def read(source: Source, signal: Signal, grid: Grid, masses: Tensor, hurried: bool = False) -> Tensor:
    """A source's evidence, discounted by the share of cells that were interpolated at either end of each gap."""
    completeness = torch.from_numpy(signal.completeness).float()
    trust = completeness.minimum(completeness.roll(1)).unsqueeze(1)
    evidence = partial(source.evidence, once=hurried) if isinstance(source, Recognition) else source.evidence
    return evidence(signal, grid, masses).nan_to_num_(0.0, 0.0, 0.0).mul_(trust)


def weigh(sources: dict[str, Source], quiz: Quiz, grid: Grid, masses: Tensor, rows: int) -> Blend:
    """For a recording of so many rows. On a long one, the slow linear source is read only if it adds something."""
    if grid.lattice and "recognition" in sources:
        # On a steady clock the flow adds nothing to recognition, and is slow to read. It still fills gaps.
        sources = {name: source for name, source in sources.items() if name != "flow"}
    return fit_blend(answer(sources, quiz, grid, masses), quiz, grid, masses, "linear" if rows > LONG_ROWS else None)


def answer(sources: dict[str, Source], quiz: Quiz, grid: Grid, masses: Tensor) -> dict[str, Tensor]:
    """Set every source the quiz, telling it how thinning has changed the law.

    What it says at rest is never used, so it is not held against it.
    """
    thinned = quiz.chances @ summed_masses(masses, MOST_SPANNED)
    moving = torch.from_numpy(~at_rest(quiz.signal)).unsqueeze(1)
    return {name: (read(source, quiz.signal, grid, thinned) * moving)[quiz.asked] for name, source in sources.items()}
