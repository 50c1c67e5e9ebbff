"""The acceptance suite's video cases, beside frame differencing.

    python benchmarks/video.py SUITE [CASE ...] [--seeds N]

SUITE is the acceptance suite's folder, which builds the cases and keeps their true times.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from strode import Video
from strode.data import Floats
from strode.io.columns import columns_of
from strode.io.formats.video import video_stream
from strode.report.metrics import found, skill, step_sizes


def differencing(video: Video, gaps: Floats, period: float | None) -> float:
    """The best of the step-size baselines, on grey pixels."""
    signal = columns_of(video_stream(video, None)).choose(None).signal(np.zeros(2), np.ones(2))
    sizes = step_sizes(signal.steps()[signal.before > 0])
    return max(skill(size, gaps) if period is None else found(size, gaps > 1.5 * period) for size in sizes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", type=Path)
    parser.add_argument("cases", nargs="*", help="default: the video group")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_intermixed_args()
    sys.path.insert(0, str(arguments.suite))
    from score import CASES, judge, retime

    for case in CASES:
        if case.group != "video" or case.name not in (arguments.cases or [case.name]):
            continue
        for seed in range(arguments.seeds):
            with tempfile.TemporaryDirectory() as folder:
                trial = case.build(Path(folder), np.random.default_rng(seed))
                start = time.perf_counter()
                passed, words = judge(case, retime(f"{sys.executable} -m strode", trial, seed), trial)
                took = time.perf_counter() - start
                axes = dict(zip(trial.flags[::2], trial.flags[1::2], strict=True)).get("--axes")
                plain = differencing(Video(trial.path, axes=axes), np.diff(trial.times).ravel(), trial.period)
            verdict = "ok" if passed else "SHORT"
            print(f"{verdict} {case.name}, seed {seed}: {words}, {took:.0f} s; differencing {plain:.3f}", flush=True)


if __name__ == "__main__":
    main()
