"""strode retime"""

from strode.cli.options import Job


def retime(job: Job) -> None:
    """Add each row's time, its gap, 90% intervals and the chance of a loss before it."""
    from strode.cli.job import run
    from strode.cli.tasks import Retime

    run(job, Retime(job))
