"""The options that retime, resample and forecast share, and the way from an input file to their outputs."""

import functools
import inspect
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from strode.cli.console import Device, Effort, Seed, plain_messages, progress_bar
from strode.errors import StrodeError
from strode.io.atomic import check_outputs, whole_file

if TYPE_CHECKING:
    import pandas as pd

    from strode.cli.inputs import Input
    from strode.retimer import Retimer
    from strode.timing import Timing

Product = tuple["pd.DataFrame", str]
"""What a command makes of the input and its timing: the table to write, and a line for the summary."""


def _option(metavar: str, words: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=words)


@dataclass(frozen=True)
class Job:
    source: Annotated[
        Path, typer.Argument(metavar="INPUT", help="A table, a NumPy file, a video or a folder of images.")
    ]
    output: Annotated[Path, _option("FILE", "The table to write: .csv, .tsv, .gz, .parquet, .xlsx.", "--output", "-o")]
    gaps: Annotated[str, _option("LAW", "auto, drops, jitter, poisson, hawkes or neural.")] = "auto"
    by: Annotated[str | None, _option("COLUMN", "Separates independent sequences.")] = None
    columns: Annotated[str | None, _option("A,B", "The signal. By default, numeric columns that are not clocks.")] = (
        None
    )
    rate: Annotated[float | None, _option("HZ", "Gives seconds: the nominal rate under drops, else the mean.")] = None
    duration: Annotated[float | None, _option("SECONDS", "The time from the first row to the last.")] = None
    missing: Annotated[int | None, _option("N", "Samples lost between the first row and the last.")] = None
    stamps: Annotated[str | None, _option("COLUMN", "Unreliable times: coarse, late, shared or jumping.")] = None
    counter: Annotated[str | None, _option("COLUMN", "A count of samples or packets, which may wrap.")] = None
    anchors: Annotated[str | None, _option("COLUMN", "Trusted times on a few rows, empty elsewhere.")] = None
    time_unit: Annotated[str | None, _option("UNIT", "Of stamps and anchors: s, ms, us or ns.")] = None
    date_format: Annotated[str | None, _option("FORMAT", "Of stamps and anchors, such as '%d/%m/%Y %H:%M'.")] = None
    decimal: Annotated[str | None, _option("MARK", "comma or point, where the numbers could have either.")] = None
    sheet: Annotated[str | None, _option("NAME", "The sheet of a workbook that has several.")] = None
    axes: Annotated[str | None, _option("NAMES", "Of an array, such as sequence,time,y,x.")] = None
    crop: Annotated[str | None, _option("X,Y,W,H", "Read timing from this region of the frames alone.")] = None
    table: Annotated[Path | None, _option("FILE", "One row for each frame, with any columns for hints.")] = None
    prefix: Annotated[str, _option("TEXT", "Goes before the names of the added columns.")] = ""
    report: Annotated[Path | None, _option("FILE", "Also write a page, .html, that shows and checks the result.")] = (
        None
    )
    model: Annotated[Path | None, _option("FILE", "Use this saved model, and do not train.")] = None
    save_model: Annotated[Path | None, _option("FILE", "Save the fitted model.")] = None
    seed: Seed = 0
    effort: Effort = 1.0
    device: Device = "cpu"


def with_job_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of `Job` in place of the command's first argument."""
    shared = inspect.signature(Job).parameters
    own = list(inspect.signature(command).parameters.values())[1:]

    @functools.wraps(command)
    def wrapped(**given: Any) -> None:
        with plain_messages():
            command(Job(**{name: given.pop(name) for name in shared}), **given)

    in_order = [*list(shared.values())[:2], *own, *list(shared.values())[2:]]
    wrapped.__signature__ = inspect.Signature(in_order)  # type: ignore[attr-defined]
    wrapped.__annotations__ = {parameter.name: parameter.annotation for parameter in in_order}
    return wrapped


