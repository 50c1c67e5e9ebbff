"""What the flow sees on one side of a row, and the rows that it must predict on the other."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from strode.data import Floats, Signal

ROWS_AHEAD = 3
SETTLING_ROWS = 16
VIEWS_PER_CHUNK = 512
RECENT_ROWS = 8
HEADINGS = 4
SUMMARY_ROWS = (16, 64)
PATH_MARKS = (0.5, 1.0, 2.0, 4.0, 7.0, 11.0, 16.0, 24.0)
STRIDE_ROWS = 128
STRIDE_PRIOR_ROWS = 16


def feature_count(components: int) -> int:
    per_component = 2 + RECENT_ROWS + HEADINGS + 2 * len(SUMMARY_ROWS) + len(PATH_MARKS)
    return components * per_component + RECENT_ROWS + 2


class Views(NamedTuple):
    """A view is a row and a direction in time: the rows behind it are read, and the three ahead are predicted."""

    direction: Tensor
    origin: Tensor
    velocity: Tensor
    features: Tensor
    targets: Tensor
    target_variance: Tensor
    target_seen: Tensor

    def pick(self, chosen: Tensor) -> Views:
        return Views(*(part[chosen] for part in self))

    def to(self, device: torch.device) -> Views:
        return Views(*(part.to(device) for part in self))


class Track:
    """A signal in the flow's components, from which views are cut."""

    def __init__(self, signal: Signal, projection: Floats, step_size: Floats, channel_step: Floats) -> None:
        path = signal.values @ projection
        self.path = torch.from_numpy(path).float()
        self.step_size = torch.from_numpy(step_size).float()
        # An interpolated cell is taken to be wrong by about one step.
        self.variance = torch.from_numpy((~signal.observed * channel_step**2) @ projection**2).float()
        self.completeness = torch.from_numpy(signal.completeness).float()
        self.before, self.after = torch.from_numpy(signal.before), torch.from_numpy(signal.after)
        self.stride = torch.from_numpy(_local_stride(path / step_size, signal)).float()

    def origins(self) -> tuple[Tensor, Tensor]:
        """The row and direction of every view.

        None looks back towards a sequence's first rows: trials often start from one state,
        and a backward model would bend time to arrive there.
        """
        backwards, rows = torch.stack([self.after > 0, self.before >= SETTLING_ROWS]).nonzero().T
        return rows, 1 - 2 * backwards

    def views(self, rows: Tensor, direction: Tensor) -> Views:
        behind = torch.where(direction > 0, self.before[rows], self.after[rows])[:, None]
        ahead = torch.where(direction > 0, self.after[rows], self.before[rows])[:, None]
        lags, leads = torch.arange(max(SUMMARY_ROWS) + 1), torch.arange(1, ROWS_AHEAD + 1)
        past = self.path[rows[:, None] - direction[:, None] * torch.minimum(lags, behind)]
        future = rows[:, None] + direction[:, None] * torch.minimum(leads, ahead)

        steps = -past.diff(dim=1) / self.step_size
        present = (lags[1:] <= behind).float()
        offsets = (past[:, :1] - past[:, 1 : HEADINGS + 1]) / self.step_size
        stride = self.stride[rows, None]
        headings = _headings_by_distance(past / self.step_size, stride)
        features = [
            past[:, 0],
            (past[:, 0] / stride).asinh() / 2,
            stride.log(),
            1 - self.completeness[rows, None],
            steps[:, :RECENT_ROWS].asinh().flatten(1) / 2,
            present[:, :RECENT_ROWS] / 2,
            (offsets / (offsets.norm(dim=-1, keepdim=True) + 0.05)).flatten(1),
            headings.flatten(1),
        ]
        for width in SUMMARY_ROWS:
            weights = (present[:, :width] / present[:, :width].sum(1, keepdim=True).clamp(min=1)).unsqueeze(-1)
            features.append(((steps[:, :width].abs() * weights).sum(1) + 0.02).log() / 2 * present[:, :1])
            features.append((past[:, 1 : width + 1].square() * weights).sum(1).sqrt() - 1)
        velocity = direction[:, None] * offsets[:, -1] / behind.clamp(1, HEADINGS)
        seen = (leads <= ahead) & (self.completeness[future] > 0)
        return Views(
            direction.float(),
            past[:, 0],
            velocity,
            torch.cat(features, 1),
            self.path[future],
            self.variance[future],
            seen,
        )


def _headings_by_distance(past: Tensor, stride: Tensor) -> Tensor:
    """The path's direction at fixed distances back along it, which uneven sampling barely changes."""
    travelled = pad(past.diff(dim=1).norm(dim=-1).cumsum(1), (1, 0))
    marks = stride * torch.tensor((0.0, *PATH_MARKS))
    upper = torch.searchsorted(travelled, marks).clamp(1, past.shape[1] - 1)
    start, end = travelled.gather(1, upper - 1), travelled.gather(1, upper)
    share = ((marks - start) / (end - start + 1e-9)).clamp(0, 1).unsqueeze(-1)
    view = torch.arange(len(past))[:, None]
    places = torch.lerp(past[view, upper - 1], past[view, upper], share)
    return -places.diff(dim=1) / marks.diff(dim=1).unsqueeze(-1)


def _local_stride(path: Floats, signal: Signal) -> Floats:
    """The mean distance between rows near each row, leaving out the rows to be predicted."""
    travelled = np.cumsum(np.linalg.norm(np.diff(path, axis=0, prepend=path[:1]), axis=1) * (signal.before > 0))
    rows = np.arange(len(path))

    def within(width: int) -> Floats:
        first, last = rows - np.minimum(signal.before, width), rows + np.minimum(signal.after, width)
        return np.stack([travelled[last] - travelled[first], last - first])

    distance, count = within(STRIDE_ROWS) - within(ROWS_AHEAD)
    typical = np.sqrt(path.shape[1]) / 2
    return np.asarray((distance + STRIDE_PRIOR_ROWS * typical) / (count + STRIDE_PRIOR_ROWS))
