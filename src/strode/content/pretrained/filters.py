"""Closed-form tests of every gap under an autoregression: how well do the two sides join, with k samples between?

Everything is batched over filters. `steps` is always (filter, dimension, row): the change over the gap before each row.
A filter of one dimension reads one component, and one of several is a vector autoregression.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

CHUNK_CELLS = 200_000
"""Products are taken in pieces that stay in the processor's cache."""


def windows(steps: Tensor, before: int, after: int) -> Tensor:
    """(filter, lag and dimension, row): the steps around each row, oldest first, and zero past the ends."""
    return pad(steps, (before, after)).unfold(2, steps.shape[2], 1).transpose(1, 2).flatten(1, 2)


def running_mean(values: Tensor, first: int, last: int) -> Tensor:
    """Along the last axis, the mean from `first` to `last` rows ahead. The values at the ends are continued."""
    reach, rows = max(-first, last, 0), values.shape[-1]
    ends = values[..., :8].mean(-1, keepdim=True), values[..., -8:].mean(-1, keepdim=True)
    early, late = (end.expand(*end.shape[:-1], reach + 1) for end in ends)
    sums = torch.cat([early, values, late], -1).cumsum(-1, dtype=torch.float64)
    total = sums.narrow(-1, reach + 1 + last, rows) - sums.narrow(-1, reach + first, rows)
    return total.to(values.dtype) / (last - first + 1)


def regress(lags: Tensor, weights: Tensor, dimensions: int, used: int) -> Tensor:
    """The taps (filter, dimension, lag and dimension) that turn `lags` into uncorrelated prediction errors.

    This is weighted least squares on the `used` latest lags. The errors have a weighted mean square of 1.
    """
    recent = lags[:, -(used + 1) * dimensions :]
    moments = (recent * (weights / weights.sum(1, keepdim=True).clamp(min=1e-30))[:, None]) @ recent.mT
    ridge = 1e-9 * moments.diagonal(dim1=1, dim2=2).mean(1) + 1e-12
    root = torch.linalg.cholesky_ex(moments + ridge[:, None, None] * torch.eye(moments.shape[1])).L
    last = torch.eye(moments.shape[1], dtype=lags.dtype)[-dimensions:].expand(len(lags), -1, -1)
    taps = torch.linalg.solve_triangular(root, last, upper=False, left=False)
    return pad(taps, (lags.shape[1] - recent.shape[1], 0))


class GapFilters(NamedTuple):
    """An autoregression on the steps, and for each count of missing samples the errors that the next rows then have."""

    taps: Tensor
    whitening: Tensor
    """(filter, count, error, lag and dimension): from the steps around a gap to independent errors of unit variance."""
    log_determinants: Tensor
    """(filter, count, 1): half that of the errors' covariance, which is the price of assuming missing samples."""

    @classmethod
    def of(cls, taps: Tensor, counts: list[int]) -> Self:
        """`counts` rise from 0. The missing samples are integrated out."""
        filters, dimensions, size = taps.shape
        on_levels = pad(taps, (dimensions, 0)) - pad(taps, (0, dimensions))
        shifts = range(0, size, dimensions)
        band = torch.cat([pad(on_levels, (shift, size - dimensions - shift)) for shift in shifts], 1)
        on_past, on_future = band.split(size, 2)
        # One sample on, the latest rows are `advance` times the rows before, plus `noise` times a fresh error.
        noise, identity = torch.linalg.inv_ex(taps[..., -dimensions:]).inverse, torch.eye(size, dtype=taps.dtype)
        advance = torch.cat([identity[dimensions:].expand(filters, -1, -1), -noise @ on_levels[..., :size]], 1)
        forecasts = [on_past]
        for _ in range(counts[-1]):
            forecasts.append(forecasts[-1] @ advance)
        forecast = torch.stack(forecasts, 1)
        effects = forecast[:, :-1, :, -dimensions:] @ noise[:, None]
        covariances = pad((effects @ effects.mT).cumsum(1), (0, 0, 0, 0, 1, 0))[:, counts] + identity
        roots = torch.linalg.cholesky_ex(covariances).L
        both = torch.cat([forecast[:, counts], on_future[:, None].expand(-1, len(counts), -1, -1)], 3)
        on_steps = -both.unflatten(3, (-1, dimensions)).cumsum(3)[:, :, :, :-1].flatten(3)
        whitening = torch.linalg.solve_triangular(roots, on_steps, upper=False)
        log_determinants = roots.diagonal(dim1=2, dim2=3).log().sum(2, keepdim=True)
        return cls(taps.float(), whitening.float().contiguous(), log_determinants.float())

    @property
    def order(self) -> int:
        """In rows."""
        return self.taps.shape[2] // self.taps.shape[1]

    def around(self, steps: Tensor) -> Tensor:
        """The windows that the other methods read."""
        return windows(steps, self.order - 1, self.order - 1)

    def errors(self, around: Tensor) -> Tensor:
        """(filter, dimension, row): the error in predicting each step from those before it."""
        return self.taps @ around[:, : self.taps.shape[2]]

    def backward_errors(self, around: Tensor) -> Tensor:
        """Likewise from those after it. One dimension has the same autoregression in both directions."""
        return self.taps.flip(2) @ around[:, -self.order :]

    def artefact_scores(self, around: Tensor) -> Tensor:
        """(filter, 2, row): for one dimension, the size of a level step and of a spike, in standard errors."""
        joined, centre = self.whitening[:, 0], self.order - 1
        shapes = torch.stack([joined[..., centre], joined[..., centre] - joined[..., centre + 1]], 1)
        return (shapes / shapes.square().sum(2, keepdim=True).sqrt()) @ joined @ around

    def energies(self, around: Tensor) -> Tensor:
        """(filter, count, row): the summed squares of the errors after each gap."""
        counts, size = self.whitening.shape[1:3]
        energies, rows = around.new_empty(len(around), counts, around.shape[2]), CHUNK_CELLS // (counts * size)
        together = max(1, rows // around.shape[2])
        for matrix, own, out in zip(*(p.split(together) for p in (self.whitening, around, energies)), strict=True):
            for part, target in zip(own.split(rows, 2), out.split(rows, 2), strict=True):
                target.copy_((matrix.flatten(1, 2) @ part).square_().unflatten(1, (counts, size)).sum(2))
        return energies

    def log_ratios(self, energies: Tensor, scale: Tensor) -> Tensor:
        """The log-likelihood of each count above 0 against none, for errors of the local `scale` (filter, 1, row)."""
        return (energies[:, :1] - energies[:, 1:]).div_(2 * scale.square()).sub_(self.log_determinants[:, 1:])
