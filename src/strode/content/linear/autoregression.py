"""Linear evidence for a steady clock: an autoregression per component, filtered under each pattern of loss."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from strode.content.linear.beam import Decoded, decode
from strode.content.linear.kalman import RANK, FilterBank
from strode.data import Grid, Ints, Signal

WINDOW_ROWS = 192
LEAD_IN = 40
LEAD_OUT = 16


class Autoregression(nn.Module):
    """`projection` leads to components whose usual innovation has unit variance."""

    projection: Tensor
    coefficients: Tensor
    start_root: Tensor

    def __init__(self, channels: int, components: int, order: int) -> None:
        super().__init__()
        self.sizes: Mapping[str, Any] = {"channels": channels, "components": components, "order": order}
        self.register_buffer("projection", torch.zeros(channels, components, dtype=torch.float64))
        self.register_buffer("coefficients", torch.zeros(components, order, dtype=torch.float64))
        self.register_buffer("start_root", torch.zeros(components, RANK, order, dtype=torch.float64))

    def evidence(self, signal: Signal, grid: Grid, prior: Tensor) -> Tensor:
        """(row, bin): the log of each gap's posterior over its prior, with every other gap summed out."""
        evidence = self.decode(signal, prior).posterior.clip(min=1e-100)
        # A filter starts with only a rough past, and would deny a loss in the first gap.
        evidence[signal.before == 1] = prior[1:].numpy()
        return pad(torch.from_numpy(evidence).div_(prior[1:]).log_().float(), (1, 0))

    def decode(self, signal: Signal, prior: Tensor) -> Decoded:
        """One entry per row. Long sequences are cut into overlapping windows, which run side by side."""
        projection, coefficients, root = (part.cpu().numpy() for part in self.buffers())
        bank, skips, count = FilterBank.of(coefficients, root, len(prior) - 1), prior[1:].numpy().copy(), len(signal)
        path, seen = (signal.values @ projection).astype(np.float32, order="C"), signal.completeness > 0
        # Its own generator, so that inference neither needs a seed nor disturbs the caller's.
        draws = np.random.default_rng(0).random(count)
        whole = Decoded(np.tile(skips, (count, 1)), np.zeros(count, np.int64), np.zeros(count))

        def search(window: list[int]) -> None:
            first, keep_from, keep_to, last = window
            parts = decode(bank, path[first:last], seen[first:last], skips, draws[first:last])
            for target, part in zip(whole, parts, strict=True):
                target[keep_from:keep_to] = part[keep_from - first : keep_to - first]

        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            list(pool.map(search, _windows(signal).tolist()))
        return whole


def _windows(signal: Signal) -> Ints:
    """Per window: its first row, the start and stop of the rows whose gaps it decides, and its stop."""
    keep_from = np.flatnonzero(signal.before % WINDOW_ROWS == 1)
    before, after = signal.before[keep_from], signal.after[keep_from]
    offsets = [
        -np.minimum(before, LEAD_IN),
        np.zeros_like(before),
        np.minimum(after + 1, WINDOW_ROWS),
        np.minimum(after + 1, WINDOW_ROWS + LEAD_OUT),
    ]
    return np.asarray(keep_from[:, None] + np.stack(offsets, axis=1))
