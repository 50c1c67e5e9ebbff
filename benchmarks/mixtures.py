"""Random mixtures of clock faults: how often the truth is inside the time intervals.

    python benchmarks/mixtures.py [--runs N] [--first SEED]

Each log has about 1,500 rows. It is given its stamps, or its stamps and its counter, and its signal is either
wavering tones or pure noise. One model, fitted on other tones, reads them all.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from faulty_clocks import Faults, faulty_log

import strode
from strode.data import Floats


def tones(ticks: Floats, rng: np.random.Generator) -> Floats:
    phases = np.outer(ticks + 40 * np.sin(ticks / 300), [0.31, 0.17])
    return np.c_[np.sin(phases), np.cos(phases)] + rng.normal(0, 0.01, (len(ticks), 4))


def trial(model: strode.Retimer, seed: int) -> dict[str, object]:
    rng, has_counter, has_content = np.random.default_rng(seed), seed % 2 == 1, seed % 4 < 2
    faults = Faults.at_random(rng)
    log = faulty_log(1500, faults, rng)
    _, firsts, sent = np.unique(log.ticks, return_index=True, return_inverse=True)
    rows = tones(log.times[firsts] * faults.rate, rng) if has_content else rng.normal(size=(len(firsts), 4))
    result: dict[str, object] = {"content": has_content, "counter": has_counter}
    try:
        counter = log.counter if has_counter else None
        timing = model.infer(rows[sent], stamps=log.stamps, time_unit="s", counter=counter, reorder=True)
    except strode.StrodeError:
        return result | {"refused": 1.0, "open": 0.0, "wrong": 0.0}

    def near(times: Floats, low: Floats | float, high: Floats | float) -> float:
        """The share of rows within their bounds, give or take half a tick, once a constant delay is taken out."""
        misses, slack = log.times + np.median((times - log.times)[:100]) - times, 0.5 / faults.rate
        return float(np.mean(((low - slack <= misses) & (misses <= high + slack))[firsts]))

    held = near(timing.time_est, timing.time_low - timing.time_est, timing.time_high - timing.time_est)
    result |= {"refused": 0.0, "open": float(np.isinf(timing.time_high).any()), "wrong": float(held < 0.8)}
    return result | {"held": held, "exact": near(timing.time_est, 0, 0), "stamps exact": near(log.stamps, 0, 0)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--first", type=int, default=10_000)
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    warnings.simplefilter("ignore", strode.WeakTimingWarning)
    model = strode.Retimer("drops", effort=0.3).fit(tones(np.cumsum(rng.geometric(0.95, 3000)).astype(float), rng))
    trials = pd.DataFrame(trial(model, arguments.first + run) for run in range(arguments.runs))
    print(trials.groupby(["content", "counter"]).mean().round(2))


if __name__ == "__main__":
    main()
