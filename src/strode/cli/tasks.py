"""What each command writes, given an input's timing."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd

from strode.analysis.dataset import Dataset
from strode.cli.options import Job
from strode.cli.targets import Target, is_batch
from strode.clock.hints.registry import Trait
from strode.data import Stream, Timing
from strode.data.events import MOST_DISPLACED, NEAR_LOSS
from strode.data.recording import counted
from strode.data.table import unique_names
from strode.data.timing import OUTPUT_COLUMNS
from strode.data.types import IRREGULAR
from strode.errors import StrodeError
from strode.io.registry import rewriter_for
from strode.io.tables import left_behind, write_back, write_blocks, writer_back
from strode.io.writer import Rewriter, TableBlock
from strode.repair import conversion, resampling
from strode.repair.even_rows import check_output_size, check_steady
from strode.repair.inserting import repaired
from strode.repair.table_rows import Placed, merged, repaired_rows, retimed_rows, rows_at_rate
from strode.repair.tables import SPREAD_ENDING
from strode.support.checks import check_positive
from strode.support.extras import require_video
from strode.support.progress import Progress

Timings = Mapping[str, Timing]
"""By the streams' names. There are several for a table that interleaves devices, and for a file that is rewritten."""


@dataclass(frozen=True)
class Task(ABC):
    job: Job
    writes_video: ClassVar[bool] = False
    device_endings: ClassVar[Collection[str]] = ()
    """Of the device files that it can write."""

    @property
    def presumes_steady(self) -> bool:
        return False

    def rewriter(self, source: Path, output: Path) -> Rewriter | None:
        """What writes a device file back whole, if this task does."""
        return None

    def keeps_format(self, source: Path, output: Path) -> bool:
        """Whether the output is the source, with all that it holds."""
        return False

    def added(self, stream: Stream) -> list[str]:
        """The columns that it adds to the stream's own."""
        return []

    def check(self, dataset: Dataset, target: Target) -> None:  # noqa: B027
        """Refuse what it could not write."""

    @abstractmethod
    def write(self, timings: Timings, drafts: Target, progress: Progress) -> str:
        """Gives lines to print."""

    def events(self, timing: Timing) -> pd.DataFrame:
        return timing.events


def _write_rows(timings: Timings, rows: list[Iterator[Placed]], drafts: Target, progress: Progress) -> list[str]:
    def blocks() -> Iterator[TableBlock]:
        done, total = 0, sum(map(len, timings.values()))
        for block in merged(rows):
            progress("Writing", done / total)
            done += int(np.count_nonzero(block.source >= 0))
            yield block

    return write_back(drafts.source, next(iter(timings.values()))._layout.stream, blocks(), drafts.table)


def _with_notes(words: str, notes: Iterable[str]) -> str:
    return "\n".join(filter(None, [words, *(f"Note: {note}." for note in notes)]))


def _named(table: pd.DataFrame, name: str, timings: Timings, prefix: str) -> pd.DataFrame:
    return table.assign(**{f"{prefix}stream": name}) if len(timings) > 1 else table


def _invented(marks: pd.DataFrame) -> int:
    return int((marks.stop - marks.start)[marks.text != NEAR_LOSS].sum())


def _are_invented(count: int) -> str:
    return f"{count:,} {'is' if count == 1 else 'are'} invented"


def rewrite(writer: Rewriter, timings: Timings, drafts: Target) -> str:
    streams = {name: repaired(timing) for name, timing in timings.items() if timing.sampling != IRREGULAR}
    changed = {name: stream for name, stream in streams.items() if stream}
    lines = [
        f"{name and f'{name}: '}{counted(stream.rows, 'row')} written for {stream.stream.rows:,}; "
        f"{_are_invented(_invented(stream.marks))}."
        for name, stream in changed.items()
    ]
    notes = writer.rewrite(drafts.source, changed, drafts.output)
    return _with_notes("\n".join(lines) or "No row had to change.", notes)


class Retime(Task):
    def keeps_format(self, source: Path, output: Path) -> bool:
        return writer_back(source, output) is not None

    def added(self, stream: Stream) -> list[str]:
        return list(OUTPUT_COLUMNS)

    def write(self, timings: Timings, drafts: Target, progress: Progress) -> str:
        rows = [retimed_rows(timing, self.job.known["reorder"], self.job.prefix) for timing in timings.values()]
        return _with_notes("", _write_rows(timings, rows, drafts, progress))

    def events(self, timing: Timing) -> pd.DataFrame:
        """Under --reorder, they name the rows of the output."""
        events = timing.events
        if not (self.job.known["reorder"] and (events.kind == "order").any()):
            return events
        reach = MOST_DISPLACED if timing._layout.template.by is None else len(timing)

        def place(row: int) -> int:
            start = max(0, row - reach)
            return start + int(np.argmax(timing._true_order(start, min(len(timing), row + reach + 1)) == row))

        rows = [row if kind == "order" else place(row) for row, kind in zip(events.row, events.kind, strict=True)]
        shift = np.array(rows) - events.row
        return events.assign(row=rows, row_low=events.row_low + shift, row_high=events.row_high + shift).sort_values(
            "row", kind="stable"
        )


