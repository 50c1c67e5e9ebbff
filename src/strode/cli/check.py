"""strode check"""

import json
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from strode.cli.console import Effort, complain, progress_bar
from strode.cli.options import Job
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

    files = [file for source in job.sources for file in files_in(source)]
    checks: list[Check] = []
    _check_outputs(job, files)
    with progress_bar() as progress, executor_for(job.jobs, job.scheduler, len(files)) as executor:
        settings = Settings.of(job.gaps, job.seed, job.device, job.effort, progress)
        work = FileCheck(job.read_options(), Hints.of(job.known), job.wanted_columns, settings, _keeper(job, files))
        for of_file in work.on(files, executor):
            checks += of_file
            _tell(of_file, as_json)
    usable = [result for result in checks if result.verdict != "unusable"]
    if as_json:
        typer.echo(json.dumps([result.to_dict() for result in usable], indent=1))
    if usable or len(checks) > 1:
        _write(job, checks, usable)
    verdicts = {result.verdict for result in checks}
    raise typer.Exit(next(status for verdict, status in STATUSES.items() if verdict in verdicts))


def _tell(checks: list["Check"], errors_only: bool) -> None:
    """A line for each stream of one file, and then for each of its dropouts."""
    for result in checks:
        if result.verdict == "unusable":
            complain(result.summary())
        elif not errors_only:
            print(result._line(result._reason_beside_dropouts), flush=True)
    if checks[0]._dropouts and not errors_only:
        from strode.data.dropouts import dropout_lines

        print(*(f"{checks[0].file}: {line}" for line in dropout_lines(checks[0]._dropouts)), sep="\n", flush=True)


def _keeper(job: Job, files: list[Path]) -> Callable[["Check", bool], object] | None:
    if not job.report:
        return None
    from strode.report.study import part_of_page

    return partial(part_of_page, is_only_file=len(files) == 1)


def _check_outputs(job: Job, files: list[Path]) -> None:
    if not (job.events or job.report):
        return
    from strode.cli.targets import check_report_name
    from strode.io.tables import check_table_name

    check_outputs([*filter(None, (job.events, job.report))], [*files, *filter(None, [job.table])])
    check_report_name(job.report)
    if job.events:
        check_table_name(job.events)


def _write(job: Job, checks: list["Check"], usable: list["Check"]) -> None:
    import pandas as pd

    from strode.io.tables import write_table

    with ExitStack() as drafts:
        if job.events and usable:
            names = [{"file": result.file, "stream": result.stream} if len(usable) > 1 else {} for result in usable]
            events = pd.concat([result.events.assign(**name) for result, name in zip(usable, names, strict=True)])
            write_table(
                events.astype({"row": int, "row_low": int, "row_high": int}),
                drafts.enter_context(whole_file(job.events)),
            )
        if job.report:
            from strode.report.study import study_page

            page = study_page(checks, [source.name or str(source) for source in job.sources])
            drafts.enter_context(whole_file(job.report)).write_text(page, encoding="utf-8", errors="replace")
