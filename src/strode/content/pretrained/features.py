"""What the network reads. Every feature is free of units. They are part of the model format, and never change."""

import math
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from strode.content.pretrained.context import SCALE_ROWS, Context, Errors, compress, steps_of
from strode.content.pretrained.filters import GapFilters, running_mean
from strode.content.recognition.features import INVERTED_SIGNS, gap_features
from strode.data import Ints, Signal

OWN_FEATURES, SHARED_FEATURES = 80, 32
FILTERS, SHARED_TESTS = 4, 2
LARGEST = 7.9
INVERTED = (*INVERTED_SIGNS, *[1] * 5, -1, 1, 1, *([-1] * 4 + [1] * 9) * FILTERS, -1, -1, *[1] * 6)
"""What negating a component does to each of its own features."""


class Features(NamedTuple):
    """For a batch of windows, each with its own number of components."""

    own: Tensor
    """(component, row, OWN_FEATURES)"""
    own_tests: Tensor
    """(component, row, FILTERS, count): compressed log-likelihood ratios for 1, 2 … missing samples."""
    shared: Tensor
    """(window, row, SHARED_FEATURES)"""
    shared_tests: Tensor
    """(window, row, SHARED_TESTS, count): likewise, from the joint autoregression and from the memory."""
    sizes: list[int]
    """The components in each window."""

    def rows(self, rows: Tensor | slice) -> "Features":
        return self._replace(**{name: getattr(self, name)[:, rows] for name in self._fields[:4]})

    def to(self, target: torch.dtype | torch.device | str) -> "Features":
        return self._replace(**{name: getattr(self, name).to(target) for name in self._fields[:4]})

    @staticmethod
    def stacked(windows: Sequence["Features"]) -> "Features":
        own, own_tests, shared, shared_tests, sizes = zip(*windows, strict=True)
        join = torch.cat
        return Features(join(own), join(own_tests), join(shared), join(shared_tests), list(chain(*sizes)))


def features_of(signal: Signal, context: Context, own_rows: Ints | None) -> Features:
    """If the rows of `signal` are among those that the context was made of, `own_rows` says where."""
    raw, rows, remembered = steps_of(signal), len(signal), context.remembered.shape[2]
    steps = (context.projection @ raw)[:, None].float()
    speed = (running_mean(steps.abs(), -6, 6) + 1e-3).log()
    own, tests, scales, sums = [_plain(signal, context, steps)], [], [], []
    mixes = slice(context.channels if len(steps) > context.channels else 0, None)
    for filters in context.filters:
        errors = Errors.of(filters, around := filters.around(steps))
        scale, energies = errors.scale, filters.energies(around)
        tests.append(ratios := compress(filters.log_ratios(energies, scale)))
        scales.append(size := scale.log())
        signed = torch.cat([errors.forward, errors.backward, filters.artefact_scores(around)], 1)
        unforeseen = size - filters.taps[..., -1:].abs().log() - speed
        own += [compress(signed / scale), (errors.before / errors.after).log(), size / 2, unforeseen / 2]
        own.append(_summary(filters, energies, scale, ratios))
        sums.append(compress(ratios[mixes, :1].sum(0)))

    matches = context.memory.match(raw, None if own_rows is None else torch.from_numpy(own_rows), remembered)
    recalled = matches.recall(context.remembered).transpose(0, 1)
    own += [recalled[:, :-1], recalled[:, -1:] - scales[1], context.traits.transpose(0, 1).expand(-1, -1, rows)]
    distances = matches.distances.log()
    closer = 2 * (distances[1] - distances)
    sides, size = matches.sides.log(), matches.size.log()
    shared = [*sums, closer[:1], closer[2:5], closer[5:].amax(0, keepdim=True), (sides - size) / 2 + 1]
    shared.append(torch.stack([(distances[1] - size) / 2 + 1, distances[1] - matches.sides.sum(0).log(), size / 3]))

    joint = context.joint
    around = joint.around(steps[mixes][: joint.taps.shape[1]].transpose(0, 1))
    sizes = joint.errors(around).square().mean(1, keepdim=True).sqrt()
    before, after = running_mean(sizes, -SCALE_ROWS, -1), running_mean(sizes, joint.order, joint.order + SCALE_ROWS)
    scale, energies = (before + after) / 2 + 0.05, joint.energies(around)
    ratios = compress(joint.log_ratios(energies, scale))
    shared += [_summary(joint, energies, scale, ratios)[0], scale[0].log() / 2, compress(sizes[0] / scale[0])]

    room = torch.from_numpy(np.stack([signal.before, signal.after + 1])).float()
    constants = torch.tensor(
        [math.log(len(steps)) / 2, math.log(remembered / 1000), len(steps) == 1, 1 / joint.taps.shape[1]]
    )
    shared += [room[:1] == 0, (-room / 3).exp(), (-room / 16).exp(), constants[:, None].expand(-1, rows)]
    shared.append(torch.from_numpy(1 - signal.completeness).float()[None])
    own_tests, shared_tests = torch.stack(tests, 1), torch.stack([ratios, closer[None, 2:]], 1)
    parts = torch.cat(own, 1), own_tests, torch.cat(shared)[None], shared_tests
    ready = [part.nan_to_num_(0.0).clamp_(-LARGEST, LARGEST).movedim(-1, 1).contiguous() for part in parts]
    return Features(ready[0], ready[1], ready[2], ready[3], [len(steps)])


def _summary(filters: GapFilters, energies: Tensor, scale: Tensor, ratios: Tensor) -> Tensor:
    """Beside the ratios, how badly the sides join at best. An artefact is not mended by any number of samples."""
    joins = torch.cat([energies[:, :1], energies[:, 1:].amin(1, keepdim=True)], 1)
    misfits = (joins / (filters.taps.shape[2] * scale.square()) + 0.05).log()
    price = filters.log_determinants[:, 1:2].log1p().expand_as(scale)
    return torch.cat([ratios[:, :2] / 2, ratios[:, 2:].amax(1, keepdim=True) / 2, misfits, price], 1)


def _plain(signal: Signal, context: Context, steps: Tensor) -> Tensor:
    """(component, feature, row): the shape of the steps themselves, and cells that are held, clipped or empty."""
    values, (low, high) = context.projection @ torch.from_numpy(signal.values).T, context.extremes
    labels = torch.from_numpy(np.where(signal.before > 0, signal.sequence, -1))[None]
    centred = torch.cat([values[:, :1], values], 1) - (high + low) / 2
    shape = gap_features(centred[None], labels, context.floor, ((high - low) / 4 + 1e-6).float())[0].mT
    shares = context.projection.abs() / context.projection.abs().sum(1, keepdim=True)
    empty = shares @ torch.from_numpy(~signal.observed).T.double()
    is_channel = (torch.arange(len(steps)) < context.channels)[:, None].expand_as(values)
    clipped = (values >= high - 1e-9) | (values <= low + 1e-9)
    flags = [steps[:, 0] == 0, clipped, empty, empty.roll(1, 1), is_channel]
    floor, bends = context.floor[:, None], steps.diff(prepend=steps[..., :1]).abs()
    sizes = [compress(30 * steps) / 2, compress(bends / floor) / 2, (floor.log() / 2 + 1.5).expand_as(steps)]
    return torch.cat([shape, torch.stack([flag.float() for flag in flags], 1), *sizes], 1)
