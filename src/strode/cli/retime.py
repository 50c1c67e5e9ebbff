"""strode retime"""

from strode.cli.job import Job, Product, run, with_job_options


@with_job_options
def retime(job: Job) -> None:
    """Add each row's time, its gap, 90% intervals and the chance of a loss before it."""
    from strode.timing import DATE_COLUMN, OUTPUT_COLUMNS

    dates = (DATE_COLUMN,) if job.stamps or job.anchors else ()
    run(job, (*OUTPUT_COLUMNS, *dates), lambda table, timing: Product(table, timing.to_frame()))
