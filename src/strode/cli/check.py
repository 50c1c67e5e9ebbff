"""strode check"""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from strode.cli.console import Effort, complain, progress_bar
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
    from strode.analysis.settings import Settings
    from strode.checking import FileCheck
    from strode.clock.hints.base import Hints
    from strode.inputs import files_in
    from strode.workers import executor_for

    files, verdicts, checks = [file for source in job.sources for file in files_in(source)], set(), []
    _check_outputs(job, files)
    with progress_bar() as progress, executor_for(job.jobs, job.scheduler, len(files)) as executor:
        settings = Settings.of(job.gaps, job.seed, job.device, job.effort, progress)
        work = FileCheck(job.read_options(), Hints.of(job.known), job.wanted_columns, settings, bool(job.report))
        for result in work.on(files, executor):
            verdicts.add(result.verdict)
            if result.verdict == "unusable":
                complain(result.summary())
                continue
            checks.append(result)
            if not as_json:
                print(result.summary(), flush=True)
    if as_json:
        typer.echo(json.dumps([result.to_dict() for result in checks], indent=1))
    if checks:
        _write(job, checks)
    raise typer.Exit(next(status for verdict, status in STATUSES.items() if verdict in verdicts))


def _check_outputs(job: Job, files: list[Path]) -> None:
    if not (job.events or job.report):
        return
    from strode.cli.targets import check_report_name
    from strode.io.registry import open_session
    from strode.io.tables import check_table_name

    check_outputs([*filter(None, (job.events, job.report))], [*files, *filter(None, [job.table])])
    check_report_name(job.report)
    if job.events:
        check_table_name(job.events)
    if job.report and len(files) > 1:
        raise StrodeError(f"--report shows one stream, and there are {len(files):,} files")
    if job.report:
        open_session(files[0], job.read_options()).only()


def _write(job: Job, checks: list["Check"]) -> None:
    import pandas as pd

    from strode.io.tables import write_table

    with ExitStack() as drafts:
        if job.events:
            names = [{"file": each.file, "stream": each.stream} if len(checks) > 1 else {} for each in checks]
            events = pd.concat([each.events.assign(**name) for each, name in zip(checks, names, strict=True)])
            write_table(events.astype({"row": int}), drafts.enter_context(whole_file(job.events)))
        if job.report:
            from strode.report.page import write_report

            if (timing := checks[0].timing) is None:
                raise StrodeError("there are too few rows for a report")
            write_report(timing, drafts.enter_context(whole_file(job.report)), title=job.sources[0].name)
