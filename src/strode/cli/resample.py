"""strode resample"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from strode.cli.options import Job, with_job_options
from strode.errors import StrodeError

if TYPE_CHECKING:
    import pandas as pd

    from strode.cli.inputs import Input
    from strode.cli.job import Product
    from strode.cli.targets import Target
    from strode.timing import Timing


@with_job_options
def resample(
    job: Job,
    to_rate: Annotated[
        float | None, typer.Option(metavar="HZ", help="The output's rate. Without it a video keeps its frames.")
    ] = None,
) -> None:
    """Write an evenly spaced table or video with invented rows flagged, or a video with corrected timestamps."""
    from strode.cli.inputs import mostly_frames

    has_scale = any(hint is not None for hint in (job.rate, job.duration, job.stamps, job.anchors))
    if mostly_frames(job):
        _resample_video(job, to_rate, has_scale)
    elif to_rate is None:
        raise StrodeError("give --to-rate, the rate of the table to write")
    else:
        _resample_table(job, to_rate, has_scale)


def _resample_video(job: Job, to_rate: float | None, has_scale: bool) -> None:
    from strode.cli.job import Task, run
    from strode.cli.targets import is_batch
    from strode.extras import require_video
    from strode.repair.footage import check_request, resample_video
    from strode.video import Video, sequence_column

    require_video()
    if not is_batch(job):
        check_request(job.output, to_rate, has_scale=True, sequences=1)

    def added(given: "Input", target: "Target") -> list[str]:
        if not isinstance(given.data, Video):
            raise StrodeError("it is a table, and most of the inputs are videos")
        by = sequence_column(given.data) or given.by
        sequences = given.table[by].nunique() if by in given.table else 1
        check_request(target.output, to_rate, has_scale or given.data.rate is not None, sequences)
        return []

    def make(_: "pd.DataFrame", timing: "Timing", draft: Path) -> "Product":
        frames = resample_video(timing, draft, to_rate)
        how = f"at {to_rate:g} Hz; {frames.invented.sum():,} are invented" if to_rate else "at their recovered times"
        return frames, f"The video has {len(frames):,} frames {how}. It has 8 bits a colour, and no sound."

    run(job, Task(added, make, writes_video=True))


def _resample_table(job: Job, to_rate: float, has_scale: bool) -> None:
    import pandas as pd

    from strode.cli.job import Task, run
    from strode.io.columns import unique_names
    from strode.repair import resampling
    from strode.repair.tables import SPREAD_ENDING

    resampling.check_rate(to_rate, has_scale)

    def added(given: "Input", _: "Target") -> list[str]:
        table = given.table
        resampling.check_output_size(to_rate * (job.duration or (len(table) / job.rate if job.rate else 0)), 1)
        return ["time_est", "invented", *(name + SPREAD_ENDING for name in unique_names(list(table.columns)))]

    def make(table: "pd.DataFrame", timing: "Timing", _: Path) -> "Product":
        even = resampling.resample(timing, to_rate, prefix=job.prefix)
        # Columns that are no signal, such as labels, stay with their real rows.
        table = table.set_axis(unique_names(list(table.columns)), axis=1)
        others = table.drop(columns=even.columns, errors="ignore")
        # Whole numbers and flags must stay so beside the empty cells of invented rows. Arrow's already can.
        for name in [name for name, kind in others.dtypes.items() if not isinstance(kind, pd.ArrowDtype)]:
            others[name] = others[name].convert_dtypes(convert_floating=False)
        joined = (
            others.reindex(even.index.fillna(-1).astype("int64"))
            .reset_index(drop=True)
            .join(even.reset_index(drop=True))
        )
        order = [*table.columns, *even.columns.difference(table.columns, sort=False)]
        invented = sum(even.index.isna())
        return joined[order], f"Resampled to {len(even):,} rows at {to_rate:g} Hz; {invented:,} are invented."

    run(job, Task(added, make))
