"""strode forecast"""

from typing import Annotated

import typer

from strode.cli.options import Job
from strode.errors import StrodeError


def forecast(job: Job, steps: Annotated[int, typer.Option(metavar="N", help="How many observations ahead.")]) -> None:
    """Write the next observations and their times, with a standard deviation for each value."""
    from strode.cli.job import Task, mostly_frames, run
    from strode.repair import forecasting

    if mostly_frames(job):
        raise StrodeError("forecast continues the columns of a table, and cannot continue a video")
    forecasting.check_steps(steps)
    words = f"Forecast {steps:,} steps ahead."
    run(job, Task(lambda *_: [], lambda _, timing, __: (forecasting.forecast(timing, steps, prefix=job.prefix), words)))
