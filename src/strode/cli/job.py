"""From the inputs of retime, resample or forecast to their outputs."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import typer

from strode import pipeline
from strode.analysis.content import Content, content_of, fit_own_model
from strode.analysis.dataset import Dataset
from strode.analysis.pooling import Share, fit_pooled, spread_order
from strode.analysis.settings import Settings
from strode.cli.console import complain, progress_bar, warn
from strode.cli.options import Job
from strode.cli.targets import Target, checked_targets, is_batch
from strode.cli.tasks import Task, Timings, rewrite
from strode.clock.hints.base import Hints
from strode.clock.hints.registry import Trait
from strode.content.model import Model
from strode.data import FRAMES, Session, Stream
from strode.data.recording import counted
from strode.data.table import listed
from strode.data.timing import DATE_COLUMN
from strode.errors import StrodeError, reason_for
from strode.io.atomic import make_folder, whole_files
from strode.io.columns import check_names
from strode.io.reader import ReadOptions
from strode.io.registry import open_session, reader_for
from strode.io.tables import check_table_name, write_blocks
from strode.support.progress import silent
from strode.workers import Folder, executor_for, in_order


class Outcome(NamedTuple):
    """What to tell the user of one input."""

    summary: str = ""
    warnings: tuple[str, ...] = ()
    error: str | None = None


class _ModelNeeded(Exception):
    """An input has places in doubt, and the inputs' shared model is not yet fitted."""


def mostly_frames(job: Job) -> bool:
    kinds = [reader_for(source, ReadOptions(axes=job.axes)).gives for source in job.sources]
    return 2 * kinds.count(FRAMES) > len(kinds)


def run(job: Job, task: Task) -> None:
    """Under torchrun, each process takes its share of the inputs, and the first writes what they have in common."""
    is_launched = "TORCHELASTIC_RUN_ID" in os.environ
    rank, size = (int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])) if is_launched else (0, 1)
    targets = checked_targets(job, task.writes_video, task.device_endings, task.keeps_format)
    device = f"cuda:{os.environ['LOCAL_RANK']}" if is_launched and job.device == "cuda" else job.device
    job = replace(job, save_model=None, checkpoint=None) if rank else job
    with progress_bar() as progress, executor_for(job.jobs, job.scheduler, len(targets)) as executor:
        settings = Settings.of(job.gaps, job.seed, device, job.effort, progress)
        settings = replace(settings, checkpoint=job.checkpoint, presumes_steady=task.presumes_steady)
        model = Model.load(job.model, settings.budget.device) if job.model else None
        if model:
            _check_agreement(model, job.gaps, job.wanted_columns)
        progress("Reading", 0.0)
        runner = _Runner(job, task, Hints.of(job.known), settings, model)
        if is_batch(job):
            lines = runner.batch(targets, targets[rank::size], executor)
        else:
            lines = "" if rank else runner.one(targets[0], executor)
    if lines:
        typer.echo(lines)


