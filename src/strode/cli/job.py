"""From the inputs of retime, resample or forecast to their outputs."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import typer

from strode.cli.console import complain, progress_bar, reason_for, warn
from strode.cli.inputs import Input, read_input
from strode.cli.options import Job
from strode.cli.targets import Target, checked_targets, is_batch
from strode.errors import StrodeError, WeakTimingWarning
from strode.io.atomic import make_folder, whole_file
from strode.io.columns import check_names
from strode.io.files import check_table_name, write_table
from strode.io.known import Known
from strode.material import Material, pooled, spread_order
from strode.progress import Progress, silent
from strode.retimer import Retimer
from strode.timing import DATE_COLUMN, Timing
from strode.training import team

Product = tuple[pd.DataFrame, str]
"""The table to write, and a line for the summary."""


class Task(NamedTuple):
    """What one command makes of an input and its timing."""

    added: Callable[[Input, Target], list[str]]
    """Names the columns that `make` adds, so that a clash is refused before any training."""
    make: Callable[[pd.DataFrame, Timing, Path], Product]
    """Is also given the draft of the output, in case it writes a video there."""
    writes_video: bool = False


def run(job: Job, task: Task) -> None:
    targets = checked_targets(job, task.writes_video)
    Known(**job.hints)
    with progress_bar() as progress:
        retimer = Retimer(job.gaps, seed=job.seed, device=job.device, effort=job.effort, progress=progress)
        if job.model:
            retimer = Retimer.load(job.model, device=job.device, progress=progress)
            _check_agreement(retimer, job.gaps, job.wanted_columns)
        progress("Reading", 0.0)
        lines = (_run_batch if is_batch(job) else _run_one)(job, task, targets, retimer, progress)
    if team.leads():
        typer.echo(lines)


def _run_one(job: Job, task: Task, targets: Sequence[Target], retimer: Retimer, progress: Progress) -> str:
    (target,) = targets
    given = _read(job, task, target)
    if not job.model:
        retimer.fit(given.data, by=given.by, columns=job.wanted_columns, checkpoint=job.checkpoint, **job.hints)
    if not team.leads():
        return ""
    with ExitStack() as drafts:
        summary = _draft(job, task, target, given, retimer, drafts, progress)
        if job.save_model:
            retimer.save(drafts.enter_context(whole_file(job.save_model)))
    return f"{summary}\nWrote {', '.join(map(str, filter(None, [*target.written, job.save_model])))}."


def _run_batch(job: Job, task: Task, targets: Sequence[Target], retimer: Retimer, progress: Progress) -> str:
    if not job.model:
        retimer._fit_on(_pool(job, task, targets, progress), job.checkpoint)
    if job.save_model and team.leads():
        retimer.save(job.save_model)
    succeeded = [_attempt(job, task, target, retimer) for target in team.own_share(targets)]
    done = sum(team.gathered(sum(succeeded)))
    if done < len(targets) and team.leads():
        raise StrodeError(f"{len(targets) - done:,} of {len(targets):,} inputs failed; {done:,} are in {job.output}")
    return f"Wrote the results of {done:,} input{'s' * (done != 1)} in {job.output}."


def _pool(job: Job, task: Task, targets: Sequence[Target], progress: Progress) -> Material:
    """An input that cannot be read is passed over here, and named when its turn comes."""
    shares, filled, faults = {}, 0.0, []
    for index in spread_order(len(targets)):
        progress("Reading", filled)
        try:
            given = _read(job, task, targets[index])
            share = Material.of(given.data, given.by, job.wanted_columns, Known(**job.hints)).share(len(targets))
        except Exception as error:
            faults.append(f"{targets[index].source}: {reason_for(error)}")
            continue
        shares[index], filled = share, filled + len(share.recording.values) / share.pool_size
        if filled >= 1:
            break
    if not shares:
        raise StrodeError(f"no input can be used, such as {faults[0]}")
    return pooled([shares[index] for index in sorted(shares)])


def _attempt(job: Job, task: Task, target: Target, retimer: Retimer) -> bool:
    """Whatever goes wrong with one input, the others still get their results."""
    try:
        with warnings.catch_warnings(record=True) as caught, ExitStack() as drafts:
            warnings.simplefilter("always", WeakTimingWarning)
            given = _read(job, task, target)
            for path in target.written:
                make_folder(path.parent)
            summary = _draft(job, task, target, given, retimer, drafts, silent)
    except Exception as error:
        complain(f"{target.source}: {reason_for(error)}")
        return False
    with suppress(BrokenPipeError):
        print(f"{target.source}: {summary}\n", flush=True)
    for warning in caught:
        warn(f"{target.source}: {warning.message}")
    return True


def _read(job: Job, task: Task, target: Target) -> Input:
    given = read_input(job, target.source)
    new = [*task.added(given, target), *([DATE_COLUMN] if job.stamps or job.anchors else [])]
    check_names([str(name).strip() for name in given.table.columns], [job.prefix + name for name in new])
    check_table_name(target.table, len(given.table), given.table.shape[1] + len(new))
    return given


def _draft(
    job: Job, task: Task, target: Target, given: Input, retimer: Retimer, drafts: ExitStack, progress: Progress
) -> str:
    """Write one input's outputs, which appear when `drafts` closes, and return its summary."""
    timing = retimer.infer(given.data, by=given.by, **job.hints)
    timing = replace(timing, notes=(*given.notes, *timing.notes))
    progress("Writing", 0.0)
    draft = drafts.enter_context(whole_file(target.output))
    table, words = task.make(given.table, timing, draft)
    write_table(table, drafts.enter_context(whole_file(target.table)) if task.writes_video else draft)
    if target.report:
        from strode.report.page import write_report

        write_report(timing, drafts.enter_context(whole_file(target.report)), title=target.source.name)
    return "\n".join(filter(None, [timing.summary(), words]))


def _check_agreement(retimer: Retimer, gaps: str, wanted: list[str] | None) -> None:
    if gaps.strip().lower() not in ("auto", retimer.law):
        raise StrodeError(f"the model was fitted with --gaps {retimer.law}, not {gaps}; leave --gaps out or fit again")
    if wanted is not None and {n.casefold() for n in wanted} != {n.casefold() for n in retimer.columns}:
        raise StrodeError(f"the model was fitted on other columns: {','.join(retimer.columns)}; leave --columns out")
