"""Everything that an interrupted fit needs to go on to the same result."""

import copy
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from strode.errors import StrodeError
from strode.io.model_file import read_model, write_model
from strode.training import distributed
from strode.training.optimiser import Optimiser


@dataclass
class TrainingState:
    """How far training has come. `stale` counts the checks since the best one."""

    step: int = 0
    stale: int = 0
    best_loss: float = math.inf
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    def note(self, loss: float, network: nn.Module) -> None:
        self.stale += 1
        if -math.inf < loss < self.best_loss:
            self.stale, self.best_loss, self.best_weights = 0, loss, copy.deepcopy(network.state_dict())


class Checkpoint:
    """A fit may train several networks in turn. When it is run again, each takes up the state that it had reached.

    `job` names the data, seed and settings, so that one fit never goes on from another's state.
    `earlier_job` is the name that an earlier release gave the same job.
    """

    def __init__(self, path: Path, job: str, earlier_job: str | None = None) -> None:
        self._path, self._stage, self.of_earlier_job = path, -1, False
        self._settings: dict[str, Any] = {"kind": "checkpoint", "job": job}
        self._tensors: dict[str, Tensor] = {}
        if path.exists():
            settings, tensors = read_model(path, "checkpoint")
            self.of_earlier_job = settings["job"] == earlier_job
            if settings["job"] not in (job, earlier_job):
                raise StrodeError(f"{path} is a checkpoint for other data or settings; remove it or name another")
            self._settings, self._tensors = settings, {name: tensor.clone() for name, tensor in tensors.items()}

    def resume(self, networks: nn.Module, optimiser: Optimiser) -> TrainingState:
        """Begin the next training."""
        self._stage += 1
        if self._key("standing") not in self._settings:
            return TrainingState()
        parts: dict[str, dict[str, Tensor]] = {"best": {}}
        for key, tensor in self._tensors.items():
            part, _, name = key.rpartition(":")[2].partition("/")
            if name and key == self._key(f"{part}/{name}"):
                parts.setdefault(part, {})[name] = tensor
        torch.set_rng_state(self._tensors[self._key("generator")])
        networks.load_state_dict(parts.pop("now"))
        state = TrainingState(**self._settings[self._key("standing")], best_weights=parts.pop("best"))
        optimiser.load({int(key): own for key, own in parts.items()})
        return state

    def save(self, networks: nn.Module, optimiser: Optimiser, state: TrainingState) -> None:
        if not distributed.is_leader():
            return
        parts = {
            "now": networks.state_dict(),
            "best": state.best_weights,
            **{str(index): own for index, own in optimiser.state.items()},
        }
        tensors = {f"{part}/{name}": tensor for part, own in parts.items() for name, tensor in own.items()}
        tensors["generator"] = torch.get_rng_state()
        self._tensors |= {self._key(name): tensor.to("cpu", copy=True) for name, tensor in tensors.items()}
        counts = {"step": state.step, "stale": state.stale, "best_loss": state.best_loss}
        self._settings[self._key("standing")] = counts
        write_model(self._path, self._settings, self._tensors)

    def _key(self, name: str) -> str:
        return f"{self._stage}:{name}" if self._stage else name
