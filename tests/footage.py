"""Small videos with known times."""

import av
import numpy as np
from scipy import ndimage

from strode import Video

SCENE = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal((160, 160)), 2.5, mode="wrap")
SCENE = (128 + 45 * SCENE / SCENE.std()).clip(0, 255)
# Without cpu-independent, x264 gives other bytes on each run, and damage at a fixed offset lands elsewhere.
X264 = {"crf": "12", "x264-params": "cpu-independent=1"}


def panning(ticks, seed=0):
    """A camera that circles over a texture, at a speed that swells and fades."""
    phases = np.asarray(ticks) / 14 + 0.3 * np.sin(np.asarray(ticks) / 11)
    ys, xs = np.mgrid[:48, :64]
    views = [
        ndimage.map_coordinates(SCENE, [ys + 56 + 24 * np.sin(p), xs + 48 + 24 * np.cos(p)], order=1) for p in phases
    ]
    return (views + np.random.default_rng(seed).normal(0, 0.3, (len(views), 48, 64))).clip(0, 255).astype(np.uint8)


def small_subject(ticks):
    """A dark spot that wanders before a fixed camera."""
    ys, xs = np.mgrid[:96, :128]
    ticks = np.asarray(ticks)[:, None, None]
    distance = np.hypot(ys - 48 - 30 * np.sin(ticks / 19), xs - 64 - 45 * np.cos(ticks / 29))
    return ((100 + SCENE[:96, :128] / 3) * (1 - 0.9 * np.exp(-((distance / 4) ** 2)))).astype(np.uint8)


def turning(times):
    """(clip, frame, y, x): a different blotch in each clip turns 20 degrees in a unit of time."""
    rng, radius = np.random.default_rng(0), np.hypot(*(np.mgrid[:32, :32] - 15.5))
    blotches = ndimage.gaussian_filter(rng.random((len(times), 32, 32)) ** 8, (0, 1.5, 1.5)) * (radius < 13)
    clips = [
        [ndimage.rotate(b, 20 * t, reshape=False, order=1) for t in own] for b, own in zip(blotches, times, strict=True)
    ]
    return np.array(clips)


def lossy_ticks(count, loss=0.08, seed=0):
    ticks = np.cumsum(np.random.default_rng(seed).geometric(1 - loss, count))
    return ticks - ticks[0]


def as_video(frames, **options):
    return Video(frames, axes="time,y,x", **options)


def encode(path, frames, rate=25, codec="libx264", pixels="yuv420p", prepare=None, **options):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate, dict(X264) if codec == "libx264" else {"qmax": "2"})
        stream.height, stream.width = frames.shape[1:3]
        stream.pix_fmt = pixels
        if prepare:
            prepare(stream)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray" if frame.itemsize == 1 else pixels)))
        container.mux(stream.encode())


def decode(path):
    """Grey frames and their times."""
    with av.open(str(path)) as container:
        frames = list(container.decode(video=0))
    return np.stack([frame.to_ndarray(format="rgb24")[..., 1] for frame in frames]), np.array([f.time for f in frames])
