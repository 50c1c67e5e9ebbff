"""How stamps arise from positions: stamp = offset + period * position + delay, cut to the stamps' resolution."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from strode.data import Floats, Ints
from strode.inference.positions import PositionLikelihood
from strode.training.maximising import maximise

LEAST_SPREAD = 0.1
"""In cells. Positions are whole cells, so nothing sharper can be told."""
WILD_SHARE = 1e-3
MOST_FITTED = 20_000
NATS_TO_LEAVE_NOMINAL = 8.0
TABLE_POINTS = 4001


@dataclass(frozen=True)
class StampClock:
    """The delay is a normal `jitter` plus an exponential `lateness`. They and `width` are in cells."""

    rows: Ints
    earliest: Floats
    """For each of `rows`, the start of the span of seconds that its stamp stands for."""
    piece: Ints
    """For each of `rows`, the stretch between resets that it belongs to."""
    offsets: Floats
    period: float
    width: float
    jitter: float
    lateness: float

    def likelihood(self, count: int, at_end: Floats) -> PositionLikelihood:
        """`at_end` is 1 for rows thought to be at the end of their stamp's span, and 0 for those at its start."""
        start = np.full(count, np.nan)
        start[self.rows] = (self.earliest - self.offsets[self.piece]) / self.period
        early, late = 4 * self.jitter + 8 * self.lateness + 2, 4 * self.jitter + 2
        spreads = torch.tensor([self.jitter, self.lateness], dtype=torch.float64)
        # A table for each edge, since the span between them may be thousands of cells.
        near = np.linspace(-2 * early, 2 * early, TABLE_POINTS)
        far = early * np.geomspace(2, 1e6, 60)
        knots = np.unique(np.concatenate([near, near + self.width, -far, self.width + far]))
        table = _log_likelihood(torch.from_numpy(knots), self.width, spreads).numpy()
        centre = start - self.lateness
        centre[self.rows] += self.width * at_end
        return PositionLikelihood(
            centre,
            start - early,
            start + self.width + late,
            lambda at, cells: np.interp(cells - start[at], knots, table),
        )

    def refitted(self, cells: Floats, nominal: float | None) -> "StampClock":
        """The likeliest clock for drawn positions. A nominal period stays unless the stamps clearly reject it."""
        free, free_fit = self._fitted(cells, self.period, free=True)
        if nominal is None:
            return free
        fixed, fixed_fit = self._fitted(cells, nominal, free=False)
        return free if free_fit > fixed_fit + NATS_TO_LEAVE_NOMINAL else fixed

    def _fitted(self, cells: Floats, period: float, free: bool) -> "tuple[StampClock, float]":
        kept = np.arange(0, len(self.rows), 1 + 2 * (len(self.rows) // MOST_FITTED // 2))
        piece, at = self.piece[kept], cells[self.rows[kept]]
        sizes = np.bincount(piece, minlength=len(self.offsets)).clip(min=1)
        middle = np.bincount(piece, at, len(sizes)) / sizes
        offsets = self.offsets + (self.period - period) * middle
        inside = torch.from_numpy(at - (self.earliest[kept] - offsets[piece]) / period)
        # Every parameter is scaled to have about the same effect on the fit.
        scale, span = self.jitter + self.lateness, np.abs(at - middle[piece]).max() + 1
        lever, reach = torch.from_numpy((at - middle[piece]) / span), scale * np.sqrt(len(kept) / sizes)
        shifts, tilt = (torch.zeros(size, dtype=torch.float64, requires_grad=True) for size in (len(sizes), 1))
        spreads = torch.tensor([self.jitter, self.lateness], dtype=torch.float64).log().requires_grad_()

        def objective() -> Tensor:
            moved = inside + (shifts * torch.from_numpy(reach))[piece] + free * scale * tilt * lever
            return _log_likelihood(moved, self.width, spreads.exp()).mean()

        limits = [[-50.0, 50.0]] * (len(sizes) + 1) + [[math.log(LEAST_SPREAD), math.log(20 * scale)]] * 2
        fit = maximise(objective, [shifts, tilt, spreads], torch.tensor(limits, dtype=torch.float64))
        stretch = period * float(np.clip(free * scale * tilt.item() / span, -0.1, 0.1))
        jitter, lateness = spreads.exp().tolist()
        offsets = offsets + period * reach * shifts.detach().numpy() - stretch * middle
        return replace(self, offsets=offsets, period=period + stretch, jitter=jitter, lateness=lateness), fit * len(
            kept
        )


def _log_likelihood(inside: Tensor, width: float, spreads: Tensor) -> Tensor:
    """The log chance that a row `inside` cells after the start of a span is stamped with that span."""
    jitter, lateness = spreads

    def delay_below(limit: Tensor) -> Tensor:
        late = (
            (jitter / lateness) ** 2 / 2 - limit / lateness + torch.special.log_ndtr(limit / jitter - jitter / lateness)
        )
        below: Tensor = torch.special.ndtr(limit / jitter) - late.clamp(max=0).exp()
        return below

    scale, outside = jitter + lateness + 1, (inside - width / 2).abs().sub(width / 2).clamp(min=0)
    wild = WILD_SHARE * width / (width + scale) / (1 + outside / scale) ** 2
    return torch.log((delay_below(width - inside) - delay_below(-inside)).clamp(min=0) + wild)
