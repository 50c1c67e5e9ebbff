"""Rare losses in the acceptance suite's field recordings, from the signal alone, beside the step size.

    python benchmarks/rare_losses.py SUITE [--seeds 0 1 2]

Each recording is checked as it is, with one sample removed about every 3,000 rows, and with 12 removed there.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import strode

ROWS, EVERY, NEAR = 12_000, 3_000, 40
SIZES = (0, 1, 12)


def damaged(values: pd.DataFrame, rng: np.random.Generator) -> Iterator[tuple[int, pd.DataFrame, np.ndarray]]:
    """Each size of loss, the rows that are left, and the first row after each loss. The places are the suite's own."""
    for size in SIZES:
        parts = np.array_split(np.arange(len(values)), max(round(len(values) / EVERY), 1)) if size else []
        starts = np.array([rng.choice(part[len(part) // 5 : -len(part) // 5]) for part in parts], int)
        kept = np.delete(np.arange(len(values)), np.add.outer(starts, np.arange(size)).ravel())
        yield size, values.iloc[kept].reset_index(drop=True), np.searchsorted(kept, starts)


def largest_steps(values: pd.DataFrame, count: int) -> np.ndarray:
    """The baseline is told how many losses there are."""
    distance = ((values.diff() / values.diff().std()) ** 2).sum(axis=1) ** 0.5
    return (distance / (distance.rolling(15, center=True).median() + 1e-9)).nlargest(count).index.to_numpy()


def scores(values: pd.DataFrame, truth: np.ndarray, size: int) -> dict[str, int]:
    (result,) = strode.check(values)
    events = result.events[result.events.kind == "loss"]
    near, baseline = (
        np.abs(rows[:, None] - truth) <= NEAR for rows in (events.row.to_numpy(), largest_steps(values, len(truth)))
    )
    inside = (events.row_low.to_numpy()[:, None] <= truth) & (truth <= events.row_high.to_numpy()[:, None])
    return {
        f"losses of {size}": len(truth),
        f"step size {size}": int(baseline.any(0).sum()),
        f"noticed {size}": int(near.any(0).sum()),
        "in the span": int((inside & near).any(0).sum()),
        "right size": int((near & (events["size"].to_numpy()[:, None] == size)).any(0).sum()),
        "false": int((~near.any(1)).sum()),
        "falsely sound": int(result.verdict == "sound" and size > 0),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    args = parser.parse_args()
    sys.path.insert(0, str(args.suite))
    import cases

    names = sorted(path.name.removesuffix(".csv.gz") for path in (cases.DATA / "field").glob("*.csv.gz"))
    runs = pd.DataFrame(
        {"name": name, "seed": seed} | scores(values, truth, size)
        for index, name in enumerate(names)
        for seed in args.seeds
        for size, values, truth in damaged(cases.recording(name)[0].iloc[:ROWS], np.random.default_rng([seed, index]))
    )
    runs = runs.drop(columns=["losses of 0", "step size 0", "noticed 0"])
    for key, other in (("name", "seed"), ("seed", "name")):
        print(runs.drop(columns=other).groupby(key).sum().astype(int).to_string())


if __name__ == "__main__":
    main()
