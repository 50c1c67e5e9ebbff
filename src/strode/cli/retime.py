"""strode retime"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from strode.cli.console import Device, Effort, Seed, plain_messages, progress_bar
from strode.errors import StrodeError
from strode.io.atomic import check_outputs, whole_file

if TYPE_CHECKING:
    from strode.retimer import Retimer


def retime(
    source: Annotated[Path, typer.Argument(metavar="INPUT", help="A CSV or NumPy file with its rows in time order.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The table to write, .csv or .tsv.")],
    gaps: Annotated[str, typer.Option(metavar="LAW", help="auto, drops, jitter, poisson or hawkes.")] = "auto",
    by: Annotated[str | None, typer.Option(metavar="COLUMN", help="Separates independent sequences.")] = None,
    columns: Annotated[
        str | None, typer.Option(metavar="A,B", help="The signal. By default, numeric columns that are not clocks.")
    ] = None,
    rate: Annotated[
        float | None, typer.Option(metavar="HZ", help="Gives seconds: the nominal rate under drops, else the mean.")
    ] = None,
    model: Annotated[Path | None, typer.Option(metavar="FILE", help="Use this saved model, and do not train.")] = None,
    save_model: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the fitted model.")] = None,
    seed: Seed = 0,
    effort: Effort = 1.0,
    device: Device = "cpu",
) -> None:
    """Add each row's time, its gap, 90% intervals and the chance of a loss before it."""
    with plain_messages():
        check_outputs([path for path in (output, save_model) if path], [path for path in (source, model) if path])
        from strode.io.arrays import as_table
        from strode.io.files import check_room_for_timing, output_separator, read_data, write_table
        from strode.retimer import Retimer, check_positive

        separator = output_separator(output)
        check_positive(rate, "--rate")
        wanted = None if columns is None else [name.strip() for name in columns.split(",") if name.strip()]
        with progress_bar() as progress:
            retimer = Retimer(gaps, seed=seed, device=device, effort=effort, progress=progress)
            data, notes = read_data(source)
            table, label = as_table(data, by)
            check_room_for_timing(table)
            if model is None:
                retimer.fit(table, by=label, columns=wanted)
            else:
                retimer = Retimer.load(model, device=device, progress=progress)
                _check_agreement(retimer, gaps, wanted)
            timing = retimer.infer(table, by=label, rate=rate)
            with whole_file(output) as draft:
                write_table(table, timing, draft, separator)
                if save_model:
                    retimer.save(save_model)
        typer.echo(replace(timing, notes=(*notes, *timing.notes)).summary())
        typer.echo(f"Wrote {output}" + (f" and {save_model}." if save_model else "."))


def _check_agreement(retimer: Retimer, gaps: str, wanted: list[str] | None) -> None:
    if gaps.strip().lower() not in ("auto", retimer.law):
        raise StrodeError(f"the model was fitted with --gaps {retimer.law}, not {gaps}; leave --gaps out or fit again")
    if wanted is not None and {n.casefold() for n in wanted} != {n.casefold() for n in retimer.columns}:
        raise StrodeError(f"the model was fitted on other columns: {','.join(retimer.columns)}; leave --columns out")
