"""Running the network over a signal of any length, a block at a time."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from strode.content.pretrained.arrays import Array
from strode.content.pretrained.context import Context
from strode.content.pretrained.features import features_of
from strode.content.pretrained.network import REACH, Reading, Weights, decode, encode
from strode.data import Ints, Signal
from strode.training.holdout import spread_sample

__all__ = ["BLOCK_ROWS", "WEIGHTS", "Reading", "Weights", "blocks", "encode_passage", "read", "sample_of"]

WEIGHTS = Path(__file__).with_name("weights.safetensors")
BLOCK_ROWS = 4096
"""Each block is its own context, so the filters and the memory follow a long recording as it changes."""
MARGIN = 2 * REACH


def blocks(count: int, most: int) -> list[tuple[Ints, slice]]:
    """Equal blocks of so many rows: each one's rows with its margins, and which of those are not margin."""
    edges = np.linspace(0, count, -(-count // most) + 1).astype(int).tolist()
    return [
        (
            np.arange(start - (before := min(start, MARGIN)), min(count, stop + MARGIN)),
            slice(before, before + stop - start),
        )
        for start, stop in pairwise(edges)
    ]


def sample_of(signal: Signal, rows: int = BLOCK_ROWS) -> Signal:
    return signal.stretches(spread_sample(len(signal), rows, BLOCK_ROWS // 8))


def encode_passage(weights: Weights, signal: Signal, context: Context, context_rows: Ints | None) -> list[Array]:
    """What `encode` gives. `context_rows` says where the rows are in the context, unless it was made of others."""
    # The features see a little of where a piece ends, so these sizes are part of the model format.
    most = int(np.clip(-(-len(signal) // 2), 8 * MARGIN, BLOCK_ROWS * 0.6))
    pieces = []
    for rows, kept in blocks(len(signal), most):
        features = features_of(signal.part(rows), context, None if context_rows is None else context_rows[rows])
        pieces.append([part[..., kept] for part in encode(weights, features)])
    return [np.concatenate(parts, -1) for parts in zip(*pieces, strict=True)]


def read(weights: Weights, signals: Sequence[Signal]) -> list[Reading]:
    """A signal that has a `context` is read with the filters and the memory of a sample of that."""
    with threadpool_limits(1, "blas"):
        return [_read(weights, signal) for signal in signals]


def _read(weights: Weights, signal: Signal) -> Reading:
    if signal.context is not None:
        return decode(weights, *encode_passage(weights, signal, Context.of(sample_of(signal.context)), None))
    parts = []
    for rows, kept in blocks(len(signal), BLOCK_ROWS):
        block = signal.part(rows)
        reading = decode(weights, *encode_passage(weights, block, Context.of(block), np.arange(len(rows))))
        parts.append([part[kept] for part in reading])
    return Reading(*map(np.concatenate, zip(*parts, strict=True)))
