"""Judging recordings: sound, faulty or unsure."""

import os
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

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
from strode.data.summary import headline
from strode.data.types import IRREGULAR
from strode.data.verdict import UNSURE, UNUSABLE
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

FEWEST_CLOCKED_ROWS = 3


@dataclass(frozen=True, kw_only=True, eq=False)
class Check:
    """The verdict on one stream. `stamps` and `counter` name the columns that served as such."""

    file: str | None
    stream: str | None
    rows: int = 0
    sampling: str | None = None
    rate: float | None = None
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

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as `strode check --json` prints them."""
        plain = {name: [*value] if isinstance(value, tuple) else value for name, value in vars(self).items()}
        del plain["timing"]
        columns = [[None if cell != cell else cell for cell in self.events[name].tolist()] for name in EVENT_COLUMNS]
        return plain | {
            "events": [dict(zip(EVENT_COLUMNS, event, strict=True)) for event in zip(*columns, strict=True)]
        }

    def summary(self) -> str:
        """One line."""
        name = " ".join(filter(None, [self.file, self.stream and f"[{self.stream}]"]))
        if self.verdict == UNUSABLE:
            return self.reason if not self.stream and name in self.reason else f"{name}: {self.reason}"
        size = counted(self.rows, "row") + (f" at {self.rate:.5g} Hz" if self.rate else "")
        return f"{name and f'{name}: '}{self.verdict}, {size}: {self.reason}"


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
        return list(FileCheck(options, given, columns, settings).on(files, executor))
    streams, given = opened(data, by, hints)
    file = os.fspath(data) if isinstance(data, str | os.PathLike) else None
    return [judge(stream, file, given, columns, settings) for stream in streams.values()]


@dataclass(frozen=True)
class FileCheck:
    """Judges the streams of a file. It can be sent to another process."""

    options: ReadOptions
    given: Hints
    columns: Sequence[Hashable] | None
    settings: Settings
    keeps_timings: bool = False
    folder: Folder = field(default_factory=lambda: Folder(Path.cwd()))

    def on(self, files: Sequence[Path], executor: Executor | None) -> Iterator[Check]:
        is_alone = executor is None and len(files) == 1
        work = self if is_alone else replace(self, settings=self.settings.telling(silent))
        for file, checks in zip(
            files, in_order(work, files, executor, self.settings.budget.progress, "File"), strict=True
        ):
            yield from [self._unusable(file, "", checks)] if isinstance(checks, Exception) else checks

    def __call__(self, file: Path) -> list[Check]:
        try:
            session = open_session(self.folder.locate(file), self.options)
        except Exception as error:
            return [self._unusable(file, "", error)]
        checks = []
        for name in session:
            try:
                result = judge(session[name], str(file), self.given, self.columns, self.settings)
            except Exception as error:
                result = self._unusable(file, name, error)
            checks.append(result if self.keeps_timings else replace(result, timing=None))
        return checks

    def _unusable(self, file: Path, stream: str, error: Exception) -> Check:
        reason = self.folder.as_typed(reason_for(error))
        return Check(file=str(file), stream=stream or None, verdict=UNUSABLE, reason=reason)


def judge(
    stream: Stream, file: str | None, given: Hints, columns: Sequence[Hashable] | None, settings: Settings
) -> Check:
    """The question is whether samples were lost, so the clock is taken to be steady unless something says it is not."""
    known: dict[str, Any] = {"file": file, "stream": stream.name, "rows": stream.rows, "notes": stream.notes}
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
    return Check(
        **known | {"notes": timing.notes},
        sampling=timing.sampling,
        rate=None if timing.sampling == IRREGULAR else timing.rate,
        columns=timing.columns,
        markers=timing._layout.markers,
        stamps="+".join(clock.get("stamps", ())) or None,
        counter="+".join(clock.get("counter", ())) or None,
        lost=findings.lost,
        events=findings.events,
        verdict=timing.verdict,
        reason=headline(findings),
        timing=timing,
    )
