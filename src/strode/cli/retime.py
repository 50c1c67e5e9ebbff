"""strode retime"""

from strode.cli.options import Job


def retime(job: Job) -> None:
    """Add each row's time, its gap, 90% intervals and the chance of a loss before it."""
    import pandas as pd

    from strode.cli.job import Task, run
    from strode.data.timing import OUTPUT_COLUMNS

    run(
        job,
        Task(
            lambda *_: list(OUTPUT_COLUMNS),
            lambda table, timing, _: (pd.concat([table, timing.to_frame().add_prefix(job.prefix)], axis=1), ""),
        ),
    )
