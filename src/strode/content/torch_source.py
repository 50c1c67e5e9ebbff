"""A source of evidence that is a torch network."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, Self

import torch
from torch import Tensor, nn

from strode.content.source import EvidenceSource
from strode.data import Floats, Grid, Singles
from strode.io.model_file import Arrays
from strode.support.tensors import arrays_of, tensors_of
from strode.training.setting import seeded


class TorchSource(nn.Module, EvidenceSource):
    """Its `state_dict` is what is saved, and `sizes` holds its constructor's arguments."""

    @abstractmethod
    def log_likelihoods(self, signal: Any, grid: Grid, prior: Tensor) -> Tensor:
        """`evidence`, as a tensor on the CPU."""

    def evidence(self, signal: Any, grid: Grid, prior: Floats) -> Singles:
        with seeded(0), torch.no_grad():
            return self.log_likelihoods(signal, grid, torch.tensor(prior)).numpy()

    def arrays(self) -> Arrays:
        return arrays_of(self.state_dict())

    @classmethod
    def restore(cls, sizes: Mapping[str, Any], arrays: Arrays, device: str) -> Self:
        with seeded(0):
            source = cls(**sizes)
            source.load_state_dict(tensors_of(arrays))
            return source.to(device).eval()
