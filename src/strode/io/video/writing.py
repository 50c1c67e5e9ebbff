"""Writing frames at given times."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from strode.data import Floats, Picture
from strode.errors import StrodeError

LOSSLESS = ".mkv"
ENDINGS = (".mp4", ".mov", LOSSLESS)
TICKS_PER_SECOND = 90_000
LOSSLESS_TICKS_PER_SECOND = 1_000
"""Matroska counts milliseconds."""
QUALITY = "14"
BT_601 = 6
"""How FFmpeg converts RGB. Untold, a player assumes another rule for large frames."""


def check_video_name(path: Path, rate: float = 1.0) -> None:
    if path.suffix.lower() not in ENDINGS:
        raise StrodeError(f"cannot write the video {path.name}; end its name in .mp4, .mov or .mkv")
    if not 1e-3 <= rate <= _ticks(path) / 2:
        raise StrodeError(f"{path.suffix} can time from 0.001 to {_ticks(path) // 2:,} frames a second, not {rate:g}")


def write_video(path: Path, pictures: Iterable[Picture], seconds: Floats, rate: float, pixel_aspect: Fraction) -> None:
    """`rate` is the nominal one. Frames that the file's clock cannot tell apart are put one tick apart."""
    check_video_name(path, rate)
    lossless, base, order = path.suffix.lower() == LOSSLESS, Fraction(1, _ticks(path)), np.arange(len(seconds))
    ticks = np.maximum.accumulate(np.round(seconds * _ticks(path)).astype(np.int64) - order) + order
    codec, pixel_format, options = _encoding(lossless, pixel_aspect)
    try:
        with av.open(f"file:{path}", "w") as container:
            stream = container.add_stream(codec, Fraction(rate).limit_denominator(1001))
            assert isinstance(stream, av.VideoStream)
            for number, (picture, tick) in enumerate(zip(pictures, ticks.tolist(), strict=True)):
                if number == 0:
                    stream.height, stream.width = picture.shape[:2]
                    halves_well = stream.height % 2 == stream.width % 2 == 0
                    stream.pix_fmt = pixel_format or ("yuv420p" if halves_well else "yuv444p")
                    stream.time_base = stream.codec_context.time_base = base
                    stream.codec_context.sample_aspect_ratio = pixel_aspect
                    if not lossless:
                        stream.codec_context.colorspace = BT_601
                    stream.options = {**options}
                frame = av.VideoFrame.from_ndarray(picture, format="rgb24")
                frame.pts, frame.time_base = tick, base
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
    except av.FFmpegError as error:
        raise StrodeError(f"cannot write the video: {error.strerror}") from error


def _encoding(lossless: bool, pixel_aspect: Fraction) -> tuple[str, str | None, dict[str, str]]:
    """The codec, its pixel format if that is fixed, and its options."""
    # With frames out of order, a file at uneven times can declare too short a length.
    h264 = {"preset": "veryfast", "bf": "0"}
    if not lossless:
        return "libx264", None, {"crf": QUALITY, **h264}
    # PyAV cannot give Matroska the shape of a pixel. H.264 carries it itself, and at a quantiser of 0 loses nothing.
    return ("ffv1", "bgr0", {}) if pixel_aspect == 1 else ("libx264rgb", "bgr0", {"qp": "0", **h264})


def _ticks(path: Path) -> int:
    return LOSSLESS_TICKS_PER_SECOND if path.suffix.lower() == LOSSLESS else TICKS_PER_SECOND
