"""Closed-form tests of every gap under an autoregression: how well do the two sides join, with k samples between?

Everything is batched over filters. `steps` is always (filter, dimension, row): the change over the gap before each row.
A filter of one dimension reads one component, and one of several is a vector autoregression.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from strode.content.pretrained.arrays import padded
from strode.support.numerics import Reals

CHUNK_CELLS = 160_000
"""Products are taken in pieces that stay in the processor's cache."""


def windows(steps: Reals, before: int, after: int) -> Reals:
    """(filter, lag and dimension, row): the steps around each row, oldest first, and zero past the ends."""
    filters, _, rows = steps.shape
    lagged = sliding_window_view(padded(steps, before, after), rows, axis=2)
    return np.ascontiguousarray(lagged.swapaxes(1, 2)).reshape(filters, -1, rows)


def regress(lags: Reals, weights: Reals, dimensions: int, used: int) -> Reals:
    """The taps (filter, dimension, lag and dimension) that turn `lags` into uncorrelated prediction errors.

    This is weighted least squares on the `used` latest lags. The errors have a weighted mean square of 1.
    """
    recent = lags[:, -(used + 1) * dimensions :]
    shares = weights / weights.sum(1, keepdims=True).clip(min=1e-30)
    moments = np.stack([(rows * share) @ rows.T for rows, share in zip(recent, shares, strict=True)])
    identity = np.eye(moments.shape[1])
    ridge = 1e-9 * moments.diagonal(axis1=1, axis2=2).mean(1) + 1e-12
    root = np.linalg.cholesky(moments + ridge[:, None, None] * identity)
    taps = np.linalg.solve(root.mT, identity[:, -dimensions:]).mT
    return padded(taps, lags.shape[1] - recent.shape[1], 0)


class GapFilters(NamedTuple):
    """An autoregression on the steps, and for each count of missing samples the errors that the next rows then have."""

    taps: Reals
    whitening: Reals
    """(filter, count, error, lag and dimension): from the steps around a gap to independent errors of unit variance."""
    log_determinants: Reals
    """(filter, count, 1): half that of the errors' covariance, which is the price of assuming missing samples."""

    @classmethod
    def of(cls, taps: Reals, counts: list[int]) -> Self:
        """`counts` rise from 0. The missing samples are integrated out, one at a time."""
        filters, dimensions, size = taps.shape
        on_levels = padded(taps, dimensions, 0) - padded(taps, 0, dimensions)
        band = np.zeros((filters, size, 2 * size))
        for shift in range(0, size, dimensions):
            band[:, shift : shift + dimensions, shift : shift + size + dimensions] = on_levels
        # One sample on, the latest rows are `advance` times the rows before, plus `noise` times a fresh error.
        noise = np.linalg.inv(taps[..., -dimensions:])
        advance = np.tile(np.eye(size, k=dimensions), (filters, 1, 1))
        advance[:, -dimensions:] = -noise @ on_levels[..., :size]
        bands, log_determinants = [band], [np.zeros(filters)]
        for _ in range(counts[-1]):
            # The fresh error adds its effect to the covariance, and Potter's square-root update whitens that away.
            effect = band[..., size - dimensions : size] @ noise
            variances, directions = np.linalg.eigh(effect.mT @ effect)
            effect, growth = effect @ directions, 1 + variances.clip(min=0)
            band = band - (effect / (growth + np.sqrt(growth))[:, None]) @ (effect.mT @ band)
            band[..., :size] = band[..., :size] @ advance
            bands.append(band)
            log_determinants.append(log_determinants[-1] + np.log(growth).sum(1) / 2)
        to_steps = -np.kron(np.tri(2 * size // dimensions).T[:, :-1], np.eye(dimensions))
        whitening = np.stack([bands[count] for count in counts], 1) @ to_steps
        prices = np.stack(log_determinants, 1)[:, counts, None]
        return cls(taps.astype(np.float32), whitening.astype(np.float32), prices.astype(np.float32))

    @property
    def order(self) -> int:
        """In rows."""
        return int(self.taps.shape[2] // self.taps.shape[1])

    def around(self, steps: Reals) -> Reals:
        """The windows that the other methods read."""
        return windows(steps, self.order - 1, self.order - 1)

    def errors(self, around: Reals) -> Reals:
        """(filter, dimension, row): the error in predicting each step from those before it."""
        return self.taps @ around[:, : self.taps.shape[2]]

    def backward_errors(self, around: Reals) -> Reals:
        """Likewise from those after it. One dimension has the same autoregression in both directions."""
        return self.taps[..., ::-1].copy() @ around[:, -self.order :]

    def artefact_scores(self, around: Reals) -> Reals:
        """(filter, 2, row): for one dimension, the size of a level step and of a spike, in standard errors."""
        joined, centre = self.whitening[:, 0], self.order - 1
        shapes = np.stack([joined[..., centre], joined[..., centre] - joined[..., centre + 1]], 1)
        scores: Reals = shapes / np.linalg.norm(shapes, axis=2, keepdims=True) @ joined @ around
        return scores

    def energies(self, around: Reals) -> Reals:
        """(filter, count, row): the summed squares of the errors after each gap."""
        filters, counts, size, _ = self.whitening.shape
        energies = np.empty((filters, counts, around.shape[2]), np.float32)
        rows = CHUNK_CELLS // (counts * size)
        ones = np.ones(size, np.float32)
        for whitening, lags, energy in zip(self.whitening, around, energies, strict=True):
            for first in range(0, around.shape[2], rows):
                errors = whitening @ lags[:, first : first + rows]
                errors *= errors
                np.matmul(ones, errors, out=energy[:, first : first + rows])
        return energies

    def log_ratios(self, energies: Reals, scale: Reals) -> Reals:
        """The log-likelihood of each count above 0 against none, for errors of the local `scale` (filter, 1, row)."""
        ratios = energies[:, :1] - energies[:, 1:]
        ratios /= 2 * scale**2
        ratios -= self.log_determinants[:, 1:]
        return ratios
