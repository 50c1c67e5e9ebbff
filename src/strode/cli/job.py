"""From the inputs of retime, resample or forecast to their outputs."""

import warnings
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import typer

from strode import pipeline
from strode.cli.console import complain, progress_bar, reason_for, warn
from strode.cli.options import Job
from strode.cli.pooling import pooled, share_of, spread_order
from strode.cli.targets import Target, checked_targets, is_batch
from strode.clock.hints.base import Hints
from strode.clock.hints.registry import Trait
from strode.content.model import Model
from strode.data import FRAMES, Stream, Timing
from strode.data.recording import counted
from strode.data.timing import DATE_COLUMN
from strode.errors import HintWarning, StrodeError, WeakTimingWarning
from strode.io.atomic import make_folder, whole_file
from strode.io.columns import check_names
from strode.io.reader import ReadOptions
from strode.io.registry import read_stream, reader_for
from strode.io.tables import check_table_name, write_table
from strode.training import distributed

Product = tuple[pd.DataFrame | None, str]
"""The table to write, if there is one, and a line for the summary."""


class Task(NamedTuple):
    """What one command makes of an input and its timing."""

    added: Callable[[Stream, Hints, Target], list[str]]
    """Names the columns that `make` adds, so that a clash is refused before any training."""
    make: Callable[[pd.DataFrame, Timing, Path], Product]
    """Is also given the draft of the output, in case it writes a video or a device file there."""
    writes_video: bool = False
    own_endings: Collection[str] = ()
    """Of the device files that `make` writes itself."""
    events: Callable[[Timing], pd.DataFrame] = lambda timing: timing.events


def read_options(job: Job) -> ReadOptions:
    beside = read_stream(job.table, ReadOptions(sheet=job.sheet, separator=job.separator)) if job.table else None
    shared = job.by, job.wanted_columns, job.decimal, job.sheet, job.axes, job.crop
    return ReadOptions(*shared, beside, None if beside else job.separator, job.stream, job.markers)


def mostly_frames(job: Job) -> bool:
    kinds = [reader_for(source, ReadOptions(axes=job.axes)).gives for source in job.sources]
    return 2 * kinds.count(FRAMES) > len(kinds)


def run(job: Job, task: Task) -> None:
    targets = checked_targets(job, task.writes_video, task.own_endings)
    hints = Hints.of(job.known)
    with progress_bar() as progress:
        settings = pipeline.Settings(job.gaps, job.seed, job.device, job.effort, progress)
        model = Model.load(job.model, settings.budget.device) if job.model else None
        if model:
            _check_agreement(model, job.gaps, job.wanted_columns)
        progress("Reading", 0.0)
        runner = _Runner(job, task, hints, settings)
        lines = runner.batch(targets, model) if is_batch(job) else runner.one(targets[0], model)
    if distributed.is_leader():
        typer.echo(lines)


@dataclass(frozen=True)
class _Runner:
    job: Job
    task: Task
    hints: Hints
    settings: pipeline.Settings

    def one(self, target: Target, model: Model | None) -> str:
        job, stream = self.job, self._read(target)
        model = model or pipeline.fit(
            pipeline.prepare(stream, self.hints, job.wanted_columns).arranged(), self.settings, job.checkpoint
        )
        if not distributed.is_leader():
            return ""
        with ExitStack() as drafts:
            summary = self._draft(target, stream, model, drafts)
            if job.save_model:
                model.save(drafts.enter_context(whole_file(job.save_model)))
        return f"{summary}\nWrote {', '.join(map(str, filter(None, [*target.written, job.save_model])))}."

    def batch(self, targets: Sequence[Target], model: Model | None) -> str:
        job = self.job
        model = model or pipeline.fit(self._pool(targets), self.settings, job.checkpoint)
        if job.save_model and distributed.is_leader():
            model.save(job.save_model)
        done = sum(distributed.all_gather(sum(self._attempt(own, model) for own in distributed.own_share(targets))))
        if done < len(targets) and distributed.is_leader():
            raise StrodeError(
                f"{len(targets) - done:,} of {len(targets):,} inputs failed; {done:,} are in {job.output}"
            )
        return f"Wrote the results of {counted(done, 'input')} in {job.output}."

    def _pool(self, targets: Sequence[Target]) -> pipeline.Dataset:
        """An input that cannot be read is passed over here, and named when its turn comes."""
        shares, filled, faults = {}, 0.0, []
        for index in spread_order(len(targets)):
            self.settings.budget.progress("Reading", filled)
            try:
                whole = pipeline.prepare(self._read(targets[index]), self.hints, self.job.wanted_columns)
                shares[index] = share = share_of(whole.arranged(), len(targets))
            except Exception as error:
                faults.append(f"{targets[index].source}: {reason_for(error)}")
                continue
            if (filled := filled + len(share.recording.values) / share.recording.most_pooled) >= 1:
                break
        if not shares:
            raise StrodeError(f"no input can be used, such as {faults[0]}")
        return pooled([shares[index] for index in sorted(shares)])

    def _attempt(self, target: Target, model: Model) -> bool:
        """Whatever goes wrong with one input, the others still get their results."""
        try:
            with warnings.catch_warnings(record=True) as caught, ExitStack() as drafts:
                warnings.simplefilter("always", WeakTimingWarning)
                warnings.simplefilter("always", HintWarning)
                stream = self._read(target)
                for path in target.written:
                    make_folder(path.parent)
                summary = self._draft(target, stream, model, drafts)
        except Exception as error:
            complain(f"{target.source}: {reason_for(error)}")
            return False
        with suppress(BrokenPipeError):
            print(f"{target.source}: {summary}\n", flush=True)
        for warning in caught:
            warn(f"{target.source}: {warning.message}")
        return True

    def _read(self, target: Target) -> Stream:
        job = self.job
        stream = read_stream(target.source, read_options(job))
        hints = self.hints.with_declared(stream)
        new = [*self.task.added(stream, hints, target), *([DATE_COLUMN] if hints.that(Trait.TIMES) else [])]
        check_names(stream.columns, [job.prefix + name for name in new])
        if target.table.suffix.lower() not in self.task.own_endings:
            check_table_name(target.table, stream.rows, len(stream.columns) + len(new))
        return stream

    def _draft(self, target: Target, stream: Stream, model: Model, drafts: ExitStack) -> str:
        """Write one input's outputs, which appear when `drafts` closes, and return its summary."""
        progress = self.settings.budget.progress
        timing = pipeline.infer(model, pipeline.prepare(stream, self.hints, model), progress)
        progress("Writing", 0.0)
        draft = drafts.enter_context(whole_file(target.output))
        table, words = self.task.make(stream.cells(), timing, draft)
        if table is not None:
            write_table(table, drafts.enter_context(whole_file(target.table)) if self.task.writes_video else draft)
        if target.events:
            write_table(self.task.events(timing), drafts.enter_context(whole_file(target.events)))
        if target.report:
            from strode.report.page import write_report

            write_report(timing, drafts.enter_context(whole_file(target.report)), title=target.source.name)
        return "\n".join(filter(None, [timing.summary(), words]))


def _check_agreement(model: Model, gaps: str, wanted: list[str] | None) -> None:
    if gaps.strip().lower() not in ("auto", model.law):
        raise StrodeError(f"the model was fitted with --gaps {model.law}, not {gaps}; leave --gaps out or fit again")
    if wanted is not None and {n.casefold() for n in wanted} != {n.casefold() for n in model.columns}:
        raise StrodeError(f"the model was fitted on other columns: {','.join(model.columns)}; leave --columns out")
