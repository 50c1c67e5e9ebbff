"""strode resample"""

from typing import Annotated

import typer

from strode.cli.options import Job


def resample(
    job: Job,
    to_rate: Annotated[
        float | None, typer.Option(metavar="HZ", help="The output's rate. Without it, real rows and frames are kept.")
    ] = None,
) -> None:
    """Insert the lost rows, or resample at a new rate, with invented rows flagged. A video gets corrected times."""
    from strode.cli.job import mostly_frames, run
    from strode.cli.tasks import ResampleTable, ResampleVideo

    run(job, (ResampleVideo if mostly_frames(job) else ResampleTable)(job, to_rate))
