"""Two frames lost from a long simulated video: are both places named, and at what speed and memory?

    python benchmarks/long_video.py FOLDER [--frames N]

The video is 640 by 360, of a camera that circles over a texture. It and the outputs are written in FOLDER.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import av
import cv2
import numpy as np
import pandas as pd
from scipy import ndimage

from strode.report.metrics import step_sizes

WIDTH, HEIGHT, RADIUS = 640, 360, 200
PIXELS_A_FRAME = 2.5


def film(path: Path, ticks: np.ndarray) -> np.ndarray:
    """Returns the root mean square difference between consecutive frames, before compression."""
    rng = np.random.default_rng(0)
    shape = (HEIGHT + 2 * RADIUS + 2, WIDTH + 2 * RADIUS + 2)
    scene = sum(blur * ndimage.gaussian_filter(rng.standard_normal(shape), blur) for blur in (3, 8, 24))
    scene = (128 + 45 * scene / scene.std()).clip(0, 255).astype(np.uint8)
    phases = PIXELS_A_FRAME / RADIUS * (ticks + 20 * np.sin(ticks / 90))
    differences, previous = [], None
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 30, {"crf": "20", "preset": "ultrafast"})
        stream.width, stream.height = WIDTH, HEIGHT
        for phase in phases:
            centre = (shape[1] / 2 + RADIUS * np.cos(phase), shape[0] / 2 + RADIUS * np.sin(phase))
            picture = cv2.getRectSubPix(scene, (WIDTH, HEIGHT), centre)
            if previous is not None:
                differences.append(cv2.norm(picture, previous) / np.sqrt(picture.size))
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="gray")))
            previous = picture
        container.mux(stream.encode())
    return np.array(differences)


def retime(*arguments: object) -> tuple[float, float]:
    """Seconds and peak megabytes of one command."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "strode", "retime", *map(str, arguments)])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("strode retime failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--frames", type=int, default=70_000)
    parser.add_argument("--again", action="store_true", help="run once more, with the saved model")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    video, output, model = (arguments.folder / name for name in ("long.mp4", "long.csv", "long.safetensors"))
    ticks = np.delete(np.arange(arguments.frames), np.random.default_rng(0).choice(arguments.frames, 2, replace=False))
    differences = film(video, ticks)
    print("lost before frames", (np.flatnonzero(np.diff(ticks) > 1) + 1).tolist())
    places = [sorted((np.argsort(-sizes)[:2] + 1).tolist()) for sizes in step_sizes(differences[:, None])]
    print("differencing names", places[0], "and its relative forms", *places[1:], flush=True)
    for flag in ("--save-model", "--model")[: 1 + arguments.again]:
        seconds, megabytes = retime(video, "-o", output, "--missing", 2, flag, model)
        named = pd.read_csv(output).query("lost_est > 0")
        print(f"{flag}: names {named.frame.tolist()} at {named.p_lost.round(3).tolist()}")
        print(f"{seconds:.0f} s, {len(ticks) / seconds:.0f} frames a second, {megabytes:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
