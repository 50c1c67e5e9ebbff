"""strode check"""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from strode.cli.console import Effort, complain, progress_bar, reason_for
from strode.cli.options import Job
from strode.errors import StrodeError
from strode.io.atomic import check_outputs, whole_file

if TYPE_CHECKING:
    from strode.checking import Check

NOT_OPTIONS = {"output": "", "prefix": "", "model": None, "save_model": None, "checkpoint": None}
STATUSES = {"unusable": 1, "faulty": 3, "unsure": 4, "sound": 0}
"""Of several streams, the first of these that occurs."""


def check(
    job: Job,
    as_json: Annotated[bool, typer.Option("--json", help="Print a list with an object for each stream.")] = False,
    effort: Effort = 0.0,
) -> None:
    """Judge each stream of files or folders: sound (exit 0), faulty (3) or unsure (4). Unusable input exits 1."""
    from strode.cli.targets import check_report_name
    from strode.io.tables import check_table_name

    files, outcomes, checks = [file for source in job.sources for file in _files_in(source)], [], []
    check_outputs([*filter(None, (job.events, job.report))], [*files, *filter(None, [job.table])])
    check_report_name(job.report)
    if job.events:
        check_table_name(job.events)
    if job.report and len(files) > 1:
        raise StrodeError(f"--report shows one stream, and there are {len(files):,} files")
    for result in _judged(job, files):
        outcomes.append("unusable" if result is None else result.verdict)
        if result is not None:
            checks.append(result)
            if not as_json:
                print(result.summary(), flush=True)
    if as_json:
        typer.echo(json.dumps([own.to_dict() for own in checks], indent=1))
    if checks:
        _write(job, checks)
    raise typer.Exit(next(status for outcome, status in STATUSES.items() if outcome in outcomes))


def _judged(job: Job, files: list[Path]) -> Iterator["Check | None"]:
    """None for each file or stream that cannot be used. The others are judged all the same."""
    from dataclasses import replace

    from strode import pipeline
    from strode.checking import judge
    from strode.cli.job import read_options
    from strode.clock.hints.base import Hints
    from strode.io.registry import open_session

    hints, options = Hints.of(job.known), read_options(job)
    with progress_bar() as progress:
        settings = pipeline.Settings(job.gaps, job.seed, job.device, job.effort, progress)
        for file in files:
            try:
                streams = open_session(file, options)
                if job.report and len(streams) > 1:
                    streams.only()
            except Exception as error:
                yield _refused(file, "", error)
                continue
            for name in streams:
                try:
                    result = judge(streams[name], str(file), hints, job.wanted_columns, settings)
                except Exception as error:
                    yield _refused(file, name, error)
                else:
                    # A study's recordings would not fit in memory together.
                    yield result if job.report else replace(result, timing=None)


def _refused(file: Path, stream: str, error: Exception) -> "Check | None":
    reason, name = reason_for(error), f"{file} [{stream}]" if stream else str(file)
    complain(reason if not stream and str(file) in reason else f"{name}: {reason}")
    return None


def _files_in(source: Path) -> list[Path]:
    """In a folder and below it: the files with a known ending, and each folder that holds only frames."""
    from strode.io.registry import has_known_ending
    from strode.io.video import IMAGE_ENDINGS
    from strode.training.holdout import FEWEST_GAPS

    if not source.is_dir():
        return [source]
    found = []
    for folder, below, names in os.walk(source):
        below[:] = sorted(name for name in below if not name.startswith("."))
        paths = [Path(folder, name) for name in sorted(names) if not name.startswith((".", "~$"))]
        # A few images beside the recordings are figures.
        holds_frames = sum(path.suffix.lower() in IMAGE_ENDINGS for path in paths) > max(FEWEST_GAPS, 0.9 * len(paths))
        found += [Path(folder)] if holds_frames else [*filter(has_known_ending, paths)]
    if not found:
        raise StrodeError(f"{source} holds no file of a kind that Strode reads; name the files themselves")
    return found


def _write(job: Job, checks: list["Check"]) -> None:
    import pandas as pd

    from strode.io.tables import write_table

    with ExitStack() as drafts:
        if job.events:
            names = [{"file": own.file, "stream": own.stream} if len(checks) > 1 else {} for own in checks]
            events = pd.concat([own.events.assign(**name) for own, name in zip(checks, names, strict=True)])
            write_table(events.astype({"row": int}), drafts.enter_context(whole_file(job.events)))
        if job.report:
            from strode.report.page import write_report

            if (timing := checks[0].timing) is None:
                raise StrodeError("there are too few rows for a report")
            write_report(timing, drafts.enter_context(whole_file(job.report)), title=job.sources[0].name)
