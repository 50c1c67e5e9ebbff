"""Points followed through the few gaps on either side of each gap."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from strode.content.motion.fields import fields_of
from strode.content.motion.optical_flow import CHANGE, SHIFT_X, SHIFT_Y, TEXTURE, Field
from strode.data import VideoSignal
from strode.data.frames import CELL

REACH = 3
STEPS = 2 * REACH + 1
POINTS = 64
CHUNK_ROWS = 256
GOLDEN_RATIO = (5**0.5 - 1) / 2


class Tracks(NamedTuple):
    """`points` is (gap, point, step, quantity), and `whole` the mean over the frame, (gap, step, quantity).

    `present` is (gap, step). A step beyond the sequence repeats the one before it.
    """

    points: Tensor
    whole: Tensor
    present: Tensor

    def pick(self, chosen: Tensor) -> "Tracks":
        return Tracks(*(part[chosen] for part in self))

    def reversed(self) -> "Tracks":
        """Only directions relative to each other are read, so the shifts can keep their sign."""
        return Tracks(self.points.flip(2), self.whole.flip(1), self.present.flip(1))


def follow(signal: VideoSignal) -> Iterator[Tracks]:
    """For the gap before every row, in chunks. The flow is measured between the very frames that the signal joins."""
    (fields, pair_of), kept, measured = fields_of(signal), dict[int, Field](), 0
    needed_from = np.minimum.accumulate(pair_of[::-1])[::-1]
    offsets = np.arange(-REACH, REACH + 1)
    for start in range(0, len(signal), CHUNK_ROWS):
        at = np.arange(start, min(start + CHUNK_ROWS, len(signal)))[:, None]
        within = offsets.clip(-np.maximum(signal.before[at] - 1, 0), signal.after[at])
        wanted, windows = np.unique(pair_of[at + within], return_inverse=True)
        kept = {pair: field for pair, field in kept.items() if pair >= needed_from[max(start - REACH, 0)]}
        kept |= enumerate(islice(fields, max(0, wanted[-1] + 1 - measured)), measured)
        measured = max(measured, wanted[-1] + 1)
        stack = torch.from_numpy(np.stack([kept[pair] for pair in wanted.tolist()])).float()
        yield _through(stack, torch.from_numpy(windows), torch.from_numpy(within == offsets))


def _through(fields: Tensor, windows: Tensor, present: Tensor) -> Tracks:
    """`windows` (gap, step) indexes `fields`."""
    height, width = fields.shape[-2:]
    sides = torch.tensor([width, height])
    # Cells are drawn by how much they change, so a small subject gets points as a moving camera's scene does.
    liveliness = fields[:, CHANGE][windows[:, REACH - 1 : REACH + 2]].mean(1) + 0.01
    lots = (torch.arange(1, height * width + 1) * GOLDEN_RATIO % 1).clamp(min=1e-3)
    weights = liveliness**1.5 * (fields[windows[:, REACH], TEXTURE] + 0.1).sqrt()
    cells = (weights.flatten(1) / lots).topk(min(POINTS, height * width)).indices
    start = (torch.stack([cells % width, cells // width], -1) + 0.5) * 2 / sides - 1

    def read(field: Tensor, places: Tensor) -> Tensor:
        return grid_sample(field, places[:, None], padding_mode="border", align_corners=False)[:, :, 0].mT

    def shift(reading: Tensor) -> Tensor:
        return reading[..., [SHIFT_X, SHIFT_Y]] * 2 / (CELL * sides)

    readings, places = [], start
    for step in range(REACH, STEPS):
        readings.append(read(fields[windows[:, step]], places))
        places = places + shift(readings[-1])
    places = start
    for step in reversed(range(REACH)):
        # Where the point came from, by two rounds of a fixed-point iteration from its later shift.
        field, reading = fields[windows[:, step]], readings[0]
        for _ in range(2):
            reading = read(field, places - shift(reading))
        readings.insert(0, reading)
        places = places - shift(reading)
    return Tracks(torch.stack(readings, 2).half(), fields.mean((2, 3))[windows], present)
