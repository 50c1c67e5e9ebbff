"""The options that retime, resample and forecast share."""

import functools
import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from strode.cli.console import CheckpointFile, Device, Effort, Seed, plain_messages, teamwork
from strode.io.atomic import make_folder

if TYPE_CHECKING:
    from strode.io.known import HintOptions


def _option(metavar: str, words: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=words)


@dataclass(frozen=True)
class Job:
    sources: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", help="Tables, NumPy files, videos or folders of images.")
    ]
    output: Annotated[Path, _option("FILE", "A .csv, .parquet or .xlsx; for several, a folder.", "--output", "-o")]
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
    checkpoint: CheckpointFile = None
    seed: Seed = 0
    effort: Effort = 1.0
    device: Device = "cpu"

    @property
    def hints(self) -> "HintOptions":
        from strode.io.known import HintOptions

        return cast(HintOptions, {name: getattr(self, name) for name in HintOptions.__annotations__})

    @property
    def wanted_columns(self) -> list[str] | None:
        return None if self.columns is None else [name.strip() for name in self.columns.split(",") if name.strip()]


def with_job_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of `Job` in place of the command's first argument."""
    shared = dict(inspect.signature(Job).parameters)
    # As text, since a path drops the final slash that asks for a folder.
    shared["output"] = shared["output"].replace(annotation=Annotated[str, *shared["output"].annotation.__metadata__])
    own = list(inspect.signature(command).parameters.values())[1:]

    @functools.wraps(command)
    def wrapped(**given: Any) -> None:
        with plain_messages(), teamwork(given["device"]):
            if given["output"].endswith(os.sep):
                make_folder(Path(given["output"]))
            given["output"] = Path(given["output"])
            command(Job(**{name: given.pop(name) for name in shared}), **given)

    in_order = [*list(shared.values())[:2], *own, *list(shared.values())[2:]]
    wrapped.__signature__ = inspect.Signature(in_order)  # type: ignore[attr-defined]
    wrapped.__annotations__ = {parameter.name: parameter.annotation for parameter in in_order}
    return wrapped
