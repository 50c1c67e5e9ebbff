"""strode forecast"""

from typing import Annotated

import typer

from strode.cli.options import Job
from strode.errors import StrodeError


def forecast(job: Job, steps: Annotated[int, typer.Option(metavar="N", help="How many observations ahead.")]) -> None:
    """Write the next observations and their times, with a standard deviation for each value."""
    from strode.cli.job import mostly_frames, run
    from strode.cli.tasks import Forecast

    if mostly_frames(job):
        raise StrodeError("forecast continues the columns of a table, and cannot continue a video")
    run(job, Forecast(job, steps))
