"""Motion evidence: every followed point gives an estimate of its gap, and those that move most clearly count most."""

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from strode.content.motion.optical_flow import CHANGE, SHIFT_X, SHIFT_Y, TEXTURE, UNEXPLAINED
from strode.content.motion.tracks import REACH, STEPS, Tracks
from strode.data import Grid
from strode.training.losses import one_bump

WIDTH = 32
HEADS = 4
SLOWEST = 0.02
"""Pixels. A smaller shift is the flow's own noise."""
FAINTEST = 0.1
RATIOS = (0.5, 1.0, 2.0)
LENGTHS = (1.0, 2.0, 3.0)
FEATURES = 7 * STEPS + len(RATIOS) * (STEPS - 1) + 2 * len(LENGTHS) + 3


def track_features(tracks: Tracks) -> Tensor:
    """(gap, point, FEATURES), all free of the direction in which the point moves."""
    points = tracks.points.float()
    shifts = torch.complex(points[..., SHIFT_X], points[..., SHIFT_Y])

    def size(vectors: Tensor) -> Tensor:
        return (vectors.real.square() + vectors.imag.square() + SLOWEST**2).log() / 2

    sizes = size(shifts)
    level = sizes[..., REACH - 1 : REACH + 2].mean(-1, keepdim=True)
    middle = shifts[..., REACH, None]
    near, far = (shifts[..., [REACH - lag, REACH + lag]].mean(-1, keepdim=True) for lag in (1, 2))
    alike = (shifts * middle.conj()).real / (sizes + size(middle)).exp()
    # How far each shift is from its neighbour's, if the two gaps are in each ratio.
    misfits = [size(shifts[..., 1:] / ratio**0.5 - shifts[..., :-1] * ratio**0.5) for ratio in RATIOS]
    misfits += [size(middle / length - guess) for length in LENGTHS for guess in (near, (4 * near - far) / 3)]
    change, unexplained, texture = ((points[..., part] + FAINTEST).log() for part in (CHANGE, UNEXPLAINED, TEXTURE))
    usual = change[..., REACH - 1 : REACH + 2].mean(-1, keepdim=True)
    overall = (tracks.whole[:, None, :, CHANGE] + FAINTEST).log()
    features = [
        2 * (sizes - level),
        alike,
        *(misfit - level + 0.7 for misfit in misfits),
        3 * (change - usual),
        unexplained - change + 0.5,
        3 * (overall - overall[..., REACH - 1 : REACH + 2].mean(-1, keepdim=True)).expand_as(change),
        (~tracks.present[:, None]).expand_as(change),
        level / 2,
        usual / 2,
        texture[..., REACH, None] / 2,
        # Fast motion blurs a frame, and a long gap does not.
        6 * (texture - texture.mean(-1, keepdim=True)),
    ]
    return torch.cat(features, -1).clamp(-4, 4)


class MotionNetwork(nn.Module):
    def __init__(self, lattice: bool) -> None:
        super().__init__()
        self.read = nn.Sequential(nn.Linear(FEATURES, WIDTH), nn.SiLU(), nn.Linear(WIDTH, WIDTH + HEADS))
        outputs, self.head = (4, _whole_ticks) if lattice else (2, one_bump)
        self.emit = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.SiLU(), nn.Linear(WIDTH, outputs))

    def forward(self, features: Tensor, grid: Grid) -> Tensor:
        """Evidence (gap, bin)."""
        values, scores = self.read(features).split([WIDTH, HEADS], -1)
        pooled = (silu(values).unflatten(-1, (HEADS, -1)) * scores.softmax(1).unsqueeze(-1)).sum(1)
        return self.head(self.emit(3 * pooled.flatten(1)), grid)


def _whole_ticks(outputs: Tensor, grid: Grid) -> Tensor:
    """Long gaps are rare in training, so they share a few outputs."""
    gaps = outputs.new_tensor(grid.points)
    return 2 * outputs @ torch.stack([gaps > 1, gaps > 2, gaps > 3, (gaps / 4).clamp(min=1).log()])
