"""Judging recordings: sound, faulty or unsure."""

import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from strode import pipeline
from strode.analysis.content import content_of
from strode.analysis.dataset import Dataset
from strode.analysis.settings import Settings
from strode.clock.hints.base import Hints
from strode.clock.hints.registry import Trait
from strode.data import Stream, Timing
from strode.data.events import EVENT_COLUMNS
from strode.data.recording import counted
from strode.data.stream import Outage
from strode.data.summary import Dial, headline, pace, time_range
from strode.data.types import IRREGULAR
from strode.data.verdict import UNSURE, UNUSABLE, Findings, Grounds
from strode.errors import NoSignal, reason_for
from strode.inputs import Input, Inputs, listed_files, opened, options_of
from strode.io.columns import columns_of
from strode.io.reader import ReadOptions
from strode.io.registry import open_session
from strode.support.progress import Progress, silent
from strode.training.holdout import FEWEST_GAPS
from strode.workers import Folder, in_order

if TYPE_CHECKING:
    import torch

    from strode.data.dropouts import Dropout, Losses

FEWEST_CLOCKED_ROWS = 3


@dataclass(frozen=True, kw_only=True, eq=False)
class Check:
    """The verdict on one stream. `stamps` and `counter` name the columns that served as such."""

    file: str | None
    stream: str | None
    rows: int = 0
    sampling: str | None = None
    rate: float | None = None
    start: pd.Timestamp | None = None
    end: pd.Timestamp | None = None
    """The dates of the earliest and the latest row, if the stream has dates."""
    columns: tuple[str, ...] = ()
    markers: tuple[str, ...] = ()
    stamps: str | None = None
    counter: str | None = None
    lost: int = 0
    events: pd.DataFrame = field(repr=False, default_factory=lambda: pd.DataFrame(columns=list(EVENT_COLUMNS)))
    verdict: str
    reason: str
    notes: tuple[str, ...] = field(repr=False, default=())
    timing: Timing | None = field(repr=False, default=None)
    """None if there were too few rows to place, or many files: they would not fit in memory together."""
    _dial: Dial | None = field(repr=False, default=None)
    """None unless the stream has dates, or stamps or anchors in seconds, by which it can be set beside others."""
    _grounds: Grounds | None = field(repr=False, default=None)
    _outages: tuple[Outage, ...] = field(repr=False, default=())
    _dropouts: Sequence["Dropout"] = field(repr=False, default=())
    """All those of its file."""
    _kept: Any = field(repr=False, default=None)
    """What `FileCheck.keep` made of the timing."""

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as `strode check --json` prints them."""
        public = {name: value for name, value in vars(self).items() if name != "timing" and name[0] != "_"}
        plain = {name: [*value] if isinstance(value, tuple) else value for name, value in public.items()}
        columns = [[None if cell != cell else cell for cell in self.events[name].tolist()] for name in EVENT_COLUMNS]
        return plain | {
            "start": self.start and self.start.isoformat(),
            "end": self.end and self.end.isoformat(),
            "events": [dict(zip(EVENT_COLUMNS, event, strict=True)) for event in zip(*columns, strict=True)],
            "dropouts": [
                {"time": start, "duration": stop - start, "recorded": recorded, "lost": int(loss.size) if loss else 0}
                for start, stop, _, recorded, losses in self._dropouts
                if (loss := losses.get(self.stream or "")) or recorded is not None
            ],
        }

    def summary(self) -> str:
        """One line."""
        return self._line(self.reason)

    @property
    def _name(self) -> str:
        return " ".join(filter(None, [self.file, self.stream and f"[{self.stream}]"]))

    @property
    def _size(self) -> str:
        size = counted(self.rows, "row") + pace(self.sampling, self.rate)
        if self._dial is None or self.start is None or self.end is None:
            return size
        dial = self._dial._replace(origin=0.0, date=self.start)
        return f"{size}, {dial.between(0, (self.end - self.start).total_seconds())}"

    @property
    def _unshared(self) -> pd.DataFrame:
        """The events, but for the losses that its file's dropouts tell of."""
        rows = [loss.row for dropout in self._dropouts if (loss := dropout.losses.get(self.stream or ""))]
        return self.events[~(self.events.row.isin(rows) & (self.events.kind == "loss"))] if rows else self.events

    @property
    def _reason_beside_dropouts(self) -> str:
        events = self._unshared
        if self._grounds is None or not (shared := len(self.events) - len(events)):
            return self.reason
        dropouts = "the file's dropout" if len(self._dropouts) == 1 else f"{shared:,} of the file's dropouts"
        others = [headline(Findings(events, self._grounds))] if len(events) else []
        return "; ".join([f"touched by {dropouts}", *others])

    def _line(self, reason: str) -> str:
        name = self._name
        if self.verdict == UNUSABLE:
            return reason if not self.stream and name in reason else f"{name}: {reason}"
        return f"{name and f'{name}: '}{self.verdict}, {self._size}: {reason}"


