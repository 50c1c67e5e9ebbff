"""Everything that fitting learns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor

from strode.dynamics.flow import Flow
from strode.dynamics.linear import Autoregression
from strode.gaps.catalogue import candidates
from strode.gaps.grid import Grid, summed_masses
from strode.progress import Progress
from strode.recognition.network import Recognition
from strode.recording import Floats, Recording, Signal
from strode.timeline.blend import Blend
from strode.timeline.summary import infer_timing
from strode.timing import Timing
from strode.training.thinning import MOST_SPANNED, Quiz

Source = Flow | Recognition | Autoregression
SOURCES: dict[str, Callable[..., Source]] = {"flow": Flow, "recognition": Recognition, "linear": Autoregression}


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

    def infer(self, recording: Recording, rate: float | None, progress: Progress) -> Timing:
        signal = Signal.of(recording, self.centre, self.spread)
        readings = {}
        for done, name in enumerate(self.blend.weights):
            progress("Reading the gaps", done / len(self.blend.weights))
            readings[name] = read(self.sources[name], signal, self.grid, self.masses)
        evidence = self.blend.apply(readings, self.grid, len(signal))
        del readings
        progress("Placing the rows", 0.0)
        return infer_timing(recording, evidence, candidates(self.law), self.grid, rate, self.blend.carried)

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """Settings for JSON, and tensors."""
        settings = {
            "columns": list(self.columns),
            "centre": self.centre.tolist(),
            "spread": self.spread.tolist(),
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
        grid = Grid(**settings["grid"])
        return cls(tuple(settings["columns"]), centre, spread, settings["law"], grid, tensors["masses"], sources, blend)


def read(source: Source, signal: Signal, grid: Grid, masses: Tensor) -> Tensor:
    """A source's evidence, discounted by the share of cells that were interpolated at either end of each gap."""
    completeness = torch.from_numpy(signal.completeness).float()
    trust = completeness.minimum(completeness.roll(1)).unsqueeze(1)
    return source.evidence(signal, grid, masses).nan_to_num_(0.0, 0.0, 0.0).mul_(trust)


def answer(source: Source, quiz: Quiz, grid: Grid, masses: Tensor) -> Tensor:
    """A source's evidence on the quiz's asked rows, told how thinning has changed the law."""
    return read(source, quiz.signal, grid, quiz.chances @ summed_masses(masses, MOST_SPANNED))[quiz.asked]
