"""Users may pass tensors, and most of the package must not import torch."""

import sys
from typing import Any


def untensored(data: Any) -> Any:
    """A tensor as a NumPy array, and anything else as it is. There can be no tensor until torch is imported."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(data, torch.Tensor):
        return data
    is_narrow = data.is_floating_point() and data.element_size() < 4
    return (data.float() if is_narrow else data).numpy(force=True)
