"""Lowering the rate of evenly spaced values, without folding quick changes into slow ones."""

import numpy as np

from strode.data import Floats

HALF_WIDTH, KAISER_BETA, CUTOFF = 24, 8.0, 0.445
"""In output rows, and cycles for each. The filter is flat to 0.39, and 80 dB down from 0.5 on."""
PHASES = 4096
CHUNK_CELLS = 2_000_000


def low_passed(values: Floats, positions: Floats, spacing: float) -> Floats:
    """`values` (row, channel) at `positions`, which are `spacing` rows apart. The filter is a windowed sinc."""
    reach = int(np.ceil(HALF_WIDTH * spacing))
    offsets = np.arange(-reach, reach + 1)
    table = np.linspace(0, HALF_WIDTH, HALF_WIDTH * PHASES + 1)
    kernel = np.sinc(2 * CUTOFF * table) * np.i0(KAISER_BETA * np.sqrt(1 - (table / HALF_WIDTH) ** 2))
    # Mirrored through its ends, the signal keeps its level and slope there.
    padded = np.pad(values, ((reach, reach), (0, 0)), "reflect", reflect_type="odd")
    parts = []
    for chunk in np.array_split(
        positions, min(len(positions), 1 + len(positions) * len(offsets) * values.shape[1] // CHUNK_CELLS)
    ):
        rows = chunk.round().astype(np.int64).clip(0, len(values) - 1)[:, None] + offsets
        weights = np.interp(np.abs(rows - chunk[:, None]) / spacing, table, kernel, right=0)
        parts.append((weights[:, None] @ padded[rows + reach])[:, 0] / weights.sum(1, keepdims=True))
    return np.concatenate(parts)
