"""Which parts of two inputs are tried against each other, and how their events and their content join in one map."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from strode.sync.beats import match_rhythms
from strode.sync.decision import Match
from strode.sync.device import MOST_ROWS, Content, Device, Events
from strode.sync.features import Signal, spikes
from strode.sync.mapping import ClockMap, fit_map, joint_map
from strode.sync.pulses import match_events, paired
from strode.sync.signals import match_signals, refined

NEAR_PULSE = 10
"""How far from where the content expects it a pulse may lie, in standard deviations of one window."""
LEAST_BARE = 0.1
"""As a share of the overlap."""
STEPS_PER_EVENT = 32
"""Where events are matched as spikes, the grid need be no finer than so many steps in their usual interval."""


class Attempt(NamedTuple):
    reference: Events | Content
    other: Events | Content
    match: Match
    is_by_events: bool

    @property
    def name(self) -> str:
        return _named(self.reference, self.other)


def attempts(reference: Device, other: Device, most_offset: float) -> Iterator[Attempt]:
    """The cheapest and most exact first. Each chance allows for the others of its kind, and for the kinds before."""
    kinds = 0
    for matcher, theirs, ours in _kinds(reference, other):
        kinds += bool(theirs and ours)
        for first, second in product(theirs, ours):
            match = matcher(first, second, most_offset)
            chance = min(1.0, match.chance * kinds * len(theirs) * len(ours))
            yield Attempt(first, second, match._replace(chance=chance), matcher is _events)


def _kinds(reference: Device, other: Device) -> Iterator[tuple[Callable[..., Match], Sequence[Any], Sequence[Any]]]:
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


def joined(reference: Device, other: Device, best: Attempt, clock_map: ClockMap) -> tuple[ClockMap, str]:
    """With the other kind of evidence, sought where the map expects it. Also names what was matched."""
    if best.is_by_events:
        for theirs, ours in product(reference.contents, other.contents):
            if content := _content_along(theirs, ours, clock_map):
                return joint_map(clock_map, content), f"{best.name}, and {_named(theirs, ours)}"
        return clock_map, best.name
    for first, second in product(reference.events, other.events):
        if events := _events_along(first, second, clock_map):
            return joint_map(events, clock_map), f"{best.name}, and {_named(first, second)}"
    return clock_map, best.name


def _content_along(theirs: Content, ours: Content, events: ClockMap) -> ClockMap | None:
    """It adds something only where the events leave a long stretch bare."""
    start, stop = overlap(theirs, ours, events)
    if np.diff(np.r_[start, events.pairs.other, stop]).max() < LEAST_BARE * (stop - start):
        return None
    return refined(theirs.signal, ours.signal, events, {}, np.inf)


def _events_along(theirs: Events, ours: Events, content: ClockMap) -> ClockMap | None:
    """The content says which of some periodic pulses are partners."""
    slack = NEAR_PULSE * np.hypot(content.scatter, content.pairs.bias)
    pairs = paired(theirs.times, ours.times, content, float(np.hypot(theirs.resolution, ours.resolution)), slack)
    events = pairs and fit_map(pairs)
    return events if events and NEAR_PULSE * events.scatter < min(slack, np.median(np.diff(theirs.times)) / 4) else None


def overlap(reference: Device | Content, other: Device | Content, clock_map: ClockMap) -> tuple[float, float]:
    """On the other's clock."""
    start, stop = np.subtract(reference.extent, clock_map.offset[[0, -1]])
    return max(start, other.extent[0]), min(stop, other.extent[1])


def _named(reference: Events | Content, other: Events | Content) -> str:
    return " against ".join(dict.fromkeys([other.name, reference.name]))
