"""The optical flow across a signal's gaps. It is most of a video's cost, so both sources share one pass."""

from collections.abc import Iterator

import numpy as np
import torch
from torch.nn.functional import adaptive_avg_pool2d

from strode.content.motion.optical_flow import CHANGE, SHIFT_X, SHIFT_Y, TEXTURE, Field, measure
from strode.data import Floats, Ints, Picture, VideoSignal

REGIONS = (3, 4)


def fields_of(signal: VideoSignal) -> tuple[Iterator[Field], Ints]:
    """As `across_gaps` gives them. The fields are too large to keep, but their regions' shifts stay on the signal."""
    shifts = signal.measurements["shifts"] = list[Floats]()

    def measure_and_keep(earlier: Picture, later: Picture) -> Field:
        field = measure(earlier, later)
        shifts.append(_pooled(field))
        return field

    return signal.across_gaps(measure_and_keep)


def region_shifts(signal: VideoSignal) -> Floats:
    """(row, axis * region), in pixels."""
    measured, pair_of = signal.across_gaps(lambda earlier, later: _pooled(measure(earlier, later)))
    kept = signal.measurements.get("shifts", [])
    return np.stack(kept if len(kept) > pair_of.max() else list(measured))[pair_of]


def _pooled(field: Field) -> Floats:
    """Each region's mean optical flow, in which edges that moved count most."""
    cells = torch.from_numpy(field).double()
    weight = (cells[TEXTURE] * (cells[CHANGE] + 1) + 1e-3)[None]
    shifts = adaptive_avg_pool2d(cells[[SHIFT_X, SHIFT_Y]] * weight, REGIONS) / adaptive_avg_pool2d(weight, REGIONS)
    return shifts.flatten().numpy()
