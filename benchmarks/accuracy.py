"""Strode beside even spacing and step size, and each source of evidence alone.

    python benchmarks/accuracy.py SUITE [CASE ...] [--seed N] [--rows N] [--auto]

SUITE is the acceptance suite's folder, which builds the cases and keeps their true times.
"""

import argparse
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from strode import pipeline
from strode.analysis.dataset import Dataset
from strode.analysis.settings import Settings
from strode.clock.hints.base import Hints
from strode.content.calibration_fitting import calibrate
from strode.content.model import Model
from strode.data import Floats, Recording, Stream
from strode.io.memory import memory_stream
from strode.report.metrics import coverage, found, skill, step_sizes
from strode.support.progress import silent
from strode.training.thinning import hide_rows

SIGNAL_ALONE = Hints.of({"hints": "none"})


def ablations(model: Model, real: Recording) -> dict[str, Model]:
    """Each fitted source, weighed afresh on its own."""
    test = hide_rows(model.signal(real), model.unseen_rows(real), seed=0)
    return {
        name: replace(model, calibration=calibrate({name: source}, test, model.grid, model.prior, len(real.values)))
        for name, source in model.sources.items()
    }


def measure(stream: Stream, times: Floats, period: float | None, settings: Settings) -> dict[str, str]:
    content = pipeline.clocked(Dataset(stream, SIGNAL_ALONE), settings)
    model = content.fitted()
    models = {**ablations(model, content.real), "strode": model}
    timings = {name: pipeline.analyse(Dataset(stream, SIGNAL_ALONE, each), settings) for name, each in models.items()}
    ours = timings["strode"]
    truth, has_gap = np.diff(times).ravel(), np.isfinite(ours.gap_est)
    steps = step_sizes(model.signal(content.loaded(0, stream.rows)[0]).differences())
    if period is None:
        metric, scores = "skill", {"even": 0.0, "step size": max(skill(step, truth) for step in steps)}
        scores |= {label: skill(timing.gap_est[has_gap], truth) for label, timing in timings.items()}
        scores["coverage"] = coverage(ours.gap_est[has_gap], ours.gap_low[has_gap], ours.gap_high[has_gap], truth)
    else:
        lost = truth > 1.5 * period
        suspicion = {label: (t.gap_est if t.p_lost is None else t.p_lost)[has_gap] for label, t in timings.items()}
        if lost.any():
            metric, scores = "found", {"even": lost.mean(), "step size": max(found(step, lost) for step in steps)}
            scores |= {label: found(values, lost) for label, values in suspicion.items()}
        else:
            metric, scores = "false alarms", {label: (values > 0.5).sum() for label, values in suspicion.items()}
    elapsed = (times - times[:, :1]).ravel()[has_gap] / (period or truth.mean())
    scores["time coverage"] = np.mean(
        (ours.time_low[has_gap] <= elapsed + 0.01) & (elapsed - 0.01 <= ours.time_high[has_gap])
    )
    scores["drift"] = np.sqrt(np.mean((ours.time_est[has_gap] - elapsed) ** 2))
    even = np.tile(np.arange(1, times.shape[1]), len(times)) * truth.mean() / (period or truth.mean())
    scores["drift if even"] = np.sqrt(np.mean((even - elapsed) ** 2))
    shown = {label: f"{value:.3f}" if isinstance(value, float) else str(value) for label, value in scores.items()}
    return {"law": ours.law, "metric": metric, **shown, "carried": f"{ours.carried:.2f}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", type=Path)
    parser.add_argument("cases", nargs="*", help="default: the core group")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rows", type=int, help="use only this many rows from the start")
    parser.add_argument("--auto", action="store_true", help="do not tell Strode the gap law")
    arguments = parser.parse_intermixed_args()
    sys.path.insert(0, str(arguments.suite))
    from score import CASES

    for case in CASES:
        if case.name in arguments.cases or (not arguments.cases and case.group == "core"):
            with tempfile.TemporaryDirectory() as folder:
                trial = case.build(Path(folder), np.random.default_rng(arguments.seed))
                table = pd.read_csv(trial.path, nrows=arguments.rows)
            flags = dict(zip(trial.flags[::2], trial.flags[1::2], strict=True))
            stream = memory_stream(table, flags.get("--by"))
            times = trial.times.ravel()[: len(table)].reshape(table[stream.by].nunique() if stream.by else 1, -1)
            gaps = "auto" if arguments.auto else flags.get("--gaps", "auto")
            figures = measure(stream, times, trial.period, Settings.of(gaps, arguments.seed, "cpu", 1.0, silent))
            print(f"{case.name}: {', '.join(f'{label} {value}' for label, value in figures.items())}", flush=True)


if __name__ == "__main__":
    main()
