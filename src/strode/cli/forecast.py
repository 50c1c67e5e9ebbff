"""strode forecast"""

from typing import TYPE_CHECKING, Annotated

import typer

from strode.cli.job import Job, Product, run, with_job_options
from strode.errors import StrodeError

if TYPE_CHECKING:
    import pandas as pd

    from strode.timing import Timing


@with_job_options
def forecast(job: Job, steps: Annotated[int, typer.Option(metavar="N", help="How many observations ahead.")]) -> None:
    """Write the next observations and their times, with a standard deviation for each value."""
    from strode.cli.inputs import holds_frames
    from strode.repair import forecasting

    if holds_frames(job.source, job.axes):
        raise StrodeError("forecast continues the columns of a table, and cannot continue a video")
    forecasting.check_steps(steps)

    def make(_: "pd.DataFrame", timing: "Timing") -> Product:
        return forecasting.forecast(timing, steps, prefix=job.prefix), f"Forecast {steps:,} steps ahead."

    run(job, lambda _: [], make)
