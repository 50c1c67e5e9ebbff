"""Between tensors and arrays. Most of the package must not import torch."""

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

if TYPE_CHECKING:
    from torch import Tensor


def untensored(data: Any) -> Any:
    """A tensor as a NumPy array, and anything else as it is. There can be no tensor until torch is imported."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(data, torch.Tensor):
        return data
    is_narrow = data.is_floating_point() and data.element_size() < 4
    return (data.float() if is_narrow else data).numpy(force=True)


def arrays_of(tensors: Mapping[str, "Tensor"]) -> dict[str, NDArray[Any]]:
    """Copies, which further training leaves as they are."""
    return {name: tensor.numpy(force=True).copy() for name, tensor in tensors.items()}


def tensors_of(arrays: Mapping[str, NDArray[Any]]) -> dict[str, "Tensor"]:
    import torch

    return {name: torch.tensor(array) for name, array in arrays.items()}
