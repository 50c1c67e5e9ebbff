"""`strode.check` with no options on unmodified files, beside ten lines of pandas.

    python benchmarks/real_files.py MANIFEST.csv FOLDER

The manifest has a row for each `file`: its `stream`, `sampling`, `rate_hz`, the `verdicts` that are right, and the
range from `lost_min` to `lost_max`. An empty cell allows anything.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import strode

RATE_TOLERANCE = 0.02


class Answer(NamedTuple):
    sampling: str | None
    rate: float | None
    lost: int
    verdict: str


def by_pandas(path: Path, stream: str) -> Answer:
    table = pd.read_csv(path, sep=None, engine="python", encoding="utf-8-sig")
    name = next((name for name in table if "time" in name.lower() or "date" in name.lower()), table.columns[0])
    times = table[name]
    if not pd.api.types.is_numeric_dtype(times):
        times = (pd.to_datetime(times, format="mixed", utc=True) - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    steps = np.diff(times.to_numpy(float))
    period = np.median(steps)
    lost = int((np.round(steps / period) - 1).clip(min=0).sum())
    return Answer("steady", 1 / period, lost, "faulty" if lost or (steps <= 0).any() else "sound")


def by_strode(path: Path, stream: str) -> Answer:
    result = max(strode.check(path, stream=stream or None), key=lambda result: result.rows)
    return Answer(result.sampling, result.rate, result.lost, result.verdict)


def outcome(answer: Answer, truth: "pd.Series[str]") -> str:
    fits = [
        truth.sampling in ("", answer.sampling),
        not (truth.rate_hz and answer.rate) or abs((answer.rate or 0) / float(truth.rate_hz) - 1) < RATE_TOLERANCE,
        int(truth.lost_min) <= answer.lost <= int(truth.lost_max),
        answer.verdict in [*truth.verdicts.split(), "unsure"],
    ]
    is_decided = answer.verdict in truth.verdicts.split() and bool(answer.rate or not truth.rate_hz)
    return "wrong" if not all(fits) else "right" if is_decided else "undecided"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    truths = pd.read_csv(arguments.manifest, dtype=str, keep_default_na=False, index_col="file")
    outcomes = pd.DataFrame("refused", truths.index, ["strode", "pandas"])
    for name, truth in truths.iterrows():
        for method, judge in (("strode", by_strode), ("pandas", by_pandas)):
            try:
                outcomes.loc[str(name), method] = outcome(judge(arguments.folder / str(name), truth.stream), truth)
            except Exception as error:
                print(f"{method}, {name}: {str(error)[:100]}")
    print(outcomes, outcomes.apply(pd.Series.value_counts).fillna(0).astype(int), sep="\n\n")


if __name__ == "__main__":
    main()
