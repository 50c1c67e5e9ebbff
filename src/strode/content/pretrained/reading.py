"""Running the network over a signal of any length, a block at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from strode.content.pretrained.context import Context
from strode.content.pretrained.features import features_of
from strode.content.pretrained.network import REACH, Reading, Weights, decode, encode
from strode.data import Ints, Signal
from strode.data.recording import spread_sample
from strode.support.numerics import Reals

WEIGHTS = Path(__file__).with_name("weights.safetensors")
BLOCK_ROWS = 4096
"""Each block is its own context, so the filters and the memory follow a long recording as it changes."""
MARGIN = 2 * REACH
SHORTEST_PIECE, LONGEST_PIECE = 8 * MARGIN, int(0.6 * BLOCK_ROWS)
"""A passage is encoded in pieces. The features see a little of where one ends, so other sizes change the results."""
MOST_THREADS = 8
"""Each holds a block's features, so this bounds the memory."""


def blocks(count: int, most: int) -> list[tuple[Ints, slice]]:
    """Equal blocks of so many rows: each one's rows with its margins, and which of those are not margin."""
    edges = np.linspace(0, count, -(-count // most) + 1).astype(int).tolist()
    result = []
    for start, stop in pairwise(edges):
        first = max(0, start - MARGIN)
        result.append((np.arange(first, min(count, stop + MARGIN)), slice(start - first, stop - first)))
    return result


def sample_of(signal: Signal, rows: int = BLOCK_ROWS) -> Signal:
    return signal.stretches(spread_sample(len(signal), rows, BLOCK_ROWS // 8))


def read(weights: Weights, signals: Sequence[Signal]) -> list[Reading]:
    """A signal that has a `context` is read with the filters and the memory of a sample of that."""
    with workers() as pool:
        return [_read(weights, signal, pool) for signal in signals]


def _read(weights: Weights, signal: Signal, pool: Executor) -> Reading:
    if signal.context is not None:
        context = Context.of(sample_of(signal.context))
        return decode(weights, *encode_passage(weights, signal, context, None, pool.map))

    def read_block(rows: Ints, kept: slice) -> list[Reals]:
        block = signal.part(rows)
        reading = decode(weights, *encode_passage(weights, block, Context.of(block), np.arange(len(rows)), map))
        return [part[kept] for part in reading]

    readings = pool.map(read_block, *zip(*blocks(len(signal), BLOCK_ROWS), strict=True))
    return Reading(*map(np.concatenate, zip(*readings, strict=True)))


def encode_passage(
    weights: Weights, signal: Signal, context: Context, context_rows: Ints | None, mapper: Callable[..., Iterable[Any]]
) -> list[Reals]:
    """What `encode` gives. `context_rows` says where the rows are in the context, unless it was made of others."""

    def encode_piece(rows: Ints, kept: slice) -> list[Reals]:
        features = features_of(signal.part(rows), context, None if context_rows is None else context_rows[rows])
        return [part[..., kept] for part in encode(weights, features)]

    most = min(max(-(-len(signal) // 2), SHORTEST_PIECE), LONGEST_PIECE)
    pieces = mapper(encode_piece, *zip(*blocks(len(signal), most), strict=True))
    return [np.concatenate(parts, -1) for parts in zip(*pieces, strict=True)]


@contextmanager
def workers() -> Iterator[Executor]:
    """The threads that BLAS was allowed, each for a piece of work. Sharing one small product among them wastes them."""
    threads = max((library["num_threads"] for library in _blas().info()), default=1)
    with _blas().limit(limits=1), ThreadPoolExecutor(min(threads, MOST_THREADS)) as pool:
        yield pool


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
