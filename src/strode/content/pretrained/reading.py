"""Running the network over a signal of any length, a block at a time."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from strode.content.pretrained.context import Context
from strode.content.pretrained.features import features_of
from strode.content.pretrained.network import REACH, Network, Reading
from strode.data import Ints, Signal
from strode.training.holdout import spread_sample
from strode.training.threads import side_by_side

WEIGHTS = Path(__file__).with_name("weights.safetensors")
BLOCK_ROWS = 4096
"""Each block is its own context, so the filters and the memory follow a long recording as it changes."""
MARGIN = 2 * REACH


class Passage(NamedTuple):
    """Rows to be read in a context. `own_rows` says where they are in it, unless it was made of other rows."""

    signal: Signal
    context: Context
    own_rows: Ints | None


def blocks(count: int, most: int) -> list[tuple[Ints, slice]]:
    """Equal blocks of so many rows, with their margins, and which of each one's rows are its own."""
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


def encode(network: Network, passages: Sequence[Passage]) -> list[tuple[Tensor, Tensor]]:
    """For each passage, what `Network.encode` gives."""

    def run(job: tuple[int, Ints, slice]) -> list[Tensor]:
        (signal, context, own_rows), rows, kept = passages[job[0]], *job[1:]
        features = features_of(signal.part(rows), context, None if own_rows is None else own_rows[rows])
        return [part[:, kept] for part in network.encode(features.to(network.back.weight.device))]

    jobs = [(index, *part) for index, own in enumerate(passages) for part in _halves(len(own.signal))]
    done = iter(side_by_side(run, jobs))
    parts = [list(zip(*(next(done) for _ in _halves(len(own.signal))), strict=True)) for own in passages]
    return [(torch.cat(pooled, 1), torch.cat(tests, 1)) for pooled, tests in parts]


def _halves(count: int) -> list[tuple[Ints, slice]]:
    """Two pieces at least, unless their margins would be most of the work."""
    return blocks(count, int(np.clip(-(-count // 2), 8 * MARGIN, BLOCK_ROWS * 0.6)))


def read(network: Network, signals: Sequence[Signal]) -> list[Reading]:
    """Each as one window, on the CPU."""
    cuts = [blocks(len(signal), BLOCK_ROWS if signal.context is None else len(signal)) for signal in signals]

    def passage(signal: Signal) -> Passage:
        if signal.context is None:
            return Passage(signal, Context.of(signal), np.arange(len(signal)))
        return Passage(signal, Context.of(sample_of(signal.context)), None)

    parts = [signal.part(rows) for signal, own in zip(signals, cuts, strict=True) for rows, _ in own]
    done = iter(side_by_side(lambda state: network.top(*state), encode(network, side_by_side(passage, parts))))
    kept = [[[part[:, rows].cpu() for part in next(done)] for _, rows in own] for own in cuts]
    return [Reading(*(torch.cat(part, 1) for part in zip(*own, strict=True))) for own in kept]
