"""strode resample"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from strode.cli.options import Job
from strode.clock.hints.registry import Trait
from strode.errors import StrodeError
from strode.support.checks import check_positive

if TYPE_CHECKING:
    import pandas as pd

    from strode.cli.job import Product
    from strode.cli.targets import Target
    from strode.clock.hints.base import Hints
    from strode.data import Stream, Timing


def resample(
    job: Job,
    to_rate: Annotated[
        float | None, typer.Option(metavar="HZ", help="The output's rate. Without it, real rows and frames are kept.")
    ] = None,
) -> None:
    """Insert the lost rows, or resample at a new rate, with invented rows flagged. A video gets corrected times."""
    from strode.cli.job import mostly_frames

    if mostly_frames(job):
        _resample_video(job, to_rate)
    else:
        _resample_table(job, to_rate)


def _resample_video(job: Job, to_rate: float | None) -> None:
    from strode.cli.job import Task, run
    from strode.cli.targets import is_batch
    from strode.data.table import unique_names
    from strode.repair.video import check_request, resample_video
    from strode.support.extras import require_video

    require_video()
    if not is_batch(job):
        check_request(job.output, to_rate, has_scale=True, sequences=1)

    def added(stream: "Stream", hints: "Hints", target: "Target") -> list[str]:
        if stream.frames is None:
            raise StrodeError("it is a table, and most of the inputs are videos")
        sequences = stream.read()[str(stream.by)].nunique() if stream.by in stream.columns else 1
        check_request(target.output, to_rate, bool(hints.that(Trait.SECONDS)), sequences)
        return []

    def make(table: "pd.DataFrame", timing: "Timing", draft: Path) -> "Product":
        frames = resample_video(timing, draft, to_rate)
        how = f"at {to_rate:g} Hz; {frames.invented.sum():,} are invented" if to_rate else "at their recovered times"
        shown = frames.input_before.mask(frames.invented, -1)
        # As in the table that retime writes, the frame's number takes no prefix.
        frames = frames.rename(columns={name: job.prefix + name for name in frames.columns.drop("frame")})
        if job.table:
            table = table.set_axis(unique_names(list(table.columns)), axis=1)
            # The input's own frame numbers are in input_before already.
            table = table.drop(columns=next(name for name in table.columns if name.startswith("frame")))
            # Whole numbers and flags must stay so beside the empty cells of invented frames.
            table = table.astype({name: object for name in table.columns if table[name].dtype.kind in "iub"})
            table = table.set_axis(unique_names([*frames.columns, *table.columns])[frames.shape[1] :], axis=1)
            frames = frames.join(table.reindex(shown).reset_index(drop=True))
        return frames, f"The video has {len(frames):,} frames {how}. It has 8 bits a colour, and no sound."

    run(job, Task(added, make, writes_video=True))


def _resample_table(job: Job, to_rate: float | None) -> None:
    from strode.cli.job import Task, run
    from strode.io.tables import is_text
    from strode.repair import export, resampling
    from strode.repair.even_rows import check_output_size
    from strode.repair.tables import SPREAD_ENDING

    check_positive(to_rate, "--to-rate")
    if to_rate is None and job.gaps.strip().lower() == "auto" and not job.model:
        job = replace(job, gaps="drops")
    if to_rate is None and job.gaps.strip().lower() not in ("auto", "drops"):
        raise StrodeError(f"under --gaps {job.gaps} no rows are lost, so none can be inserted; give --to-rate")

    def added(stream: "Stream", hints: "Hints", target: "Target") -> list[str]:
        rate, has_scale = hints["rate"], bool(hints.that(Trait.SECONDS))
        if to_rate is not None:
            resampling.check_rate(to_rate, has_scale)
            check_output_size(to_rate * (hints["duration"] or (stream.rows / rate if rate else 0)), 1)
        export.check_device_file(target.output, has_scale)
        return ["time_est", "invented", *(name + SPREAD_ENDING for name in stream.columns)]

    def make(_: "pd.DataFrame", timing: "Timing", draft: Path) -> "Product":
        even, rows = resampling.resampled(timing, to_rate, job.prefix)
        invented, empty = sum(even.index.isna()), int(rows.in_outage.sum())
        if to_rate is None:
            words = f"The output has {len(even):,} rows: the real ones as they were, and {invented:,} invented."
        else:
            words = f"Resampled to {len(even):,} rows at {to_rate:g} Hz; {invented:,} are invented."
        words += f" Of those, {empty:,} lie in outages and are left empty." * bool(empty)
        if draft.suffix.lower() not in export.WRITERS:
            return export.with_other_columns(timing, even, as_typed=to_rate is None and is_text(draft)), words
        notes = export.write_device_file(timing, even, rows, to_rate, draft)
        return None, "\n".join([words, *(f"Note: {note}." for note in notes)])

    run(job, Task(added, make, own_endings=export.WRITERS))
