"""A memory of the recording's cycles.

The rows before a gap match some other moment, and so do the rows after it. With no loss those two moments are
neighbours. With k samples lost, they are k rows apart.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from strode.content.pretrained.arrays import padded
from strode.data import Ints
from strode.data.grid import LONGEST_COUNTED_GAP
from strode.support.numerics import Reals

LAGS = np.array([0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32])
DIRECTIONS = 4
MATCHES = 6
"""For each side of a gap. Each comes from another stretch of `STRETCH` rows."""
STRETCH = 32
NEAR_ROWS = 24
"""A row is not matched with rows this near to itself."""
CHUNK_ROWS = 96
FAR = 1e6
SHIFTS = np.arange(-1, LONGEST_COUNTED_GAP)


class Matches(NamedTuple):
    distances: Reals
    """(shift, row): of both sides together, when their matches are -1, 0, 1 … rows further apart than neighbours."""
    sides: Reals
    """(2, row): the distance of the best match for each side alone."""
    size: Reals
    """(row,): the distance from no motion at all."""
    places: Ints
    weights: Reals
    """Like `places`, (row, match): how well each matches on both sides, with no shift."""

    def recall(self, values: Reals) -> Reals:
        """The weighted mean of `values` (remembered row, ...) over each row's matches, as (..., row)."""
        matched = values.reshape(len(values), -1).take(self.places, 0)
        return (self.weights[:, None] @ matched)[:, 0].T.reshape(*values.shape[1:], -1)


class Memory(NamedTuple):
    projection: Reals
    keys: Reals
    """(row of the stretch, side, feature, stretch), since a minimum across slices is far quicker than within one.

    A product with a query is their squared distance, less the query's square.
    """

    @classmethod
    def of(cls, steps: Reals) -> Self:
        """`steps` is (channel, row). Shapes are compared along the few directions in which the channels move most."""
        rows = steps.shape[1]
        strides = sliding_window_view(padded(steps, 3, 0), rows, axis=1).sum(1) / 2
        scale = np.sqrt((strides**2).mean(1, keepdims=True)) + 1e-12
        bounded = (strides / scale).clip(-4, 4)
        projection = np.linalg.eigh(bounded @ bounded.T)[1][:, -DIRECTIONS:].T / scale.T
        shapes = _shapes(projection @ steps)
        keys = np.concatenate([-2 * shapes, (shapes**2).sum(1, keepdims=True)], 1)
        # Unmatchable rows at both ends, so that every shift of a match is a row.
        keys = padded(keys, STRETCH, -rows % STRETCH + STRETCH * max(1, MATCHES - rows // STRETCH))
        keys[:, -1, :STRETCH] = keys[:, -1, STRETCH + rows :] = FAR
        return cls(projection, np.moveaxis(keys.reshape(*keys.shape[:2], -1, STRETCH), 3, 0).copy())

    def match(self, steps: Reals, context_rows: Ints | None, remembered: int) -> Matches:
        """If `steps` are among the `remembered` rows themselves, `context_rows` says where."""
        shapes = _shapes(self.projection @ steps)
        squares = (shapes**2).sum(1)
        queries = np.concatenate([shapes, np.ones_like(shapes[:, :1])], 1).mT.copy()
        nearest, places, other = self._search(queries, context_rows)
        size = squares.sum(0)
        least = 1e-4 * size + 1e-4
        both = (nearest + other).reshape(len(SHIFTS), 2 * MATCHES, -1)
        # A power mean, in which the few best matches count most.
        closeness = np.square(np.square(least / (np.maximum(both + size, 0) + least), dtype=np.float64))
        distances = (closeness.mean(1) ** -0.25).astype(np.float32) * least
        weights = (closeness[1] / closeness[1].sum(0)).T.astype(np.float32, order="C")
        places = (places.reshape(2 * MATCHES, -1).T - STRETCH).clip(0, remembered - 1)
        return Matches(distances, np.maximum(nearest[0] + squares, 0) + least, size + least, places, weights)

    def _search(self, queries: Reals, context_rows: Ints | None) -> tuple[Reals, Ints, Reals]:
        """The best matches of `queries` (side, row, feature): their distances and places, each (match, side, row).

        Last comes the distance of the gap's other side from the rows beside each match: (shift, match, side, row).
        """
        stretches = self.keys.shape[3]
        distances = np.empty((STRETCH, 2, CHUNK_ROWS, stretches), np.float32)
        cells = distances.ravel()
        # The distance of a query from a place is in the cell at the query's start plus the place's offset.
        starts = stretches * np.arange(2 * CHUNK_ROWS).reshape(2, -1)
        offsets = (np.arange(stretches)[:, None] + np.arange(STRETCH) * distances[0].size).ravel()
        near = STRETCH + np.arange(-NEAR_ROWS, NEAR_ROWS + 1)[:, None, None]
        shifts = np.stack([SHIFTS, -SHIFTS], 1)[:, None, :, None]
        parts = []
        for first in range(0, queries.shape[1], CHUNK_ROWS):
            chunk = queries[:, first : first + CHUNK_ROWS]
            rows = chunk.shape[1]
            np.matmul(chunk, self.keys, out=distances[:, :, :rows])
            if context_rows is not None:
                cells[starts[:, :rows] + offsets.take(context_rows[first : first + rows] + near, mode="clip")] = FAR
            best, nearest = _smallest(distances[:, :, :rows].min(0))
            places = best * STRETCH + cells.take((starts[:, :rows] + best)[..., None] + offsets[:STRETCH]).argmin(3)
            other = cells.take(starts[::-1, :rows] + offsets.take(places + shifts, mode="clip"))
            parts.append((nearest, places, other))
        nearest, places, other = (np.concatenate(part, -1) for part in zip(*parts, strict=True))
        return nearest, places, other


def _smallest(minima: Reals) -> tuple[Ints, Reals]:
    """The `MATCHES` least along the last axis, which they are taken out of. So few passes beat a partition."""
    cells = minima.ravel()
    starts = np.arange(0, minima.size, minima.shape[-1]).reshape(minima.shape[:-1])
    places, values = [], []
    for _ in range(MATCHES):
        places.append(minima.argmin(-1))
        values.append(cells[starts + places[-1]])
        cells[starts + places[-1]] = np.inf
    return np.array(places), np.array(values)


def _shapes(steps: Reals) -> Reals:
    """(side, feature, row): the motion before and after each gap, finely nearby and coarsely further off."""
    reach, rows = LAGS[-1], steps.shape[1]
    path = sliding_window_view(padded(steps, reach + 1, reach).cumsum(1), rows, axis=1)
    sides = np.stack([path[:, reach - LAGS], path[:, reach + 1 + LAGS]])
    motion = (np.diff(sides, axis=2) / np.sqrt(np.diff(LAGS))[:, None]).astype(np.float32).reshape(2, -1, rows)
    shapes: Reals = motion / np.sqrt(1 + np.abs(motion) / 4)
    return shapes