@dataclass(frozen=True)
class Forecast(Task):
    steps: int

    def __post_init__(self) -> None:
        from strode.repair.forecasting import check_steps

        check_steps(self.steps)

    def write(self, timings: Timings, drafts: Target, progress: Progress) -> str:
        from strode.repair.forecasting import forecast

        prefix = self.job.prefix
        tables = [
            _named(forecast(each, self.steps, prefix=prefix), name, timings, prefix) for name, each in timings.items()
        ]
        write_blocks([pd.concat(tables)], drafts.table, drafts.source)
        return f"Forecast {self.steps:,} steps ahead."


@dataclass(frozen=True)
class ResampleTable(Task):
    to_rate: float | None
    device_endings = conversion.DEVICE_ENDINGS

    def __post_init__(self) -> None:
        check_positive(self.to_rate, "--to-rate")
        if self.to_rate is None and self.job.gaps.strip().lower() not in ("auto", "drops"):
            raise StrodeError(f"under --gaps {self.job.gaps} no rows are lost, so none can be inserted; give --to-rate")

    @property
    def presumes_steady(self) -> bool:
        return self.to_rate is None

    def rewriter(self, source: Path, output: Path) -> Rewriter | None:
        return rewriter_for(source, output) if self.to_rate is None else None

    def keeps_format(self, source: Path, output: Path) -> bool:
        return self.to_rate is None and bool(rewriter_for(source, output) or writer_back(source, output))

    def added(self, stream: Stream) -> list[str]:
        return ["time_est", "invented", "after_break", *(name + SPREAD_ENDING for name in stream.columns)]

    def check(self, dataset: Dataset, target: Target) -> None:
        hints = dataset.hints
        if self.to_rate is not None:
            resampling.check_rate(self.to_rate, bool(hints.that(Trait.SECONDS)))
            check_output_size(self.to_rate * (hints["duration"] or dataset.rows / (hints["rate"] or np.inf)), 1)
        conversion.check_device_file(target.output, bool(hints.that(Trait.SECONDS)))

    def write(self, timings: Timings, drafts: Target, progress: Progress) -> str:
        counts: Counter[str] = Counter()
        if conversion.is_device_file(drafts.output):
            (timing,) = timings.values()
            notes = conversion.write_device_file(timing, self.to_rate, drafts.output, counts, progress)
        elif self.to_rate is None:
            for timing in timings.values() if len(timings) == 1 else ():
                check_steady(timing)
            streams = [repaired_rows(timing, self.job.prefix, counts) for timing in timings.values()]
            notes = _write_rows(timings, streams, drafts, progress)
        else:
            progress("Writing", 0.0)
            grids = [rows_at_rate(timing, self.to_rate, self.job.prefix, counts) for timing in timings.values()]
            write_blocks((block.whole() for block in merged(grids)), drafts.output, drafts.source)
            notes = left_behind(next(iter(timings.values()))._layout.stream)
        written, invented, empty, breaks = (counts[name] for name in ("written", "invented", "empty", "after_break"))
        if self.to_rate is None:
            words = f"The output has {written:,} rows: the real ones as they were, and {invented:,} invented."
        else:
            words = f"Resampled to {written:,} rows at {self.to_rate:g} Hz; {_are_invented(invented)}."
        words += f" Of those, {empty:,} lie in outages and are left empty." * bool(empty)
        words += f" Gaps of unknown or great length are left as breaks ({breaks:,} of them)." * bool(breaks)
        return _with_notes(words, notes)


@dataclass(frozen=True)
class ResampleVideo(Task):
    to_rate: float | None
    writes_video = True

    def __post_init__(self) -> None:
        require_video()
        from strode.repair.video import check_request

        if not is_batch(self.job):
            check_request(self.job.output, self.to_rate, has_scale=True, sequences=1)

    def check(self, dataset: Dataset, target: Target) -> None:
        from strode.repair.video import check_request

        if dataset.stream.frames is None:
            raise StrodeError("it is a table, and most of the inputs are videos")
        has_scale = bool(dataset.hints.that(Trait.SECONDS))
        check_request(target.output, self.to_rate, has_scale, len(dataset.template.lengths))

    def write(self, timings: Timings, drafts: Target, progress: Progress) -> str:
        from strode.repair.video import resample_video

        (timing,) = timings.values()
        frames = resample_video(timing, drafts.output, self.to_rate)
        how = (
            f"at {self.to_rate:g} Hz; {_are_invented(frames.invented.sum())}"
            if self.to_rate
            else "at their recovered times"
        )
        shown = frames.input_before.mask(frames.invented, -1)
        # As in the table that retime writes, the frame's number takes no prefix.
        frames = frames.rename(columns={name: self.job.prefix + name for name in frames.columns.drop("frame")})
        if self.job.table:
            given = timing._layout.stream.cells().set_axis(list(timing._layout.stream.columns), axis=1)
            # The input's own frame numbers are in input_before already.
            given = given.drop(columns=next(name for name in given.columns if name.startswith("frame")))
            # Whole numbers and flags must stay so beside the empty cells of invented frames.
            given = given.astype({name: object for name in given.columns if given[name].dtype.kind in "iub"})
            given = given.set_axis(unique_names([*frames.columns, *given.columns])[frames.shape[1] :], axis=1)
            frames = frames.join(given.reindex(shown).reset_index(drop=True))
        write_blocks([frames], drafts.table, drafts.source)
        return f"The video has {len(frames):,} frames {how}. It has 8 bits a colour, and no sound."
