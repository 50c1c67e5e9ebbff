"""What every command shares: the progress bar, and errors and warnings as single lines."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import rich.console
import rich.progress
import typer

from strode.errors import StrodeError, WeakTimingWarning
from strode.progress import Progress

Seed = Annotated[int, typer.Option(metavar="N", help="The same seed gives the same output.")]
Device = Annotated[str, typer.Option(metavar="NAME", help="Where the networks run, such as cpu or cuda.")]
Effort = Annotated[float, typer.Option(metavar="X", help="Scales the training: 0.3 for a quick look, 2 for more.")]


@contextmanager
def plain_messages() -> Iterator[None]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", WeakTimingWarning)
        try:
            yield
        except (StrodeError, MemoryError) as error:
            reason = "out of memory; split the recording" if isinstance(error, MemoryError) else str(error)
            typer.echo(f"Error: {' '.join(reason.splitlines())}", err=True)
            raise typer.Exit(1) from error
    for warning in caught:
        warn(str(warning.message))


def warn(message: str) -> None:
    # Not typer.echo: a progress bar replaces sys.stderr, to keep such lines above itself.
    print(f"Warning: {message}.", file=sys.stderr, flush=True)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Shown only on a terminal, and cleared at the end."""
    columns = (
        rich.progress.TextColumn("{task.description:<28}"),
        rich.progress.BarColumn(),
        rich.progress.TimeElapsedColumn(),
    )
    console = rich.console.Console(stderr=True)
    with rich.progress.Progress(*columns, console=console, transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("Starting", total=1.0)
        # Just short of complete, which would stop the clock between stages.
        yield lambda stage, done: bar.update(task, description=stage, completed=min(done, 0.999))
