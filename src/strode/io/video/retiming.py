"""A video's own pictures and sound at other times. Nothing is encoded again."""

from collections.abc import Callable
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from strode.data import Floats
from strode.errors import StrodeError
from strode.io.video.writing import TICKS_PER_SECOND

MARGIN, KNOT_STEP = 10.0, 0.01
"""Seconds. Packets may be decoded a little before the stated start, and shown a little after the end."""
SLOWEST = 0.01
"""Where the new times step back, they rise at this pace until they have caught up, since packets must stay in order."""


def write_retimed(source: Path, mapped: Callable[[Floats], Floats], path: Path) -> None:
    """`mapped` takes the container's seconds to the new ones."""
    try:
        with av.open(f"file:{source}") as given, av.open(f"file:{path}", "w") as output:
            first = (given.start_time or 0) / av.time_base
            knots = np.arange(first - MARGIN, first + (given.duration or 0) / av.time_base + MARGIN, KNOT_STEP)
            times = np.maximum.accumulate(mapped(knots) - SLOWEST * knots) + SLOWEST * knots
            output.metadata.update(given.metadata)
            kept = [given.streams.video[0], *given.streams.audio]
            streams = {stream.index: output.add_stream_from_template(stream) for stream in kept}
            tick = streams[kept[0].index].time_base = Fraction(1, TICKS_PER_SECOND)
            for packet in given.demux(kept):
                if packet.dts is None or packet.pts is None:
                    continue
                old = np.array([packet.dts, packet.pts, packet.pts + (packet.duration or 0)]) * float(packet.time_base)
                packet.dts, packet.pts, end = np.rint(np.interp(old, knots, times) / float(tick)).astype(int).tolist()
                # FFmpeg moves the first frame that it shows to time 0, and all the others with it.
                if packet.stream.type == "video" and packet.pts < 0 < end:
                    packet.pts = 0
                packet.duration, packet.time_base = end - packet.pts, tick
                packet.stream = streams[packet.stream.index]
                output.mux(packet)
    except av.FFmpegError as error:
        raise StrodeError(f"cannot write the video: {error.strerror}") from error
