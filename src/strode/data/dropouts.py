"""A dropout is one time at which a file lost samples: in several of its streams, or by its own record."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from strode.data.recording import counted
from strode.data.stream import Outage
from strode.data.summary import Dial, span
from strode.data.types import Floats, Ints

LISTED_DROPOUTS = 5
FREQUENT = 10
"""With so many losses of one size in a stream, a few will coincide with another's by chance."""
EDGE_SHARE = 0.1
"""Streams reach a file with different delays, so the ends of one dropout may differ by this share of its length."""


class Losses(NamedTuple):
    """Those of one stream. Each lies between the time of the row before it and that of the row after, in seconds."""

    dial: Dial
    rows: Ints
    starts: Floats
    stops: Floats
    sizes: Floats


class Loss(NamedTuple):
    row: int
    size: float


class Dropout(NamedTuple):
    """Its ends are those that the fastest stream shows. `recorded` is the length that the file itself gives it."""

    start: float
    stop: float
    dial: Dial
    recorded: float | None
    losses: dict[str, Loss]
    """For each stream that it touched."""

    @property
    def what(self) -> str:
        streams = ", ".join(f"{name} ({loss.size:,.0f})" for name, loss in self.losses.items())
        lost = counted(int(sum(loss.size for loss in self.losses.values())), "sample")
        record = "" if self.recorded is None else span(self.recorded)
        if not streams:
            return f"the file records one of {record}, but no stream shows a loss there"
        length = span(self.stop - self.start) + f" (the file's own record says {record})" * bool(record)
        return f"{lost} lost over {length}, in {streams}"


def find_dropouts(streams: Mapping[str, Losses], outages: Sequence[Outage]) -> list[Dropout]:
    """In order of time. The streams share a clock, which the recorded `outages` are on too."""
    records = [Dropout(start, start + length, Dial(), length, {}) for start, length in sorted(outages)]
    gaps: list[Dropout] = []
    for name, losses in sorted(streams.items(), key=lambda named: named[1].dial.step):
        cells = zip(*(column.tolist() for column in losses[1:]), strict=True)
        found = [Dropout(start, stop, losses.dial, None, {name: Loss(row, size)}) for row, start, stop, size in cells]
        for alone, record, gap in zip(found, _overlapped(records, losses), _shared(gaps, found, losses), strict=True):
            if record >= 0 and name not in records[record].losses:
                # A writer times only how long it was blocked, so the stamps give the better ends.
                if not records[record].losses:
                    records[record] = alone._replace(recorded=records[record].recorded)
                records[record].losses.update(alone.losses)
            elif gap >= 0 and name not in gaps[gap].losses:
                gaps[gap].losses.update(alone.losses)
            else:
                gaps.append(alone)
    return sorted([*records, *(gap for gap in gaps if len(gap.losses) > 1)], key=lambda dropout: dropout.start)


def longest(dropouts: Sequence[Dropout], most: int) -> list[Dropout]:
    """Those that the file records come before any other. They stay in order of time."""
    ranked = sorted(dropouts, key=lambda dropout: (dropout.recorded is None, dropout.start - dropout.stop))
    return sorted(ranked[:most], key=lambda dropout: dropout.start)


def dropout_lines(dropouts: Sequence[Dropout]) -> list[str]:
    listed = longest(dropouts, LISTED_DROPOUTS)
    lines = [f"dropout at {dropout.dial.moment(dropout.start)}: {dropout.what}" for dropout in listed]
    more = len(dropouts) - len(lines)
    return lines + [f"and {counted(more, 'more dropout')}, which --json lists"] * bool(more)


def _overlapped(dropouts: Sequence[Dropout], losses: Losses) -> list[int]:
    """For each loss, which of the two dropouts that start nearest its middle it overlaps more. -1 if neither."""
    if not dropouts:
        return [-1] * len(losses.rows)
    starts, stops = np.array([dropout[:2] for dropout in dropouts]).T
    order = np.argsort(starts)
    after = np.searchsorted(starts[order], (losses.starts + losses.stops) / 2)
    nearest = order[np.c_[after - 1, after].clip(0, len(order) - 1)]
    overlap = np.minimum(stops[nearest], losses.stops[:, None]) - np.maximum(starts[nearest], losses.starts[:, None])
    best = nearest[np.arange(len(nearest)), overlap.argmax(1)]
    return [*np.where(overlap.max(1) >= 0, best, -1).tolist()]


def _shared(gaps: Sequence[Dropout], found: Sequence[Dropout], losses: Losses) -> list[int]:
    """For each loss, the gap that it coincides with, or -1. Of frequent losses, most must coincide, or none counts."""
    places = _overlapped(gaps, losses)
    coincides = [place >= 0 and _coincide(gaps[place], alone) for place, alone in zip(places, found, strict=True)]
    _, size_index, counts = np.unique(losses.sizes, return_inverse=True, return_counts=True)
    is_chance = (counts >= FREQUENT) & (np.bincount(size_index, coincides) < counts / 2)
    return [*np.where(coincides & ~is_chance[size_index], places, -1).tolist()]


def _coincide(faster: Dropout, slower: Dropout) -> bool:
    """To overlap is not enough: a long loss in one stream may span an unrelated short one in another."""
    slack = slower.dial.step + EDGE_SHARE * (faster.stop - faster.start)
    return max(abs(faster.start - slower.start), abs(faster.stop - slower.stop)) <= slack
