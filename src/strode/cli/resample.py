"""strode resample"""

from typing import TYPE_CHECKING, Annotated

import typer

from strode.cli.job import Job, Product, run, with_job_options

if TYPE_CHECKING:
    import pandas as pd

    from strode.timing import Timing


@with_job_options
def resample(job: Job, to_rate: Annotated[float, typer.Option(metavar="HZ", help="The rate of the output.")]) -> None:
    """Write an evenly spaced table, with invented rows flagged and a standard deviation for each value."""
    from strode.io.columns import unique_names
    from strode.repair import resampling
    from strode.repair.tables import SPREAD_ENDING

    resampling.check_rate(to_rate, any(hint is not None for hint in (job.rate, job.duration, job.stamps, job.anchors)))

    def added(table: "pd.DataFrame") -> list[str]:
        resampling.check_output_size(to_rate * (job.duration or (len(table) / job.rate if job.rate else 0)), 1)
        return ["time_est", "invented", *(name + SPREAD_ENDING for name in unique_names(list(table.columns)))]

    def make(table: "pd.DataFrame", timing: "Timing") -> Product:
        even = resampling.resample(timing, to_rate, prefix=job.prefix)
        # Columns that are no signal, such as labels, stay with their real rows.
        table = table.set_axis(unique_names(list(table.columns)), axis=1)
        others = table.drop(columns=even.columns, errors="ignore").convert_dtypes(convert_floating=False)
        joined = (
            others.reindex(even.index.fillna(-1).astype("int64"))
            .reset_index(drop=True)
            .join(even.reset_index(drop=True))
        )
        order = [*table.columns, *even.columns.difference(table.columns, sort=False)]
        return joined[
            order
        ], f"Resampled to {len(even):,} rows at {to_rate:g} Hz; {sum(even.index.isna()):,} are invented."

    run(job, added, make)