def run(
    job: Job,
    added: Callable[["Input"], list[str]],
    make: Callable[["pd.DataFrame", "Timing"], Product],
    table_path: Path | None = None,
    drafts: ExitStack | None = None,
) -> None:
    """`added` names the columns that `make` adds, so that a clash is refused before any training.

    A command that writes `job.output` itself gives another `table_path`, and the `drafts` that its file joins.
    """
    outputs = [path for path in (job.output, table_path, job.report, job.save_model) if path]
    check_outputs(outputs, [path for path in (job.source, job.model, job.table) if path])
    if job.report and job.report.suffix.lower() not in (".html", ".htm"):
        raise StrodeError(f"--report writes a web page; end the name {job.report.name} in .html")
    from strode.io.columns import check_names
    from strode.io.files import check_table_name, write_table
    from strode.io.known import HintOptions, Known
    from strode.retimer import Retimer
    from strode.timing import DATE_COLUMN

    check_table_name(table_path or job.output)
    hints = cast(HintOptions, {name: getattr(job, name) for name in HintOptions.__annotations__})
    Known(**hints)
    wanted = None if job.columns is None else [name.strip() for name in job.columns.split(",") if name.strip()]
    with progress_bar() as progress, drafts or ExitStack() as drafts:
        retimer = Retimer(job.gaps, seed=job.seed, device=job.device, effort=job.effort, progress=progress)
        progress("Reading", 0.0)
        table, data, label, notes = given = _read(job, outputs)
        new = [*added(given), *([DATE_COLUMN] if job.stamps or job.anchors else [])]
        check_names([str(name).strip() for name in table.columns], [job.prefix + name for name in new])
        check_table_name(table_path or job.output, len(table), table.shape[1] + len(new))
        if job.model is None:
            retimer.fit(data, by=label, columns=wanted, **hints)
        else:
            retimer = Retimer.load(job.model, device=job.device, progress=progress)
            _check_agreement(retimer, job.gaps, wanted)
        timing = retimer.infer(data, by=label, **hints)
        timing = replace(timing, notes=(*notes, *timing.notes))
        progress("Writing", 0.0)
        product, words = make(table, timing)
        write_table(product, drafts.enter_context(whole_file(table_path or job.output)))
        if job.report:
            from strode.report.page import write_report

            write_report(timing, drafts.enter_context(whole_file(job.report)), title=job.source.name)
        if job.save_model:
            retimer.save(drafts.enter_context(whole_file(job.save_model)))
    typer.echo("\n".join(filter(None, [timing.summary(), words])))
    typer.echo(f"Wrote {', '.join(map(str, outputs))}.")


def _read(job: Job, outputs: list[Path]) -> "Input":
    from strode.cli.inputs import holds_frames, read_frames, read_table
    from strode.video import NO_COLUMNS

    if not holds_frames(job.source, job.axes):
        if (job.crop or job.table) and job.source.exists():
            raise StrodeError(f"{'--crop' if job.crop else '--table'} applies to frames, and {job.source} is a table")
        return read_table(job.source, job.by, job.axes, job.sheet, job.decimal)
    if job.columns is not None:
        raise StrodeError(NO_COLUMNS)
    if job.source.is_dir() and any(path.exists() and path.parent.samefile(job.source) for path in outputs):
        raise StrodeError(f"{job.source} is the input, and nothing in it is overwritten; choose another name")
    beside = read_table(job.table, None, None, job.sheet, job.decimal) if job.table else None
    return read_frames(job.source, job.by, job.axes, job.crop, beside)


def _check_agreement(retimer: "Retimer", gaps: str, wanted: list[str] | None) -> None:
    if gaps.strip().lower() not in ("auto", retimer.law):
        raise StrodeError(f"the model was fitted with --gaps {retimer.law}, not {gaps}; leave --gaps out or fit again")
    if wanted is not None and {n.casefold() for n in wanted} != {n.casefold() for n in retimer.columns}:
        raise StrodeError(f"the model was fitted on other columns: {','.join(retimer.columns)}; leave --columns out")
