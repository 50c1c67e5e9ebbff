"""How far the training of one network has come, and that as a stage of a checkpoint."""

import copy
import math
from dataclasses import dataclass, field
from typing import Self

import torch
from torch import Tensor, nn

from strode.support.tensors import arrays_of, tensors_of
from strode.training.checkpoint import Stage
from strode.training.optimiser import Optimiser


@dataclass
class TrainingState:
    """`stale` counts the checks since the best one."""

    step: int = 0
    stale: int = 0
    best_loss: float = math.inf
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    def note(self, loss: float, network: nn.Module) -> None:
        self.stale += 1
        if -math.inf < loss < self.best_loss:
            self.stale = 0
            self.best_loss = loss
            self.best_weights = copy.deepcopy(network.state_dict())

    def stage(self, networks: nn.Module, optimiser: Optimiser) -> Stage:
        parts = {"now": networks.state_dict(), "best": self.best_weights}
        parts |= {str(number): moments for number, moments in optimiser.state.items()}
        tensors = {f"{part}/{name}": tensor for part, named in parts.items() for name, tensor in named.items()}
        counts = {"step": self.step, "stale": self.stale, "best_loss": self.best_loss}
        return Stage(counts, arrays_of({**tensors, "generator": torch.get_rng_state()}))

    @classmethod
    def resumed(cls, stage: Stage, networks: nn.Module, optimiser: Optimiser) -> Self:
        """Also puts the networks, the optimiser and torch's generator back as they were."""
        torch.set_rng_state(torch.tensor(stage.arrays["generator"]))
        networks.load_state_dict(tensors_of(stage.part("now")))
        numbers = {part for key in stage.arrays if (part := key.partition("/")[0]).isdigit()}
        optimiser.load({int(number): tensors_of(stage.part(number)) for number in numbers})
        return cls(**stage.counts, best_weights=tensors_of(stage.part("best")))
