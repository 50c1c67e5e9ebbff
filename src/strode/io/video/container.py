"""Video files, decoded by PyAV from the start at every reading. Seeking could miss a frame."""

from collections.abc import Iterator
from fractions import Fraction
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from strode.data import Floats, Ints, Picture
from strode.errors import StrodeError
from strode.io.limits import check_size
from strode.io.video.damage import SHOW_STATED_SIZE, Complaints, check_length
from strode.io.video.frame_times import kept_rate, shown_times
from strode.io.video.source import Crop, Levels, Source

TIME_COLUMN = "container_time"
UNEVEN_SHARE = 0.5
LEVELS_STRIDE = 16


class VideoFile(Source):
    def __init__(self, path: Path, crop: Crop | None) -> None:
        super().__init__(str(path), crop)
        self.paths, self._complaints = [path.resolve()], Complaints()

    def scan(self) -> Floats:
        with self._complaints.listening():
            return super().scan()

    def pictures(self, rows: Ints | None, colour: bool) -> Iterator[Picture]:
        wanted, count, matrix = None if rows is None else set(rows.tolist()), 0, None
        if wanted is not None and not wanted:
            return
        # Setting up a conversion takes longer than running it, so one serves every frame.
        converter = VideoReformatter()
        try:
            with self._opened() as container:
                if not container.streams.video:
                    raise StrodeError(f"{self.name} has no video stream")
                stream = container.streams.video[0]
                for frame in self._checked(container, stream) if wanted is None else container.decode(stream):
                    if matrix is None:
                        matrix = _display_matrix(frame)
                        aspect = Fraction(stream.sample_aspect_ratio or 1)
                        self.pixel_aspect = 1 / aspect if _is_sideways(matrix) else aspect
                    if wanted is None or count in wanted:
                        yield _upright(self._pixels(frame, colour, converter), matrix)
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

    def _opened(self) -> InputContainer:
        return av.open(f"file:{self.paths[0]}", container_options=SHOW_STATED_SIZE)

    def _pixels(self, frame: av.VideoFrame, colour: bool, converter: VideoReformatter) -> Picture:
        """Scientific cameras often use only the lowest bits of a deep grey format."""
        if frame.format.name.startswith("gray1"):
            return self._levels.as_bytes(frame.to_ndarray(format="gray16le"), self.name)
        return converter.reformat(frame, format="rgb24" if colour else "gray").to_ndarray().astype(np.uint8, copy=False)

    @cached_property
    def _levels(self) -> Levels:
        with self._opened() as container:
            sample = islice(container.decode(video=0), 0, None, LEVELS_STRIDE)
            return Levels(frame.to_ndarray(format="gray16le") for frame in sample)

    def _checked(self, container: InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
        if stream.codec_context is None:
            raise StrodeError(f"{self.name} cannot be decoded: its codec is not one that PyAV has")
        check_size(frames=stream.frames)
        stamps, packets, tick = list[tuple[int | None, int | None]](), 0, stream.time_base or Fraction(0)
        self._complaints.forget_probing(container)
        for packet in container.demux(stream):
            packets += packet.size > 0 and not packet.is_discard
            frames = [frame for frame in packet.decode() if isinstance(frame, av.VideoFrame)]
            if packet.is_corrupt or any(frame.is_corrupt for frame in frames):
                raise StrodeError(f"{self.name} is truncated or damaged near frame {len(stamps):,}")
            self._complaints.check(container, self.name, len(stamps))
            stamps += [(frame.pts, frame.dts) for frame in frames]
            yield from frames
        times = shown_times(*np.array(stamps, float).reshape(-1, 2).T) * tick.numerator / tick.denominator
        self.columns, steps = {TIME_COLUMN: times.tolist()}, np.diff(times)
        stated = _stated_rate(container, stream)
        self.rate = stated and kept_rate(stated, steps, float(tick))
        if self.rate != stated:
            self.notes.append(f"the container states {stated:g} frames a second, and its frames keep to {self.rate:g}")
        if stamps and self.rate and packets != stream.frames:
            check_length(container, self.name, np.fmax.reduce(times), self.rate)
        self.notes += self._complaints.notes()
        if (listed := max(packets, stream.frames)) > len(times):
            self.notes.append(f"the container lists {listed:,} frames, and only {len(times):,} come out of it")
        if len(steps) and np.ptp(steps) > UNEVEN_SHARE * np.median(steps):
            self.notes.append(f"the container's own times are uneven, and are in the column {TIME_COLUMN}")
        if len(container.streams.video) > 1:
            self.notes.append(f"read the first of {len(container.streams.video)} video streams")


def _stated_rate(container: InputContainer, stream: av.VideoStream) -> float | None:
    """FFmpeg makes one up for a run of bare images."""
    if container.format.name.endswith(("jpeg", "_pipe")):
        return None
    return float(stream.guessed_rate or stream.average_rate or 0) or None


def _display_matrix(frame: av.VideoFrame) -> NDArray[Any]:
    """A phone stores its frames on their side or mirrored. A stored (x, y) times this is where it is shown."""
    stated = frame.side_data.get("DISPLAYMATRIX")
    return np.eye(2) if stated is None else np.frombuffer(bytes(stated), np.int32).reshape(3, 3)[:2, :2]


def _is_sideways(matrix: NDArray[Any]) -> bool:
    return bool(abs(matrix[0, 1]) > abs(matrix[0, 0]))


def _upright(picture: Picture, matrix: NDArray[Any]) -> Picture:
    if _is_sideways(matrix):
        picture, matrix = picture.swapaxes(0, 1), matrix[::-1]
    return picture[:: -1 if matrix[1, 1] < 0 else 1, :: -1 if matrix[0, 0] < 0 else 1]