def check(
    data: "Input | Inputs",
    *,
    by: Hashable | None = None,
    columns: Sequence[Hashable] | None = None,
    gaps: str = "auto",
    seed: int = 0,
    device: "str | torch.device" = "cpu",
    effort: float = 0.0,
    progress: Progress | None = None,
    executor: Executor | None = None,
    **hints: Any,
) -> list[Check]:
    """Judge each stream of `data`, by its own stamps and counter and, where they leave doubt, by its signal.

    Args:
        data: As for `retime`, or a folder of recordings, or a list of paths. Among many files, one that cannot be
            used gets the verdict "unusable", and spoils no other.
        executor: Any `concurrent.futures` executor, over which the files are spread.

    The other arguments are those of `retime`.
    """
    settings = Settings.of(gaps, seed, device, effort, progress)
    if (files := listed_files(data, executor is not None)) is not None:
        options, given = options_of(by, hints)
        return [
            result for checks in FileCheck(options, given, columns, settings).on(files, executor) for result in checks
        ]
    streams, given = opened(data, by, hints)
    file = os.fspath(data) if isinstance(data, str | os.PathLike) else None
    return with_dropouts([judge(stream, file, given, columns, settings) for stream in streams.values()])


@dataclass(frozen=True)
class FileCheck:
    """Judges the streams of a file. It can be sent to another process."""

    options: ReadOptions
    given: Hints
    columns: Sequence[Hashable] | None
    settings: Settings
    keep: Callable[[Check, bool], Any] | None = None
    """Makes something small of a check while it has its timing, given whether it is its file's only stream."""
    folder: Folder = field(default_factory=lambda: Folder(Path.cwd()))

    def on(self, files: Sequence[Path], executor: Executor | None) -> Iterator[list[Check]]:
        """The checks of each file in turn."""
        is_alone = executor is None and len(files) == 1
        work = self if is_alone else replace(self, settings=self.settings.telling(silent))
        for file, checks in zip(
            files, in_order(work, files, executor, self.settings.budget.progress, "File"), strict=True
        ):
            yield [self._unusable(file, "", checks)] if isinstance(checks, Exception) else checks

    def __call__(self, file: Path) -> list[Check]:
        try:
            session = open_session(self.folder.locate(file), self.options)
        except Exception as error:
            return [self._unusable(file, "", error)]
        checks = []
        for name in session:
            try:
                result = judge(session[name], str(file), self.given, self.columns, self.settings)
                kept = self.keep(result, len(session) == 1) if self.keep and result.timing else None
                checks.append(replace(result, timing=None, _kept=kept))
            except Exception as error:
                checks.append(self._unusable(file, name, error))
        return with_dropouts(checks)

    def _unusable(self, file: Path, stream: str, error: Exception) -> Check:
        reason = self.folder.as_typed(reason_for(error))
        return Check(file=str(file), stream=stream or None, verdict=UNUSABLE, reason=reason)


def with_dropouts(checks: list[Check]) -> list[Check]:
    """The checks of one file, each knowing the dropouts of all."""
    outages = max((result._outages for result in checks), key=len, default=())
    if not outages and sum(result.lost > 0 for result in checks) < 2:
        return checks
    from strode.data.dropouts import find_dropouts

    streams = {result.stream or "": _losses(result, result._dial) for result in checks if result.lost and result._dial}
    dropouts = find_dropouts(streams, outages)
    return [replace(result, _dropouts=dropouts) for result in checks]


def _losses(result: Check, dial: Dial) -> "Losses":
    from strode.data.dropouts import Losses

    rows, times, kinds, sizes = (result.events[name].to_numpy() for name in ("row", "time", "kind", "size"))
    known = (kinds == "loss") & np.isfinite(sizes)
    return Losses(dial, rows[known], (times - (sizes + 1) * dial.step)[known], times[known], sizes[known])


def judge(
    stream: Stream, file: str | None, given: Hints, columns: Sequence[Hashable] | None, settings: Settings
) -> Check:
    """The question is whether samples were lost, so the clock is taken to be steady unless something says it is not."""
    known: dict[str, Any] = {"file": file, "stream": stream.name, "rows": stream.rows, "notes": stream.notes}
    known["_outages"] = stream.outages
    if stream.rows < FEWEST_CLOCKED_ROWS:
        signal = columns_of(stream).choose(columns, needed=False).columns
        return Check(**known, columns=signal, verdict=UNSURE, reason="too few rows to judge")
    try:
        dataset = Dataset(stream, given, columns)
    except NoSignal:
        # One flat stream among several is no reason to call the file unusable.
        if stream.name is None:
            raise
        return Check(**known, verdict=UNSURE, reason="it has neither a signal nor a clock")
    if stream.rows <= FEWEST_GAPS and not dataset.hints.that(Trait.POSITIONS):
        reason = "too few rows to judge without stamps or a counter"
        return Check(**known, columns=dataset.columns, markers=dataset.markers, verdict=UNSURE, reason=reason)

    timing = pipeline.analyse(dataset, replace(settings, presumes_steady=True))
    findings, clock = timing._findings, content_of(timing).dataset.clock_names
    known["notes"] = timing.notes
    dial = Dial.of(timing)
    start, end = (None, None) if dial.date is None else map(dial.date_at, time_range(timing))
    return Check(
        **known,
        sampling=timing.sampling,
        rate=None if timing.sampling == IRREGULAR else timing.rate and float(timing.rate),
        start=start,
        end=end,
        columns=timing.columns,
        markers=timing._layout.markers,
        stamps="+".join(clock.get("stamps", ())) or None,
        counter="+".join(clock.get("counter", ())) or None,
        lost=findings.lost,
        events=findings.events,
        verdict=timing.verdict,
        reason=headline(findings),
        timing=timing,
        _dial=dial if timing.rate and (timing._layout.clock or dial.date) else None,
        _grounds=findings.grounds,
    )
