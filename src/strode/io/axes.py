"""Arrays whose axes the user names."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from strode.errors import StrodeError

AXES = ("sequence", "time", "y", "x", "channel")
SPELLINGS = {"colour": "channel", "color": "channel"}


def axis_names(axes: str | Sequence[str]) -> list[str]:
    names = [str(name).strip().lower() for name in (axes.split(",") if isinstance(axes, str) else axes)]
    names = [SPELLINGS.get(name, name) for name in names]
    if not {"time"} <= set(names) <= set(AXES) or len(set(names)) < len(names) or ("x" in names) != ("y" in names):
        raise StrodeError(
            f"--axes must name time, and may name sequence, y with x, and colour or channel, each once; got {axes!r}"
        )
    return names


def arranged(array: NDArray[Any], names: list[str]) -> NDArray[Any]:
    """A view with all five axes, in the order of `AXES`."""
    if array.ndim != len(names):
        raise StrodeError(f"--axes names {len(names)} axes, and the array has shape {array.shape}")
    ordered = array.transpose([names.index(axis) for axis in AXES if axis in names])
    return np.expand_dims(ordered, [place for place, axis in enumerate(AXES) if axis not in names])
