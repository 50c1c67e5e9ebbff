"""Linear evidence for a steady clock: an autoregression per component, filtered under each pattern of loss."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from threadpoolctl import threadpool_info

from strode.content.linear import beam
from strode.content.linear.beam import RANK, Decoded, FilterBank
from strode.content.linear.windows import windows
from strode.data import Floats, Grid, Signal, Singles
from strode.io.model_file import Arrays


class Autoregression:
    """`projection` (channel, component) leads to components whose usual innovation has unit variance.

    `coefficients` is (component, order), newest lag first.
    `start_root` (component, RANK, order) is the doubt about the samples before a sequence's first.
    """

    def __init__(self, projection: Floats, coefficients: Floats, start_root: Floats) -> None:
        # The compiled search does not check its indices.
        channels, components = projection.shape
        order = coefficients.shape[-1]
        self.projection = projection
        self.coefficients = coefficients.reshape(components, order)
        self.start_root = start_root.reshape(components, RANK, order)
        self.sizes: Mapping[str, Any] = {"channels": channels, "components": components, "order": order}

    def arrays(self) -> Arrays:
        return {"projection": self.projection, "coefficients": self.coefficients, "start_root": self.start_root}

    def evidence(self, signal: Signal, grid: Grid, prior: Floats) -> Singles:
        """(row, bin): the log of each gap's posterior over its prior, with every other gap summed out."""
        posterior = self.decode(signal, prior).posterior.clip(min=1e-100)
        # A filter starts with only a rough past, and would deny a loss in the first gap.
        posterior[signal.before == 1] = prior[1:]
        return np.pad(np.log(posterior / prior[1:]).astype(np.float32), ((0, 0), (1, 0)))

    def decode(self, signal: Signal, prior: Floats) -> Decoded:
        """One entry per row."""
        count = len(signal)
        skips = prior[1:].copy()
        bank = filter_bank(self.coefficients, self.start_root, len(skips))
        path = (signal.values @ self.projection).astype(np.float32, order="C")
        seen = signal.completeness > 0
        # Its own generator, so that inference neither needs a seed nor disturbs the caller's.
        draws = np.random.default_rng(0).random(count)
        whole = Decoded(np.tile(skips, (count, 1)), np.zeros(count, np.int64), np.zeros(count))

        def search(window: list[int]) -> None:
            first, keep_from, keep_to, last = window
            parts = beam.decode(bank, path[first:last], seen[first:last], skips, draws[first:last])
            for target, part in zip(whole, parts, strict=True):
                target[keep_from:keep_to] = part[keep_from - first : keep_to - first]

        # As many as the numerical libraries use, so that OMP_NUM_THREADS holds here too.
        threads = max((library["num_threads"] for library in threadpool_info()), default=1)
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(search, windows(signal).tolist()))
        return whole


def filter_bank(coefficients: Floats, start_root: Floats, longest_gap: int) -> FilterBank:
    """For innovations of unit variance."""
    components, order = coefficients.shape
    companion = np.tile(np.eye(order, k=-1), (components, 1, 1))
    companion[:, 0] = coefficients
    powers = np.stack([np.linalg.matrix_power(companion, gap) for gap in range(longest_gap + 1)])
    impulses = powers[:-1, :, :, 0].transpose(1, 0, 2)
    roots = [low_rank_root(impulses[:, : max(1, skipped)]) for skipped in range(longest_gap)]
    chances, factors = np.array(beam.SHOCKS).T
    return FilterBank(
        coefficients=np.ascontiguousarray(coefficients, np.float32),
        predictors=np.ascontiguousarray(powers[1:, :, 0].transpose(1, 2, 0), np.float32),
        innovation_variance=np.ascontiguousarray((impulses[..., 0] ** 2).cumsum(1), np.float32),
        skip_roots=np.ascontiguousarray(roots, np.float32),
        start_root=np.ascontiguousarray(start_root, np.float32),
        shock_weights=chances / factors ** (components / 2),
        shock_rates=1 / (beam.DEGREES_OF_FREEDOM * factors),
        volatility_rate=beam.VOLATILITY_RATE,
    )


def low_rank_root(draws: Floats) -> Floats:
    """R of shape (component, RANK, order) with R'R as near as can be to draws'draws."""
    _, sizes, directions = np.linalg.svd(draws, full_matrices=False)
    root = (sizes[..., None] * directions)[:, :RANK]
    return np.pad(root, ((0, 0), (0, RANK - root.shape[1]), (0, 0)))
