"""strode retime"""

from strode.cli.job import Job, run, with_job_options


@with_job_options
def retime(job: Job) -> None:
    """Add each row's time, its gap, 90% intervals and the chance of a loss before it."""
    import pandas as pd

    from strode.timing import OUTPUT_COLUMNS

    run(
        job,
        lambda _: list(OUTPUT_COLUMNS),
        lambda table, timing: (pd.concat([table, timing.to_frame().add_prefix(job.prefix)], axis=1), ""),
    )
