"""A video's sound."""

from contextlib import suppress
from pathlib import Path

import av
import numpy as np

from strode.data import Floats


def sound_track(path: Path, rate: int) -> tuple[float, Floats]:
    """When it starts, in seconds after the first frame, and its samples in one channel, as far as they can be read."""
    start, pieces = 0.0, [np.zeros(0, np.float32)]
    with suppress(av.FFmpegError), av.open(str(path)) as container:
        if container.streams.audio and container.streams.video:
            video, resampler = container.streams.video[0], av.AudioResampler("flt", "mono", rate)
            for index, frame in enumerate(container.decode(audio=0)):
                if index == 0:
                    start = (frame.time or 0.0) - float((video.start_time or 0) * (video.time_base or 0))
                pieces += [part.to_ndarray()[0] for part in resampler.resample(frame)]
    return start, np.concatenate(pieces)
