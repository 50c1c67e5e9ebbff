"""Advection: a neural ODE on the picture's plane, whose one solution carries a frame over every possible gap.

It suits scenes that always move in the same way, such as a turning object, and needs only two frames in a row.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import grid_sample, pad

from strode.data import Grid, Ints, Picture, VideoSignal
from strode.ode.runge_kutta import solve

SIDE = 32
BLUR = 0.7
FIELD_WIDTH = 32
SOLVER_STEPS = 10
LEAST_MISFIT = 0.003
"""As a share of a frame's variance. Interpolation alone leaves about this much."""
KNOTS = 17
PAIRS_AT_ONCE = 32


class VelocityField(nn.Module):
    """Places run from -1 to 1 across `window`, which is (left, top, right, bottom) in shares of the frame.

    The field is attached to the frame (`attachment` 0), to the subject's centre of mass (1), or in between.
    `pace` is one mean gap, or one tick, in the ODE's own time. Neighbouring pixels err together, so a frame counts
    as `sharpness` observations, far fewer than it has pixels.
    """

    window: Tensor
    pace: Tensor
    sharpness: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("window", torch.tensor([0.0, 0.0, 1.0, 1.0]))
        self.register_buffer("pace", torch.ones(()))
        self.register_buffer("sharpness", torch.tensor(12.0))
        # At 0 nothing is interpolated, so the misfit has a ridge there, and training could fall off the wrong side.
        self.attachment = nn.Parameter(torch.tensor(0.5))
        self.linear, self.hidden = nn.Linear(2, 2), nn.Linear(2, FIELD_WIDTH)
        self.bend = nn.Linear(FIELD_WIDTH, 2, bias=False)
        for weight in (*self.linear.parameters(), self.bend.weight):
            nn.init.zeros_(weight)

    def origins(self, places: Tensor, gaps: Tensor) -> Tensor:
        """Where the content now at `places` (place, 2) was, each of `gaps` ago: (gap, place, 2)."""

        def field(place: Tensor) -> Tensor:
            velocity: Tensor = self.linear(place) + self.bend(self.hidden(2 * place).tanh()) / FIELD_WIDTH
            return velocity

        longest = gaps.max().clamp(min=1e-6)
        solution = solve(field, places, -(longest * self.pace).expand(len(places)), SOLVER_STEPS)
        return solution.at(gaps / longest).permute(2, 0, 1)

    def forward(self, pairs: Tensor, origins: Tensor, part: Tensor | float = 1.0) -> Tensor:
        """Log-likelihoods (pair, gap) of thumbnails (pair, 2, y, x), given the `origins` of the `disc`.

        `part` weighs the places.
        """
        earlier, later = (side / 255 for side in pairs.unbind(1))
        shift = self.attachment * centre_of_mass(earlier)[:, None, None]
        earlier = _read(earlier[:, None], lattice(SIDE, SIDE).to(shift) + shift)[:, 0]
        later = _read(later[:, None], disc().to(shift) + shift)[:, 0]
        # Every pair is carried alike, so the pairs are the channels of one picture.
        carried = _read(earlier[None], origins[None])[0]
        inside = (1 + SIDE * (1 - origins.detach().abs().amax(-1))).clamp(0, 1) * part
        misfit = ((carried - later).square() * inside).sum(-1) / (inside.sum(-1) + 1e-6)
        relative = misfit / (later.var(-1) + 1e-4) + LEAST_MISFIT
        return -self.sharpness / 2 * inside.mean(-1) * relative.log()

    def log_likelihoods(self, signal: VideoSignal, grid: Grid, prior: Tensor) -> Tensor:
        origins = self.origins(disc().to(self.pace), self.pace.new_tensor(grid.values[:-1]))
        (pairs, pair_of), scores = self.pairs(signal), []
        while batch := list(islice(pairs, PAIRS_AT_ONCE)):
            scores.append(self(torch.from_numpy(np.stack(batch)).to(self.pace.device), origins).cpu())
        # Past the grid's reach, one frame says nothing of the next.
        return pad(torch.cat(scores), (0, 1))[torch.from_numpy(pair_of)]

    def pairs(self, signal: VideoSignal) -> tuple[Iterator[Picture], Ints]:
        """The thumbnails (2, y, x) on either side of each distinct gap, and each row's place among them."""
        return signal.across_gaps(lambda earlier, later: np.stack([self.thumbnail(earlier), self.thumbnail(later)]))

    def thumbnail(self, picture: Picture) -> Picture:
        import cv2

        left, top, right, bottom = (self.window.cpu().numpy() * np.tile(picture.shape[::-1], 2)).round().astype(int)
        part = picture[top : max(bottom, top + 1), left : max(right, left + 1)]
        small = cv2.resize(part, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        return np.asarray(cv2.GaussianBlur(small, (5, 5), BLUR), np.uint8)

    @torch.no_grad()
    def carry(self, picture: Picture, gaps: Tensor) -> Tensor:
        """A grey picture as it would be after each gap, (gap, y, x). The field is smooth, so few places are solved."""
        corner, extent = 2 * self.window[:2] - 1, self.window[2:] - self.window[:2]
        shift = self.attachment * centre_of_mass(torch.from_numpy(self.thumbnail(picture)).to(corner)[None] / 255)
        knots = (lattice(KNOTS, KNOTS).flatten(0, 1).to(corner) / (1 - 1 / KNOTS) - corner) / extent - 1
        origins = (self.origins(knots - shift, gaps.to(corner)) + shift + 1) * extent + corner
        pixels = lattice(*picture.shape).to(corner).expand(len(gaps), -1, -1, -1)
        places = grid_sample(origins.mT.unflatten(-1, (KNOTS, KNOTS)), pixels, align_corners=True).movedim(1, -1)
        return _read(torch.from_numpy(picture).to(corner).expand(len(gaps), 1, -1, -1), places)[:, 0].cpu()


def lattice(height: int, width: int) -> Tensor:
    """The centres of the pixels, (y, x, 2)."""
    xs, ys = ((2 * torch.arange(side) + 1) / side - 1 for side in (width, height))
    return torch.stack(torch.meshgrid(xs, ys, indexing="xy"), -1)


def disc() -> Tensor:
    """The pixels that are scored, (place, 2). A corner would leave the window at any turn."""
    places = lattice(SIDE, SIDE).flatten(0, 1)
    return places[places.norm(dim=-1) < 1 - 1 / SIDE]


def centre_of_mass(thumbnails: Tensor) -> Tensor:
    """Of whatever differs from the commonest shade."""
    pixels = thumbnails.flatten(1)
    mass = (pixels - pixels.median(1, keepdim=True).values).abs() + 1e-6
    return mass @ lattice(SIDE, SIDE).flatten(0, 1).to(mass) / mass.sum(1, keepdim=True)


def _read(pictures: Tensor, places: Tensor) -> Tensor:
    return grid_sample(pictures, places, padding_mode="border", align_corners=False)
