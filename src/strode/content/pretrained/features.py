"""What the network reads. Every feature is free of units. They are part of the model format, and never change."""

import math
from typing import NamedTuple

import numpy as np

from strode.content.pretrained.arrays import compress, running_mean
from strode.content.pretrained.context import SCALE_ROWS, Context, Errors, mixes_among, root_mean_square, steps_of
from strode.content.pretrained.differences import gap_features
from strode.content.pretrained.filters import GapFilters
from strode.content.pretrained.memory import Matches
from strode.data import Ints, Signal
from strode.support.numerics import Reals

FILTERS = 4
SHARED_TESTS = 2
LARGEST = 7.9


class Features(NamedTuple):
    components: Reals
    """(component, feature, row)"""
    component_tests: Reals
    """(component, FILTERS, count, row): compressed log-likelihood ratios for 1, 2 … missing samples."""
    shared: Reals
    """(feature, row)"""
    shared_tests: Reals
    """(SHARED_TESTS, count, row): likewise, from the joint autoregression and from the memory."""


@np.errstate(all="ignore")
def features_of(signal: Signal, context: Context, context_rows: Ints | None) -> Features:
    """If the rows of `signal` are among those that the context was made of, `context_rows` says where."""
    raw = steps_of(signal)
    steps = (context.projection @ raw)[:, None].astype(np.float32)
    mixes = mixes_among(len(steps), context.channels)
    log_speed = np.log(running_mean(np.abs(steps), -6, 6) + 1e-3)
    components, tests, log_scales = _plain(signal, context, steps), [], []
    for filters in context.filters:
        around = filters.around(steps)
        errors = Errors.of(filters, around)
        energies = filters.energies(around)
        scale = errors.scale
        tests.append(compress(filters.log_ratios(energies, scale)))
        log_scales.append(np.log(scale))
        signed = np.concatenate([errors.forward, errors.backward, filters.artefact_scores(around)], 1)
        unforeseen = log_scales[-1] - np.log(np.abs(filters.taps[..., -1:])) - log_speed
        components += [compress(signed / scale), np.log(errors.before / errors.after), log_scales[-1] / 2]
        components += [unforeseen / 2, *_summary(filters, energies, scale, tests[-1])]

    matches = context.memory.match(raw, context_rows, len(context.remembered))
    recalled = matches.recall(context.remembered)
    components += [recalled[:, :-1], recalled[:, -1:] - log_scales[1], context.traits.repeat(len(signal), 2)]
    memory, memory_tests = _from_memory(matches)
    joint, joint_tests = _from_joint(context.joint, steps[mixes])
    shared = [*(compress(ratios[mixes, 0].sum(0)) for ratios in tests), *memory, *joint, *_setting(signal, context)]
    features = Features(
        np.concatenate(components, 1, dtype=np.float32),
        np.stack(tests, 1),
        np.vstack(shared, dtype=np.float32),
        np.stack([joint_tests, memory_tests]),
    )
    for part in features:
        part.clip(-LARGEST, LARGEST, out=part)
        part[np.isnan(part)] = 0
    return features


def _plain(signal: Signal, context: Context, steps: Reals) -> list[Reals]:
    """Each (component, feature, row): the shape of the steps themselves, and cells that are held, clipped or empty."""
    values = context.projection @ signal.values.T
    low, high = context.extremes
    labels = np.where(signal.before > 0, signal.sequence, -1)
    centred = np.concatenate([values[:, :1], values], 1) - (high + low) / 2
    level = ((high - low) / 4 + 1e-6).astype(np.float32)
    shape = gap_features(centred[None], labels[None], context.floor, level)[0].mT
    shares = np.abs(context.projection) / np.abs(context.projection).sum(1, keepdims=True)
    empty = shares @ (~signal.observed).T.astype(np.float64)
    is_channel = np.broadcast_to((np.arange(len(steps)) < context.channels)[:, None], values.shape)
    clipped = (values >= high - 1e-9) | (values <= low + 1e-9)
    flags = np.stack([steps[:, 0] == 0, clipped, empty, np.roll(empty, 1, 1), is_channel], 1, dtype=np.float32)
    floor = context.floor[:, None]
    bends = np.abs(np.diff(steps, prepend=steps[..., :1]))
    smoothness = np.broadcast_to(np.log(floor) / 2 + 1.5, steps.shape)
    return [shape, flags, compress(30 * steps) / 2, compress(bends / floor) / 2, smoothness]


def _summary(filters: GapFilters, energies: Reals, scale: Reals, ratios: Reals) -> list[Reals]:
    """Beside the ratios, how badly the sides join at best. An artefact is not mended by any number of samples."""
    joins = np.concatenate([energies[:, :1], energies[:, 1:].min(1, keepdims=True)], 1)
    misfits = np.log(joins / (filters.taps.shape[2] * scale**2) + 0.05)
    price = np.broadcast_to(np.log1p(filters.log_determinants[:, 1:2]), scale.shape)
    return [ratios[:, :2] / 2, ratios[:, 2:].max(1, keepdims=True) / 2, misfits, price]


def _from_memory(matches: Matches) -> tuple[list[Reals], Reals]:
    """Shared features, and the test (count, row)."""
    distances, size = np.log(matches.distances), np.log(matches.size)
    closer = 2 * (distances[1] - distances)
    features = [closer[0], closer[2:5], closer[5:].max(0), (np.log(matches.sides) - size) / 2 + 1]
    features += [(distances[1] - size) / 2 + 1, distances[1] - np.log(matches.sides.sum(0)), size / 3]
    return features, closer[2:]


def _from_joint(joint: GapFilters, mixes: Reals) -> tuple[list[Reals], Reals]:
    """Shared features, and the test (count, row)."""
    around = joint.around(mixes[: joint.taps.shape[1]].swapaxes(0, 1))
    sizes = root_mean_square(joint.errors(around), 1)[:, None]
    before = running_mean(sizes, -SCALE_ROWS, -1)
    after = running_mean(sizes, joint.order, joint.order + SCALE_ROWS)
    scale = (before + after) / 2 + 0.05
    energies = joint.energies(around)
    ratios = compress(joint.log_ratios(energies, scale))
    features = [*_summary(joint, energies, scale, ratios), np.log(scale) / 2, compress(sizes / scale)]
    return [feature[0] for feature in features], ratios[0]


def _setting(signal: Signal, context: Context) -> list[Reals]:
    """Shared features: how near the ends of the sequence are, how much the context holds, and how full the row is."""
    room = np.stack([signal.before, signal.after + 1], dtype=np.float32)
    rows, components, _ = context.remembered.shape
    constants = [math.log(components) / 2, math.log(rows / 1000), components == 1, 1 / context.joint.taps.shape[1]]
    repeated = np.broadcast_to(np.array(constants)[:, None], (len(constants), len(signal)))
    return [room[0] == 0, np.exp(-room / 3), np.exp(-room / 16), repeated, 1 - signal.completeness]
