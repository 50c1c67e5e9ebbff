"""What every command shares: the progress bar, and errors and warnings as single lines."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from strode.errors import HintWarning, WeakTimingWarning, known_reason, reason_for
from strode.support.progress import Progress, silent

Seed = Annotated[int, typer.Option(metavar="N", help="The same seed gives the same output.")]
Device = Annotated[str, typer.Option(metavar="NAME", help="Where the networks run, such as cpu or cuda.")]
CheckpointFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Written as it trains. Name it again to resume.")
]
Effort = Annotated[float, typer.Option(metavar="X", help="Scales the training: 0 for none, 2 for more.")]


@contextmanager
def plain_messages() -> Iterator[None]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", WeakTimingWarning)
        warnings.simplefilter("always", HintWarning)
        try:
            yield
        except Exception as error:
            # typer ends quietly when the reader of a pipe has gone.
            if isinstance(error, BrokenPipeError) or known_reason(error) is None:
                raise
            complain(reason_for(error))
            raise typer.Exit(1) from error
    for warning in caught:
        warn(str(warning.message))


def complain(reason: str) -> None:
    print(f"Error: {' '.join(reason.splitlines())}", file=sys.stderr, flush=True)


@contextmanager
def process_group(device: str) -> Iterator[bool]:
    """Joins the other processes under torchrun, and says whether this one writes what they make together."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        yield True
        return
    from strode.training import distributed

    with distributed.joined(device):
        yield distributed.is_leader()


def warn(message: str) -> None:
    # Not typer.echo: a progress bar replaces sys.stderr, to keep such lines above itself.
    print(f"Warning: {message}.", file=sys.stderr, flush=True)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Shown only on a terminal, and cleared at the end."""
    if not sys.stderr.isatty() or os.environ.get("LOCAL_RANK", "0") != "0":
        yield silent
        return
    import rich.console
    import rich.progress

    columns = (
        rich.progress.TextColumn("{task.description:<28}"),
        rich.progress.BarColumn(),
        rich.progress.TimeElapsedColumn(),
    )
    console = rich.console.Console(stderr=True)
    with rich.progress.Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task("Starting", total=1.0)
        # Just short of complete, which would stop the clock between stages.
        yield lambda stage, done: bar.update(task, description=stage, completed=min(done, 0.999))
