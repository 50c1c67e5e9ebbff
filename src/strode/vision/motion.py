"""Motion evidence: every followed point gives an opinion on its gap, and those that move most clearly count most."""

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from strode.gaps.grid import Grid
from strode.recording import Signal
from strode.training.thinning import one_bump
from strode.vision.fields import CHANGE, SHIFT_X, SHIFT_Y, TEXTURE, UNEXPLAINED
from strode.vision.tracks import REACH, STEPS, Tracks, follow

WIDTH = 32
HEADS = 4
JUDGES = 3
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
    level, own = sizes[..., REACH - 1 : REACH + 2].mean(-1, keepdim=True), shifts[..., REACH, None]
    near, far = (shifts[..., [REACH - lag, REACH + lag]].mean(-1, keepdim=True) for lag in (1, 2))
    alike = (shifts * own.conj()).real / (sizes + size(own)).exp()
    # How far each shift is from its neighbour's, if the two gaps are in each ratio.
    misfits = [size(shifts[..., 1:] / ratio**0.5 - shifts[..., :-1] * ratio**0.5) for ratio in RATIOS]
    misfits += [size(own / length - guess) for length in LENGTHS for guess in (near, (4 * near - far) / 3)]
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


class Judge(nn.Module):
    def __init__(self, lattice: bool) -> None:
        super().__init__()
        self.read = nn.Sequential(nn.Linear(FEATURES, WIDTH), nn.SiLU(), nn.Linear(WIDTH, WIDTH + HEADS))
        self.emit = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.SiLU(), nn.Linear(WIDTH, 4 if lattice else 2))

    def forward(self, features: Tensor, grid: Grid) -> Tensor:
        """Evidence (gap, bin)."""
        opinions, claims = self.read(features).split([WIDTH, HEADS], -1)
        pooled = (silu(opinions).unflatten(-1, (HEADS, -1)) * claims.softmax(1).unsqueeze(-1)).sum(1)
        outputs: Tensor = self.emit(3 * pooled.flatten(1))
        if grid.lattice:
            # Long gaps are rare in training, so they share a few numbers.
            gaps = grid.points.to(outputs)
            return 2 * outputs @ torch.stack([gaps > 1, gaps > 2, gaps > 3, (gaps / 4).clamp(min=1).log()])
        return one_bump(outputs, grid)


class Motion(nn.Module):
    """Several judges, trained apart, since one alone is erratic on a short video."""

    def __init__(self, lattice: bool) -> None:
        super().__init__()
        self.sizes = {"lattice": lattice}
        self.members = nn.ModuleList(Judge(lattice) for _ in range(JUDGES))

    def judges(self) -> list[Judge]:
        return [member for member in self.members if isinstance(member, Judge)]

    @torch.no_grad()
    def evidence(self, signal: Signal, grid: Grid, masses: Tensor) -> Tensor:
        """The mean of every judge's forward and backward reading."""
        parts = []
        for tracks in follow(signal):
            readings = (track_features(way).to(next(self.parameters()).device) for way in (tracks, tracks.reversed()))
            parts.append(torch.stack([judge(way, grid) for way in readings for judge in self.members]).mean(0).cpu())
        return torch.cat(parts)