@dataclass(frozen=True)
class _Runner:
    """Makes one input's outputs when it is called. It can be sent to another process."""

    job: Job
    task: Task
    hints: Hints
    settings: Settings
    model: Model | None
    shares_model: bool = False
    folder: Folder = field(default_factory=lambda: Folder(Path.cwd()))

    def one(self, target: Target, executor: Executor | None) -> str:
        outcome = next(self._outcomes([target], executor)) or Outcome() if executor else self._made(target)
        if outcome.error:
            raise StrodeError(outcome.error)
        for warning in outcome.warnings:
            warn(warning)
        return f"{outcome.summary}\nWrote {', '.join(map(str, filter(None, [*target.written, self.job.save_model])))}."

    def batch(self, targets: Sequence[Target], mine: Sequence[Target], executor: Executor | None) -> str:
        """Whatever goes wrong with one input, the others still get their results."""
        job, failures = self.job, 0
        for target, (summary, warnings, error) in zip(mine, self._in_two_rounds(targets, mine, executor), strict=True):
            if error:
                complain(f"{target.source}: {error}")
                failures += 1
                continue
            with suppress(BrokenPipeError):
                print(f"{target.source}: {summary}\n", flush=True)
            for warning in warnings:
                warn(f"{target.source}: {warning}")
        if failures:
            raise StrodeError(
                f"{failures:,} of {len(mine):,} inputs failed; {len(mine) - failures:,} are in {job.output}"
            )
        return f"Wrote the results of {counted(len(mine), 'input')} in {job.output}."

    def _in_two_rounds(
        self, targets: Sequence[Target], mine: Sequence[Target], executor: Executor | None
    ) -> Iterator[Outcome]:
        """Inputs that their clocks settle need no model. If any other is met, one is fitted for all of those."""
        job, shared = self.job, self.model
        if job.save_model:
            shared = shared or self._pooled_model(targets)
            shared.save(job.save_model)
        # With no training there is nothing to share.
        runner = replace(self, job=replace(job, save_model=None), shares_model=bool(job.effort or job.save_model))
        first = runner._outcomes(mine, executor)
        for done, outcome in enumerate(first):
            if outcome is None:
                rest = [None, *first]
                left = [target for target, known in zip(mine[done:], rest, strict=True) if known is None]
                second = replace(runner, model=shared or self._pooled_model(targets))._outcomes(left, executor)
                yield from (known or next(second) or Outcome() for known in rest)
            else:
                yield outcome

    def _outcomes(self, targets: Sequence[Target], executor: Executor | None) -> Iterator[Outcome | None]:
        """None for an input that needs the shared model."""
        work = replace(self, settings=self.settings.telling(silent)) if executor or len(targets) > 1 else self
        for outcome in in_order(work, targets, executor, self.settings.budget.progress, "File"):
            yield Outcome(error=reason_for(outcome)) if isinstance(outcome, Exception) else outcome

    def __call__(self, target: Target) -> Outcome | None:
        try:
            return self._made(Target._make(path and self.folder.locate(path) for path in target))
        except _ModelNeeded:
            return None
        except Exception as error:
            return Outcome(error=self.folder.as_typed(reason_for(error)))

    def _pooled_model(self, targets: Sequence[Target]) -> Model:
        """An input that cannot be read is passed over here, and named when its turn comes."""
        shares, filled, faults = {}, 0.0, []
        for index in spread_order(len(targets)):
            self.settings.budget.progress("Reading", filled)
            source = targets[index].source
            try:
                dataset = self._dataset(open_session(source, self._options).only(), targets[index])
                content = pipeline.clocked(dataset, self.settings.telling(silent))
                shares[index] = share = Share.of(content, len(targets))
            except Exception as error:
                faults.append(f"{source}: {reason_for(error)}")
                continue
            if (filled := filled + len(share.recording.values) / share.recording.most_pooled) >= 1:
                break
        if not shares:
            raise StrodeError(f"no input can be used, such as {faults[0]}")
        return fit_pooled([shares[index] for index in sorted(shares)], self.settings)

    @property
    def _options(self) -> ReadOptions:
        return self.job.read_options(self.folder.locate)

    def _dataset(self, stream: Stream, target: Target) -> Dataset:
        """What would make the output impossible is refused here, before any work."""
        job = self.job
        if self.task.rewriter(target.source, target.output):
            return Dataset(stream, self.hints, self.model or job.wanted_columns)
        check_names(stream.columns, [job.prefix + name for name in self.task.added(stream)])
        dataset = Dataset(stream, self.hints, self.model or job.wanted_columns)
        self.task.check(dataset, target)
        new = [*self.task.added(stream), *[DATE_COLUMN] * bool(dataset.hints.that(Trait.TIMES))]
        check_names(stream.columns, [job.prefix + name for name in new])
        if not (
            target.table.name.lower().endswith(tuple(self.task.device_endings))
            or self.task.keeps_format(target.source, target.table)
        ):
            check_table_name(target.table, stream.rows, len(stream.columns) + len(new))
        return dataset

    def _fit(self, content: Content) -> Model:
        if self.shares_model:
            raise _ModelNeeded
        return fit_own_model(content)

    def _timings(self, target: Target) -> tuple[Timings, list[str]]:
        """Also notes on the streams of a rewritten file that could not be judged, and stay as they are."""
        job, session = self.job, open_session(target.source, self._options)
        settings = replace(self.settings, checkpoint=job.checkpoint and self.folder.locate(job.checkpoint))
        if len(session) == 1:
            (name,) = session
            return {name: pipeline.analyse(self._dataset(session[name], target), settings, self._fit)}, []
        is_rewritten = self.task.rewriter(target.source, target.output) is not None
        is_table = not target.output.name.lower().endswith(tuple(self.task.device_endings))
        if not (is_rewritten or (is_table and _is_interleaved(session))):
            session.only()
        for flag in ("report", "save_model", "checkpoint"):
            if getattr(job, flag):
                flag = flag.replace("_", "-")
                raise StrodeError(f"--{flag} is for one stream; choose one of {listed([*session])} with --stream")
        timings = {}
        faults: list[str] = []
        for name in session:
            try:
                timings[name] = pipeline.analyse(self._dataset(session[name], target), settings, fit_own_model)
            except StrodeError as error:
                if not is_rewritten or len(faults) + 1 == len(session):
                    raise StrodeError(f"{name!r}: {error}") from error
                faults.append(f"Note: {name!r} is left as it is: {error}.")
        return timings, faults

    def _made(self, target: Target) -> Outcome:
        """The outputs appear together, once all are written."""
        job, progress = self.job, self.settings.budget.progress
        timings, notes = self._timings(target)
        first, is_alone = next(iter(timings.values())), len(timings) == 1 and not notes
        progress("Writing", 0.0)
        for path in target.written:
            make_folder(path.parent)
        with whole_files([target.source]) as draft:
            drafts = Target(target.source, *(path and draft(path) for path in target[1:]))  # type: ignore[arg-type]
            writer = self.task.rewriter(target.source, target.output)
            words = rewrite(writer, timings, drafts) if writer else self.task.write(timings, drafts, progress)
            if drafts.events:
                events = [self.task.events(timing).assign(stream=name) for name, timing in timings.items()]
                table = events[0].drop(columns="stream") if is_alone else pd.concat(events)
                write_blocks([table], drafts.events, target.source)
            if drafts.report:
                from strode.report.page import write_report

                write_report(first, drafts.report, title=target.source.name)
            if job.save_model:
                content_of(first).fitted().save(draft(self.folder.locate(job.save_model)))
        summaries = [
            timing.summary() if is_alone else f"[{name}] {timing.summary()}" for name, timing in timings.items()
        ]
        warnings = dict.fromkeys(str(warning) for timing in timings.values() for warning in timing._warnings)
        return Outcome("\n".join(filter(None, [*summaries, *notes, words])), (*warnings,))


def _is_interleaved(session: Session) -> bool:
    with suppress(StrodeError):
        return session[next(iter(session))].table_rows is not None
    return False


def _check_agreement(model: Model, gaps: str, wanted: list[str] | None) -> None:
    if gaps.strip().lower() not in ("auto", model.law):
        raise StrodeError(f"the model was fitted with --gaps {model.law}, not {gaps}; leave --gaps out or fit again")
    if wanted is not None and {n.casefold() for n in wanted} != {n.casefold() for n in model.columns}:
        raise StrodeError(f"the model was fitted on other columns: {','.join(model.columns)}; leave --columns out")
