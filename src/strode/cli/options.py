"""The options that retime, resample and forecast share."""

import functools
import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from strode.cli.console import CheckpointFile, Device, Effort, Seed, plain_messages
from strode.clock.hints.registry import HINTS
from strode.io.atomic import make_folder

if TYPE_CHECKING:
    from strode.io.reader import ReadOptions


def _option(metavar: str, words: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=words)


@dataclass(frozen=True)
class Job:
    sources: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", help="Tables, device files, videos or folders of images.")
    ]
    output: Annotated[
        Path, _option("FILE", "Such as a .csv, .parquet or .xlsx; for several, a folder.", "--output", "-o")
    ]
    gaps: Annotated[str, _option("LAW", "auto, drops, jitter, poisson, hawkes or neural.")] = "auto"
    by: Annotated[str | None, _option("COLUMN", "Separates independent sequences.")] = None
    columns: Annotated[str | None, _option("A,B", "The signal. By default, numeric columns that are not clocks.")] = (
        None
    )
    known: Mapping[str, Any] = field(default_factory=dict)
    """The command line shows the options of `HINTS` here."""
    stream: Annotated[str | None, _option("NAME", "One stream, topic or array of a file that holds several.")] = None
    markers: Annotated[str | None, _option("A,B", "Event columns, which are never signal. By default, found.")] = None
    separator: Annotated[str | None, _option("MARK", "Between a text table's cells, such as ';' or tab.")] = None
    decimal: Annotated[str | None, _option("MARK", "comma or point, where the numbers could have either.")] = None
    sheet: Annotated[str | None, _option("NAME", "The sheet of a workbook that has several.")] = None
    axes: Annotated[str | None, _option("NAMES", "Of an array, such as sequence,time,y,x.")] = None
    crop: Annotated[str | None, _option("X,Y,W,H", "Read timing from this region of the frames alone.")] = None
    table: Annotated[Path | None, _option("FILE", "Stamps or other columns, one row for each sample or frame.")] = None
    prefix: Annotated[str, _option("TEXT", "Goes before the names of the added columns.")] = ""
    report: Annotated[Path | None, _option("FILE", "Also write a page, .html, that shows and checks the result.")] = (
        None
    )
    events: Annotated[
        Path | None, _option("FILE", "Also write a table of the losses, clock steps and other events.")
    ] = None
    model: Annotated[Path | None, _option("FILE", "Use this saved model, and do not train.")] = None
    save_model: Annotated[Path | None, _option("FILE", "Save the fitted model.")] = None
    checkpoint: CheckpointFile = None
    seed: Seed = 0
    effort: Effort = 1.0
    device: Device = "cpu"
    jobs: Annotated[int, _option("N", "Spread the inputs over so many processes.")] = 1
    scheduler: Annotated[str | None, _option("ADDRESS", "Send the inputs to this Dask cluster.")] = None

    @property
    def wanted_columns(self) -> list[str] | None:
        return None if self.columns is None else [name.strip() for name in self.columns.split(",") if name.strip()]

    def read_options(self, locate: Callable[[Path], Path] = Path) -> "ReadOptions":
        from strode.io.reader import ReadOptions
        from strode.io.registry import with_table

        shared = self.by, self.wanted_columns, self.decimal, self.sheet, self.axes, self.crop
        options = ReadOptions(*shared, None, self.separator, self.stream, self.markers)
        return with_table(options, locate(self.table)) if self.table else options


def with_job_options(command: Callable[..., None], **fixed: Any) -> Callable[..., None]:
    """Show typer the fields of `Job` and the registered hints in place of the command's first argument.

    The `fixed` fields are no options of this command. One that the command declares itself takes that form.
    """
    shared = dict(inspect.signature(Job).parameters)
    declared = dict([*inspect.signature(command).parameters.items()][1:])
    # As text, since a path drops the final slash that asks for a folder.
    shared["output"] = shared["output"].replace(annotation=Annotated[str, *shared["output"].annotation.__metadata__])

    @functools.wraps(command)
    def wrapped(**given: Any) -> None:
        with plain_messages():
            given |= fixed
            if given["output"].endswith(os.sep):
                make_folder(Path(given["output"]))
            given["output"] = Path(given["output"])
            given["known"] = {option.name: given.pop(option.name) for option in HINTS}
            command(Job(**{name: given[name] for name in shared}), **{name: given[name] for name in declared})

    hints = [
        shared["known"].replace(
            name=name,
            default=False if kind is bool else None,
            annotation=Annotated[kind | None, _option(metavar, words, f"--{name}".replace("_", "-"))],
        )
        for name, _, _, kind, metavar, words in HINTS
    ]
    in_order = [each for name in shared for each in (hints if name == "known" else [declared.get(name, shared[name])])]
    in_order[2:2] = [parameter for name, parameter in declared.items() if name not in shared]
    in_order = [parameter for parameter in in_order if parameter.name not in fixed]
    wrapped.__signature__ = inspect.Signature(in_order)  # type: ignore[attr-defined]
    wrapped.__annotations__ = {parameter.name: parameter.annotation for parameter in in_order}
    return wrapped
