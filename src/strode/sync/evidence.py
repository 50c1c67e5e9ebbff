"""Which parts of two inputs are tried against each other, and how their events and their content join in one map."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from strode.sync.beats import match_rhythms
from strode.sync.decision import Match
from strode.sync.device import MOST_ROWS, Content, Device, Events
from strode.sync.features import Signal, spikes
from strode.sync.mapping import ClockMap, fit_map
from strode.sync.pulses import match_events, paired
from strode.sync.signals import match_signals

NEAR_PULSE = 10
STEPS_PER_EVENT = 32
"""Where events are matched as spikes, the grid need be no finer than so many steps in their usual interval."""


class Attempt(NamedTuple):
    reference: Events | Content
    other: Events | Content
    match: Match

    @property
    def name(self) -> str:
        return " against ".join(dict.fromkeys([self.other.name, self.reference.name]))


def attempts(reference: Device, other: Device, most_offset: float) -> Iterator[Attempt]:
    """The cheapest and most exact first. Each chance allows for the others of its kind, and for the kinds before."""
    kinds = 0
    for matcher, theirs, ours in _kinds(reference, other):
        kinds += bool(theirs and ours)
        for first, second in product(theirs, ours):
            match = matcher(first, second, most_offset)
            chance = min(1.0, match.chance * kinds * len(theirs) * len(ours))
            yield Attempt(first, second, match._replace(chance=chance))


def _kinds(
    reference: Device, other: Device
) -> Iterator[tuple[Callable[..., Match], Sequence[Any], Sequence[Any]]]:
    yield _events, reference.events, other.events
    yield _contents, reference.contents, other.contents
    if not (reference.events and other.events) and not (reference.contents and other.contents):
        yield _contents, reference.contents or reference.events, other.contents or other.events
    yield _rhythms, reference.rhythms, other.rhythms


def _events(theirs: Events, ours: Events, most_offset: float) -> Match:
    return match_events(theirs.times, ours.times, float(np.hypot(theirs.resolution, ours.resolution)), most_offset)


def _rhythms(theirs: Events, ours: Events, most_offset: float) -> Match:
    return match_rhythms(theirs.times, ours.times, most_offset)


def _contents(theirs: Events | Content, ours: Events | Content, most_offset: float) -> Match:
    return match_signals(_as_signal(theirs), _as_signal(ours), most_offset)


def _as_signal(part: Events | Content) -> Signal:
    if isinstance(part, Content):
        return part.signal
    step = max(np.median(np.diff(part.times)) / STEPS_PER_EVENT, np.ptp(part.times) / MOST_ROWS)
    values = spikes(part.times, np.ones(len(part.times)), float(step))
    return Signal(part.times[0] + step * np.arange(len(values)), values[:, None], ["events"])


def joined(reference, other, best, clock_map):
    return clock_map, best.name
