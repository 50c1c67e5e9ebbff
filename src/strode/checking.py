"""Judging recordings: sound, faulty or unsure."""

import os
import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from strode import pipeline
from strode.clock.hints.base import Hints
from strode.clock.hints.registry import Trait
from strode.data import Stream, Timing
from strode.data.recording import counted
from strode.data.summary import headline
from strode.data.verdict import UNSURE
from strode.errors import NoClock, WeakTimingWarning
from strode.inputs import Input, opened
from strode.io.columns import Columns, columns_of
from strode.priors.drops import Drops
from strode.priors.poisson import Poisson
from strode.support.progress import Progress, silent
from strode.training.holdout import FEWEST_GAPS

if TYPE_CHECKING:
    import torch

FEWEST_CLOCKED_ROWS = 3
NO_EVENTS = pd.DataFrame({"row": [], "time": [], "kind": [], "size": [], "probability": []})


@dataclass(frozen=True, kw_only=True, eq=False)
class Check:
    """The verdict on one stream. `stamps` and `counter` name the columns that served as such."""

    file: str | None
    stream: str | None
    rows: int
    rate: float | None
    columns: tuple[str, ...]
    markers: tuple[str, ...]
    stamps: str | None
    counter: str | None
    lost: int
    events: pd.DataFrame = field(repr=False)
    verdict: str
    reason: str
    notes: tuple[str, ...] = field(repr=False)
    timing: Timing | None = field(repr=False)
    """None if there were too few rows to place."""

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as `strode check --json` prints them."""
        plain = {
            name: [*own] if isinstance(own, tuple) else own for name, own in vars(self).items() if name != "timing"
        }
        return plain | {"events": self.events.astype(object).where(self.events.notna(), None).to_dict("records")}

    def summary(self) -> str:
        """One line."""
        name = " ".join(filter(None, [self.file, self.stream and f"[{self.stream}]"]))
        size = counted(self.rows, "row") + (f" at {self.rate:.5g} Hz" if self.rate else "")
        return f"{name and f'{name}: '}{self.verdict}, {size}: {self.reason}"


def check(
    data: Input,
    *,
    by: Hashable | None = None,
    columns: Sequence[Hashable] | None = None,
    gaps: str = "auto",
    seed: int = 0,
    device: "str | torch.device" = "cpu",
    effort: float = 0.0,
    progress: Progress | None = None,
    **hints: Any,
) -> list[Check]:
    """Judge each stream of `data`, by its signal and its own stamps and counter. The keywords are those of `retime`."""
    settings = pipeline.Settings(gaps, seed, device, effort, progress or silent)
    streams, given = opened(data, by, hints)
    file = os.fspath(data) if isinstance(data, str | os.PathLike) else None
    return [judge(stream, file, given, columns, settings) for stream in streams.values()]


def judge(
    stream: Stream, file: str | None, given: Hints, columns: Sequence[Hashable] | None, settings: pipeline.Settings
) -> Check:
    """The question is whether samples were lost, so the clock is taken to be steady unless something says it is not."""
    if settings.gaps == "auto":
        settings = settings.under(Drops.name if stream.steady else Poisson.name)
    given, table = replace(given, values={"hints": "auto", **given.values}), columns_of(stream)
    hints, rows = given.with_declared(stream), stream.rows
    names = {role: table.match(hints[role]) if np.isscalar(hints[role]) else None for role in ("stamps", "counter")}
    known: dict[str, Any] = {"file": file, "stream": stream.name, "rows": rows, **names}
    if reason := _obstacle(stream, table, hints, columns):
        signal = table.choose(columns, needed=stream.name is None and not any(names.values())).columns
        known |= {"columns": signal, "markers": table.markers(signal), "rate": None, "notes": stream.notes}
        return Check(**known, lost=0, events=NO_EVENTS, verdict=UNSURE, reason=reason, timing=None)
    try:
        with warnings.catch_warnings(action="ignore", category=WeakTimingWarning):
            timing = pipeline.fit_and_infer(stream, given, columns, settings, needs_signal=False)
    except NoClock as error:
        if error.hint not in hints.suggested:
            raise
        # The column only looked like a clock, and the user never said that it was one.
        others = replace(given, values={**given.values, **hints.without(error.hint, "rate").values, "hints": "none"})
        notes = (*stream.notes, f"{names[error.hint]!r} is no clock, and was left aside")
        return judge(replace(stream, notes=notes), file, others, columns, settings)
    findings = timing._basis.findings
    known |= {"columns": timing.columns, "markers": timing._basis.markers, "rate": timing.rate, "notes": timing.notes}
    known |= {"lost": findings.lost, "events": findings.events}
    return Check(**known, verdict=timing.verdict, reason=headline(findings), timing=timing)


def _obstacle(stream: Stream, table: Columns, hints: Hints, columns: Sequence[Hashable] | None) -> str | None:
    """Why the stream cannot be judged."""
    if stream.rows < FEWEST_CLOCKED_ROWS:
        return "too few rows to judge"
    if hints.that(Trait.POSITIONS):
        return None
    if stream.rows <= FEWEST_GAPS:
        return "too few rows to judge without stamps or a counter"
    # One flat stream among several is no reason to call the file unusable.
    is_flat = stream.name is not None and not table.choose(columns, needed=False).columns
    return "it has neither a signal nor a clock" if is_flat else None
