"""strode forecast"""

from typing import Annotated

import typer

from strode.cli.options import Job, with_job_options
from strode.errors import StrodeError


@with_job_options
def forecast(job: Job, steps: Annotated[int, typer.Option(metavar="N", help="How many observations ahead.")]) -> None:
    """Write the next observations and their times, with a standard deviation for each value."""
    from strode.cli.inputs import mostly_frames
    from strode.cli.job import Task, run
    from strode.repair import forecasting

    if mostly_frames(job):
        raise StrodeError("forecast continues the columns of a table, and cannot continue a video")
    forecasting.check_steps(steps)
    words = f"Forecast {steps:,} steps ahead."
    run(job, Task(lambda *_: [], lambda _, timing, __: (forecasting.forecast(timing, steps, prefix=job.prefix), words)))
