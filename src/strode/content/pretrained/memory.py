"""A memory of the recording's own cycles.

The rows before a gap match some other moment, and so do the rows after it. With no loss those two moments are
neighbours. With k samples lost, they are k rows apart.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from strode.data.grid import LONGEST_COUNTED_GAP

LAGS = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
DIRECTIONS = 4
MATCHES = 6
"""For each side of a gap. Each comes from another stretch of `STRETCH` rows."""
STRETCH = 32
OWN_ROWS = 24
"""A row is not matched with rows this near to itself."""
CHUNK_ROWS = 96
FAR = 1e6


class Matches(NamedTuple):
    distances: Tensor
    """(shift, row): of both sides together, when their matches are -1, 0, 1 … rows further apart than neighbours."""
    sides: Tensor
    """(2, row): the distance of the best match for each side alone."""
    size: Tensor
    """(row,): the distance from no motion at all."""
    places: Tensor
    weights: Tensor
    """Like `places`, (row, match): how well each matches on both sides, with no shift."""

    def recall(self, values: Tensor) -> Tensor:
        """The weighted mean of remembered `values` (..., remembered row) over each row's matches."""
        table = values.flatten(0, -2).T.contiguous()
        recalled = embedding_bag(self.places, table, per_sample_weights=self.weights, mode="sum")
        return recalled.T.reshape(*values.shape[:-1], -1)


class Memory(NamedTuple):
    projection: Tensor
    keys: Tensor
    """(side, feature, remembered row). A product with a query is their squared distance, less the query's square.

    The rows of a stretch are spread out, as `_column` says, since a minimum across slices is far quicker than within.
    """

    @classmethod
    def of(cls, steps: Tensor) -> Self:
        """`steps` is (channel, row). Shapes are compared along the few directions in which the channels move most."""
        strides = pad(steps, (3, 0)).unfold(1, 4, 1).sum(2) / 2
        scale = strides.square().mean(1, keepdim=True).sqrt() + 1e-12
        bounded = (strides / scale).clamp(-4, 4)
        projection = torch.linalg.eigh(bounded @ bounded.T)[1][:, -DIRECTIONS:].T / scale.T
        shapes = _shapes(projection @ steps)
        keys = torch.cat([-2 * shapes, shapes.square().sum(1, keepdim=True)], 1)
        # Unmatchable rows at both ends, so that every shift of a match is a row.
        keys = pad(keys, (STRETCH, -steps.shape[1] % STRETCH + STRETCH * max(1, MATCHES - steps.shape[1] // STRETCH)))
        keys[:, -1, :STRETCH] = keys[:, -1, STRETCH + steps.shape[1] :] = FAR
        return cls(projection, keys.unflatten(2, (-1, STRETCH)).mT.flatten(2))

    def match(self, steps: Tensor, own_rows: Tensor | None, remembered: int) -> Matches:
        """If `steps` are among the `remembered` rows themselves, `own_rows` says where."""
        shapes = _shapes(self.projection @ steps)
        rows = torch.zeros(steps.shape[1], dtype=torch.int64) if own_rows is None else own_rows
        squares, queries = shapes.square().sum(1), pad(shapes, (0, 0, 0, 1), value=1.0).mT.contiguous()
        own = self._column(rows[:, None] + STRETCH + torch.arange(-OWN_ROWS, OWN_ROWS + 1))
        shifts = torch.arange(-1, LONGEST_COUNTED_GAP)
        shifts, parts = torch.stack([-shifts, shifts])[:, None, None], []
        for chunk, near in zip(queries.split(CHUNK_ROWS, 1), own.split(CHUNK_ROWS), strict=True):
            distances = chunk @ self.keys
            if own_rows is not None:
                distances.scatter_(2, near.expand(2, -1, -1), FAR)
            stretches = distances.unflatten(2, (STRETCH, -1))
            best = stretches.amin(2).topk(MATCHES, largest=False).indices
            nearest, within = stretches.mT.gather(2, best[..., None].expand(-1, -1, -1, STRETCH)).min(3)
            places = best * STRETCH + within
            other = distances.gather(2, self._column(places.flip(0)[..., None] + shifts).flatten(2))
            parts.append((nearest, places, other.unflatten(2, (MATCHES, -1)).flip(0)))
        nearest, places, other = (torch.cat(part, 1) for part in zip(*parts, strict=True))
        size = squares.sum(0)
        least = 1e-4 * size + 1e-4
        both = (nearest[..., None] + other + size[:, None, None]).transpose(0, 1).flatten(1, 2)
        # A power mean, in which the few best matches count most.
        closeness = (least[:, None, None] / (both.clamp(min=0) + least[:, None, None])).double().square().square()
        distances = closeness.mean(1).rsqrt().sqrt().float() * least[:, None]
        weights = (closeness[..., 1] / closeness[..., 1].sum(1, keepdim=True)).float()
        places = (places.transpose(0, 1).flatten(1) - STRETCH).clamp(0, remembered - 1)
        return Matches(distances.T, (nearest[..., 0] + squares).clamp(min=0) + least, size + least, places, weights)

    def _column(self, places: Tensor) -> Tensor:
        columns = torch.arange(self.keys.shape[2]).view(STRETCH, -1).T.flatten()
        return columns.take(places.clamp(0, len(columns) - 1))


def _shapes(steps: Tensor) -> Tensor:
    """(side, feature, row): the motion before and after each gap, finely nearby and coarsely further off."""
    path = pad(steps, (LAGS[-1] + 1, LAGS[-1])).cumsum(1).unfold(1, steps.shape[1], 1)
    lags = torch.tensor(LAGS)
    sides = torch.stack([path[:, LAGS[-1] - lags], path[:, LAGS[-1] + 1 + lags]])
    motion = (sides.diff(dim=2) / lags.diff().sqrt()[:, None]).float().flatten(1, 2)
    return motion / (1 + motion.abs() / 4).sqrt()
