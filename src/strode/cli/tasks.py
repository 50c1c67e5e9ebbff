"""What each command writes, given an input's timing."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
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
from strode.data.events import MOST_DISPLACED
from strode.data.table import spans, unique_names
from strode.data.timing import OUTPUT_COLUMNS
from strode.errors import StrodeError
from strode.io.tables import is_text, table_writer, write_table
from strode.repair import export, resampling
from strode.repair.even_rows import check_output_size
from strode.repair.tables import SPREAD_ENDING
from strode.support.checks import check_positive
from strode.support.extras import require_video
from strode.support.progress import Progress

WRITTEN_CELLS = 2_000_000


@dataclass(frozen=True)
class Task(ABC):
    job: Job
    writes_video: ClassVar[bool] = False
    device_endings: ClassVar[Collection[str]] = ()
    """Of the device files that it can write."""

    @property
    def presumes_steady(self) -> bool:
        return False

    def added(self, stream: Stream) -> list[str]:
        """The columns that it adds to the stream's own."""
        return []

    def check(self, dataset: Dataset, target: Target) -> None:  # noqa: B027
        """Refuse what it could not write."""

    @abstractmethod
    def write(self, timing: Timing, output: Path, table: Path, progress: Progress) -> str:
        """To the drafts of the output and of its table, which for all but a video are one. Gives a line to print."""

    def events(self, timing: Timing) -> pd.DataFrame:
        return timing.events


class Retime(Task):
    def added(self, stream: Stream) -> list[str]:
        return list(OUTPUT_COLUMNS)

    def write(self, timing: Timing, output: Path, table: Path, progress: Progress) -> str:
        table_writer(table).write(self._blocks(timing, progress), table)
        return ""

    def _blocks(self, timing: Timing, progress: Progress) -> Iterator[pd.DataFrame]:
        stream = timing._layout.stream
        for start, stop in spans(0, len(timing), WRITTEN_CELLS // (len(stream.columns) + len(OUTPUT_COLUMNS))):
            progress("Writing", start / len(timing))
            rows = timing._true_order(start, stop) if self.job.known["reorder"] else np.arange(start, stop)
            span = int(rows.min()), int(rows.max()) + 1
            block = pd.concat([stream.cells(*span), timing.to_frame(*span).add_prefix(self.job.prefix)], axis=1)
            yield block.loc[rows] if self.job.known["reorder"] else block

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
        return events.assign(row=rows).sort_values("row", kind="stable")


@dataclass(frozen=True)
class Forecast(Task):
    steps: int

    def __post_init__(self) -> None:
        from strode.repair.forecasting import check_steps

        check_steps(self.steps)

    def write(self, timing: Timing, output: Path, table: Path, progress: Progress) -> str:
        from strode.repair.forecasting import forecast

        write_table(forecast(timing, self.steps, prefix=self.job.prefix), table)
        return f"Forecast {self.steps:,} steps ahead."


@dataclass(frozen=True)
class ResampleTable(Task):
    to_rate: float | None
    device_endings = export.DEVICE_ENDINGS

    def __post_init__(self) -> None:
        check_positive(self.to_rate, "--to-rate")
        if self.to_rate is None and self.job.gaps.strip().lower() not in ("auto", "drops"):
            raise StrodeError(f"under --gaps {self.job.gaps} no rows are lost, so none can be inserted; give --to-rate")

    @property
    def presumes_steady(self) -> bool:
        return self.to_rate is None

    def added(self, stream: Stream) -> list[str]:
        return ["time_est", "invented", *(name + SPREAD_ENDING for name in stream.columns)]

    def check(self, dataset: Dataset, target: Target) -> None:
        hints = dataset.hints
        if self.to_rate is not None:
            resampling.check_rate(self.to_rate, bool(hints.that(Trait.SECONDS)))
            check_output_size(self.to_rate * (hints["duration"] or dataset.rows / (hints["rate"] or np.inf)), 1)
        export.check_device_file(target.output, bool(hints.that(Trait.SECONDS)))

    def write(self, timing: Timing, output: Path, table: Path, progress: Progress) -> str:
        counts, notes = np.zeros(3, np.int64), []

        def counted(even: pd.DataFrame, in_outage: np.ndarray) -> None:
            counts[:] += np.array([len(even), np.count_nonzero(even.index.isna()), in_outage.sum()])

        def blocks() -> Iterator[pd.DataFrame]:
            as_typed = self.to_rate is None and is_text(output)
            for part in resampling.parts(timing, self.to_rate, self.job.prefix):
                progress("Writing", part.start / len(timing))
                counted(part.table.iloc[part.kept], part.rows.in_outage[part.kept])
                yield export.with_other_columns(part.timing, part.table, as_typed).iloc[part.kept]

        if output.suffix.lower() in self.device_endings:
            even, rows = resampling.resampled(timing, self.to_rate, self.job.prefix)
            counted(even, rows.in_outage)
            notes = export.write_device_file(timing, even, rows, self.to_rate, output)
        else:
            table_writer(output).write(blocks(), output)
        written, invented, empty = counts.tolist()
        if self.to_rate is None:
            words = f"The output has {written:,} rows: the real ones as they were, and {invented:,} invented."
        else:
            words = f"Resampled to {written:,} rows at {self.to_rate:g} Hz; {invented:,} are invented."
        words += f" Of those, {empty:,} lie in outages and are left empty." * bool(empty)
        return "\n".join([words, *(f"Note: {note}." for note in notes)])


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

    def write(self, timing: Timing, output: Path, table: Path, progress: Progress) -> str:
        from strode.repair.video import resample_video

        frames = resample_video(timing, output, self.to_rate)
        how = (
            f"at {self.to_rate:g} Hz; {frames.invented.sum():,} are invented"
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
        write_table(frames, table)
        return f"The video has {len(frames):,} frames {how}. It has 8 bits a colour, and no sound."
