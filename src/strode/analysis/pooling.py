"""One model for many inputs, fitted on a bounded sample of them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from strode.analysis.content import Content, fit_model
from strode.analysis.settings import Settings
from strode.clock.hints.registry import Trait
from strode.content.model import Model
from strode.data import TABLE, Flags, Floats, Recording

FEWEST_SHARES = 8
"""No input fills more than this part of the pool, unless there are fewer inputs."""
STRETCHES_PER_SHARE = 20
MOST_SCALE = 30.0
"""An input so many times wilder than the typical one would set the scale for all, and flatten the rest."""


class Share(NamedTuple):
    recording: Recording
    names: Sequence[str]
    """Of all the input's columns."""
    law: str
    is_placed: bool
    """Whether hints could place its rows alone."""

    @classmethod
    def of(cls, content: Content, inputs: int) -> "Share":
        """Evenly spread stretches, few enough to pool with so many inputs."""
        dataset = content.dataset
        most = dataset.template.most_pooled // min(inputs, FEWEST_SHARES)
        recording = dataset.sample.recording.spread(most, most // STRETCHES_PER_SHARE)
        return cls(recording, dataset.names, content.law, bool(dataset.hints.that(Trait.POSITIONS)))


def spread_order(count: int) -> Iterator[int]:
    """Every index, in an order of which any beginning is spread over the whole range."""
    return iter(sorted(range(count), key=lambda index: f"{index:032b}"[::-1]))


def pooled(shares: Sequence[Share]) -> Share:
    """Those of the commonest layout, end to end, under the law that most of their clocks show."""
    layouts = [share.recording.layout for share in shares]
    usual = Counter(layouts).most_common(1)[0][0]
    alike = [share for share, layout in zip(shares, layouts, strict=True) if layout == usual]
    parts = [_in_order_of(alike[0].recording, share.recording) for share in alike]
    is_table = parts[0].kind == TABLE and bool(parts[0].columns)
    kept = np.flatnonzero(_of_usual_scale(parts) if is_table else []).tolist() or range(len(parts))
    first, *others = (parts[index] for index in kept)
    names = list(dict.fromkeys(name for share in alike for name in share.names))
    laws = Counter(share.law for share in alike if share.law != "auto")
    law = max(laws, key=laws.__getitem__, default="auto")
    return Share(first.followed_by(others), names, law, any(share.is_placed for share in alike))


def fit_pooled(shares: Sequence[Share], settings: Settings) -> Model:
    pool = pooled(shares)
    return fit_model(pool.recording, pool.law, settings, pool.names, pool.is_placed)


def _in_order_of(first: Recording, other: Recording) -> Recording:
    wanted, given = (np.argsort([*map(str.casefold, part.columns)], kind="stable") for part in (first, other))
    return replace(other, values=other.values[:, given[np.argsort(wanted)]], columns=first.columns)


def _of_usual_scale(parts: Sequence[Recording]) -> Flags:
    def typical(figures: list[Floats]) -> Floats:
        return np.asarray(np.nanquantile(figures, 0.5, axis=0, method="lower"))

    centre = typical([np.nanmean(part.values, 0) for part in parts])
    reaches = [np.nanmax(np.abs(part.values - centre), 0) for part in parts]
    return np.asarray(~(np.array(reaches) / MOST_SCALE > typical(reaches)).any(1))
