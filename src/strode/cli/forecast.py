"""strode forecast"""

from typing import TYPE_CHECKING, Annotated

import typer

from strode.cli.job import Job, Product, run, with_job_options

if TYPE_CHECKING:
    import pandas as pd

    from strode.timing import Timing


@with_job_options
def forecast(job: Job, steps: Annotated[int, typer.Option(metavar="N", help="How many observations ahead.")]) -> None:
    """Write the next observations and their times, with a standard deviation for each value."""
    from strode.repair import forecasting

    forecasting.check_steps(steps)

    def make(_: "pd.DataFrame", timing: "Timing") -> Product:
        return forecasting.forecast(timing, steps, prefix=job.prefix), f"Forecast {steps:,} steps ahead."

    run(job, lambda _: [], make)
