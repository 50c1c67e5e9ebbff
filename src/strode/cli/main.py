"""The commands as one app."""

import atexit
import gc
import io
import os
import sys
from typing import Annotated

import typer

import strode
from strode.cli.check import NOT_OPTIONS, check
from strode.cli.demo import demo
from strode.cli.forecast import forecast
from strode.cli.options import with_job_options
from strode.cli.reproduce import reproduce
from strode.cli.resample import resample
from strode.cli.retime import retime
from strode.cli.sample import sample
from strode.cli.signals import exit_on_signals
from strode.cli.speech import speech
from strode.cli.sync import sync


def build_app() -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(main)
    app.command()(with_job_options(check, **NOT_OPTIONS))
    jobs = (with_job_options(retime), with_job_options(resample), with_job_options(forecast))
    for command in (*jobs, sync, sample, demo, reproduce):
        app.command()(command)
    app.add_typer(speech, name="speech")
    return app


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"strode {strode.__version__}")
        raise typer.Exit


def main(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Recover when each observation happened, from its clock and its signal."""


def run() -> None:
    """The app as a process of its own."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file's name may have letters that the terminal lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Importing torch makes many lasting objects, and walking them slows both start and exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # Arrow's own allocator keeps what parsing has freed: 200 MB for a million rows.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    with exit_on_signals():
        build_app()(prog_name="strode")
