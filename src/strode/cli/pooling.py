"""A bounded sample of many inputs, on which one model is fitted."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from strode.clock.hints.base import Hints
from strode.data import TABLE, Flags, Recording
from strode.pipeline import Dataset
from strode.training.holdout import spread_sample

FEWEST_SHARES = 8
"""No input fills more than this part of the pool, unless there are fewer inputs."""
STRETCHES_PER_SHARE = 20
MOST_SCALE = 30.0
"""An input so many times wilder than the typical one would set the scale for all, and flatten the rest."""


def share_of(data: Dataset, inputs: int) -> Dataset:
    """Evenly spread stretches, few enough to pool with so many inputs."""
    whole, most = data.recording, data.recording.most_pooled // min(inputs, FEWEST_SHARES)
    rows = np.flatnonzero(spread_sample(len(whole.values), most, most // STRETCHES_PER_SHARE))
    lengths = np.unique(rows - np.arange(len(rows)) + whole.sequence[rows], return_counts=True)[1]
    part = replace(whole, values=whole.values[rows], lengths=lengths, input_rows=whole.input_rows[rows])
    return data._replace(recording=part, hints=data.hints.take(rows))


def spread_order(count: int) -> Iterator[int]:
    """Every index, in an order of which any beginning is spread over the whole range."""
    return iter(sorted(range(count), key=lambda index: f"{index:032b}"[::-1]))


def pooled(shares: Sequence[Dataset]) -> Dataset:
    """Those of the commonest layout, end to end, with their hints."""
    layouts = [share.recording.layout for share in shares]
    usual = Counter(layouts).most_common(1)[0][0]
    alike = [share for share, layout in zip(shares, layouts, strict=True) if layout == usual]
    parts = [_in_order_of(alike[0].recording, share.recording) for share in alike]
    kept = np.flatnonzero(_of_usual_scale(parts) if parts[0].kind == TABLE else []).tolist() or range(len(parts))
    first, *others = (parts[index] for index in kept)
    hints = Hints.joined([alike[index].hints for index in kept], [len(parts[index].values) for index in kept])
    names = list(dict.fromkeys(name for share in alike for name in share.names))
    return Dataset(replace(first.followed_by(others), notes=parts[0].notes), hints, names)


def _in_order_of(first: Recording, other: Recording) -> Recording:
    wanted, given = (np.argsort([*map(str.casefold, own.columns)], kind="stable") for own in (first, other))
    return replace(other, values=other.values[:, given[np.argsort(wanted)]], columns=first.columns)


def _of_usual_scale(parts: Sequence[Recording]) -> Flags:
    def typical(figures: list[np.ndarray]) -> np.ndarray:
        return np.asarray(np.nanquantile(figures, 0.5, axis=0, method="lower"))

    centre = typical([np.nanmean(part.values, 0) for part in parts])
    reaches = [np.nanmax(np.abs(part.values - centre), 0) for part in parts]
    return np.asarray(~(np.array(reaches) / MOST_SCALE > typical(reaches)).any(1))
