"""A video at its recovered times, or at a steady rate with frames filled in."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from strode.content.motion.optical_flow import between
from strode.data import Flags, Floats, Frames, Ints, Picture, Timing, VideoRecording, basis_of
from strode.data.frames import picture_pairs
from strode.errors import StrodeError
from strode.io.atomic import check_outputs, whole_file
from strode.io.limits import MOST_FRAMES
from strode.support.checks import check_positive

SAME_TIME = 0.02
"""In steps. An output frame this near a real one is that frame."""
LONGEST_FOLLOWED = 8
"""In steps. Over a longer gap the flow is not to be trusted, and the frames are faded."""


def resample_video(timing: Timing, path: str | os.PathLike[str], to_rate: float | None = None) -> pd.DataFrame:
    """Write the same frames at their recovered times, or with `to_rate` a steady video. Sound is not copied.

    Returns a row for each frame written: its time, whether it was `invented`, and the input frames on either side.
    """
    basis = basis_of(timing)
    if not isinstance(basis.recording, VideoRecording):
        raise StrodeError("this is the timing of a table, which has no frames; use resample")
    frames = basis.recording.frames
    check_request(Path(path), to_rate, timing.unit == "seconds", len(basis.recording.lengths))
    check_outputs([Path(path)], frames.paths)
    seconds, rows = basis.path - basis.path[0], np.arange(len(timing))
    if to_rate is None:
        times, before, after, shares = seconds, rows, rows, np.zeros(len(rows))
    else:
        seconds, rows = seconds[~timing.filler], rows[~timing.filler]
        count = np.floor((basis.path[-1] - basis.path[0] + SAME_TIME * basis.step) * to_rate) + 1
        if count > MOST_FRAMES:
            raise StrodeError(f"that would make {count:,.0f} frames, and the limit is {MOST_FRAMES:,}; lower --to-rate")
        times = np.arange(count) / to_rate
        place = np.interp(times, seconds, np.arange(len(rows)))
        is_real = np.abs(seconds[place.round().astype(int)] - times) < SAME_TIME * basis.step
        place = np.where(is_real, place.round(), place)
        before, after, shares = rows[np.floor(place).astype(int)], rows[np.ceil(place).astype(int)], place % 1

    from strode.io.video.writing import write_video

    followed = basis.path[after] - basis.path[before] <= LONGEST_FOLLOWED * basis.step
    with whole_file(Path(path)) as draft:
        pictures = _pictures(frames, before, after, shares, followed)
        write_video(draft, pictures, times, to_rate or 1 / basis.step, frames.pixel_aspect)
    invented = np.abs(basis.path[before] - basis.path[0] - times) >= SAME_TIME * basis.step
    columns = {"time_est": times, "invented": invented | (shares > 0), "input_before": before, "input_after": after}
    return pd.DataFrame(columns).rename_axis("frame").reset_index()


def check_request(path: Path, to_rate: float | None, has_scale: bool, sequences: int) -> None:
    from strode.io.video.writing import check_video_name

    check_positive(to_rate, "--to-rate")
    check_video_name(path, to_rate or 1.0)
    if not has_scale:
        raise StrodeError("a video needs times in seconds: give --rate, --duration, --stamps or --anchors")
    if sequences > 1:
        raise StrodeError(f"one video cannot hold {sequences:,} sequences; resample them one by one, with --model")


def _pictures(frames: Frames, before: Ints, after: Ints, shares: Floats, followed: Flags) -> Iterator[Picture]:
    pairs = picture_pairs(frames.colour, before, after)
    for (earlier, later), share, follow in zip(pairs, shares.tolist(), followed.tolist(), strict=True):
        yield between(earlier, later, share, follow) if share else earlier
