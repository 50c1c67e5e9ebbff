"""Everything that an interrupted training needs to go on to the same result."""

import copy
import math
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor, nn

from strode.errors import StrodeError
from strode.io.atomic import whole_file
from strode.io.model_file import encode_model, read_model


@dataclass
class Standing:
    """How far training has come. `stale` counts the checks since the best one."""

    step: int = 0
    stale: int = 0
    best_loss: float = math.inf
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    def note(self, loss: float, network: nn.Module) -> None:
        self.stale += 1
        if loss < self.best_loss:
            self.stale, self.best_loss, self.best_weights = 0, loss, copy.deepcopy(network.state_dict())


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    job: str
    """Names the data, seed and settings, so that one training never goes on from another's state."""

    def save(self, networks: nn.Module, optimiser: torch.optim.Optimizer, standing: Standing) -> None:
        tensors = {"generator": torch.get_rng_state()}
        parts = {"now": networks.state_dict(), "best": standing.best_weights, **optimiser.state_dict()["state"]}
        tensors |= {f"{part}/{name}": tensor for part, own in parts.items() for name, tensor in own.items()}
        counts = {"step": standing.step, "stale": standing.stale, "best_loss": standing.best_loss}
        with whole_file(self.path) as draft:
            draft.write_bytes(encode_model({"kind": "checkpoint", "job": self.job, "standing": counts}, tensors))

    def resume(self, networks: nn.Module, optimiser: torch.optim.Optimizer) -> Standing:
        if not self.path.exists():
            return Standing()
        settings, tensors = read_model(self.path, "checkpoint")
        if settings["job"] != self.job:
            raise StrodeError(f"{self.path} is a checkpoint for other data or settings; remove it or name another")
        torch.set_rng_state(tensors.pop("generator"))
        parts: dict[str, dict[str, Tensor]] = {"best": {}}
        for key, tensor in tensors.items():
            part, name = key.split("/")
            parts.setdefault(part, {})[name] = tensor.clone()
        networks.load_state_dict(parts.pop("now"))
        standing = Standing(**settings["standing"], best_weights=parts.pop("best"))
        optimiser.load_state_dict({**optimiser.state_dict(), "state": {int(key): own for key, own in parts.items()}})
        return standing
