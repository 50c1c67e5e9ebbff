"""Video files, decoded by PyAV from the start at every reading. Seeking could miss a frame."""

from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
import pandas as pd

from strode.errors import StrodeError
from strode.frames import Picture, Rows
from strode.io.limits import check_size
from strode.io.video.source import Crop, Source

TIME_COLUMN = "container_time"
SHORTFALL_FRAMES = 2.5


class VideoFile(Source):
    def __init__(self, path: Path, crop: Crop | None) -> None:
        super().__init__(str(path), crop)
        self.paths = [path.resolve()]

    def pictures(self, rows: Rows | None, colour: bool) -> Iterator[Picture]:
        wanted, count = None if rows is None else set(rows.tolist()), 0
        if wanted is not None and not wanted:
            return
        try:
            with av.open(f"file:{self.paths[0]}") as container:
                if not container.streams.video:
                    raise StrodeError(f"{self.name} has no video stream")
                stream = container.streams.video[0]
                for frame in self._checked(container, stream) if wanted is None else container.decode(stream):
                    if wanted is None or count in wanted:
                        picture = frame.to_ndarray(format="rgb24" if colour else "gray")
                        # A phone stores its frames on their side, and says how to turn them.
                        yield np.rot90(picture, round(frame.rotation / 90)).astype(np.uint8, copy=False)
                    if rows is not None and count == rows[-1]:
                        return
                    count += 1
        except OSError as error:
            raise StrodeError(f"cannot read {self.name}: {error.strerror}") from error
        except av.FFmpegError as error:
            where = f" after frame {count - 1:,}" if count else ", or is not a video"
            raise StrodeError(f"{self.name} is truncated or damaged{where}: {error.strerror}") from error
        if rows is not None:
            raise StrodeError(f"{self.name} has changed since it was first read")

    def _checked(self, container: av.container.InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
        """A decoder skips or patches what it cannot read, and a frame lost in that way would pass for a real loss."""
        if stream.codec_context is None:
            raise StrodeError(f"{self.name} cannot be decoded: its codec is not one that PyAV has")
        check_size(rows=stream.frames)
        times, packets = list[float](), 0
        for packet in container.demux(stream):
            packets += packet.size > 0 and not packet.is_discard
            frames = [frame for frame in packet.decode() if isinstance(frame, av.VideoFrame)]
            if packet.is_corrupt or any(frame.is_corrupt for frame in frames):
                raise StrodeError(f"{self.name} is truncated or damaged near frame {len(times):,}")
            times += [np.nan if frame.pts is None else frame.time for frame in frames]
            yield from frames
        self.rate = float(stream.guessed_rate or stream.average_rate or 0) or None
        self.columns, steps = {TIME_COLUMN: times}, np.diff(times)
        if len(steps) and self.rate and packets != stream.frames:
            reached, declared = np.fmax.reduce(times) + 1 / self.rate, _declared_end(container, stream)
            if declared - reached > SHORTFALL_FRAMES / self.rate + np.fmax.reduce(steps):
                raise StrodeError(
                    f"{self.name} is truncated: it should last {declared:.2f} s, and its frames end at {reached:.2f} s"
                )
        if (listed := max(packets, stream.frames)) > len(times):
            self.notes.append(f"the container lists {listed:,} frames, and only {len(times):,} come out of it")
        if len(steps) and np.fmax.reduce(steps) > 1.5 * np.median(steps):
            self.notes.append(f"the container's own times are uneven; --stamps {TIME_COLUMN} would use them")
        if len(container.streams.video) > 1:
            self.notes.append(f"read the first of {len(container.streams.video)} video streams")


def _declared_end(container: av.container.InputContainer, stream: av.VideoStream) -> float:
    """In seconds, or 0 if the header does not say. The whole file's length may be that of its sound."""
    if container.format.name == "avi" and stream.time_base:
        return float(stream.frames * stream.time_base)
    if stream.duration and stream.time_base:
        return float(((stream.start_time or 0) + stream.duration) * stream.time_base)
    tagged = pd.to_timedelta(stream.metadata.get("DURATION", "0"), errors="coerce")
    return 0.0 if pd.isna(tagged) else tagged.total_seconds()
