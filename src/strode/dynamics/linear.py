"""Linear evidence for a steady clock: an autoregression per component, filtered under each pattern of loss."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from strode.dynamics.beam import Decoded, decode
from strode.dynamics.kalman import RANK, FilterBank
from strode.gaps.grid import Grid
from strode.recording import Ints, Signal

WINDOW_ROWS = 192
LEAD_IN = 40
LEAD_OUT = 16
WINDOWS_PER_BATCH = 160


class Autoregression(nn.Module):
    """`projection` leads to components whose usual innovation has unit variance."""

    projection: Tensor
    coefficients: Tensor
    start_root: Tensor

    def __init__(self, channels: int, components: int, order: int) -> None:
        super().__init__()
        self.sizes = {"channels": channels, "components": components, "order": order}
        self.register_buffer("projection", torch.zeros(channels, components, dtype=torch.float64))
        self.register_buffer("coefficients", torch.zeros(components, order, dtype=torch.float64))
        self.register_buffer("start_root", torch.zeros(components, RANK, order, dtype=torch.float64))

    def evidence(self, signal: Signal, grid: Grid, masses: Tensor) -> Tensor:
        """Each gap's posterior over its prior, with every other gap summed out."""
        posterior = self.decode(signal, masses).posterior
        return pad((posterior.clamp(min=1e-100) / masses[1:]).log(), (1, 0)).float()

    def decode(self, signal: Signal, masses: Tensor) -> Decoded:
        """One entry per row. Long sequences are cut into overlapping windows, which run side by side."""
        bank = FilterBank(self.coefficients.cpu(), len(masses) - 1)
        path = (torch.from_numpy(signal.values) @ self.projection.cpu()).float()
        seen = torch.from_numpy(signal.completeness > 0)
        whole = Decoded(
            masses[1:].repeat(len(signal), 1), torch.zeros(len(signal), dtype=torch.long), torch.zeros(len(signal))
        )
        for batch in torch.from_numpy(_windows(signal)).split(WINDOWS_PER_BATCH):
            first, keep_from, keep_to, last = batch.T
            rows = first + torch.arange(int((last - first).max()) + 1)[:, None]
            inside = torch.minimum(rows, last)
            present = (rows <= last) & seen[inside]
            parts = decode(bank, self.start_root.cpu(), path[inside].mT, present, masses[1:].log().float())
            kept = ((rows >= keep_from) & (rows <= keep_to))[1:].T
            for target, part in zip(whole, parts, strict=True):
                target[rows[1:].T[kept]] = part[kept]
        return whole


def _windows(signal: Signal) -> Ints:
    """Per window: its first row, the first and last rows whose gaps it decides, and its last row."""
    keep_from = np.flatnonzero(signal.before % WINDOW_ROWS == 1)
    before, after = signal.before[keep_from], signal.after[keep_from]
    offsets = [
        -np.minimum(before, LEAD_IN),
        np.zeros_like(before),
        np.minimum(after, WINDOW_ROWS - 1),
        np.minimum(after, WINDOW_ROWS - 1 + LEAD_OUT),
    ]
    windows = keep_from[:, None] + np.stack(offsets, axis=1)
    return np.asarray(windows[np.argsort(windows[:, 3] - windows[:, 0], kind="stable")])
