"""The acceptance suite's field recordings, with no fitting and with the default, beside the step size.

    python benchmarks/field_recordings.py SUITE PICTURE [--seed N]

Prints each recording's scores and the suite's own figures, and draws how reliable `p_lost` is over them all.
"""

import argparse
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure

import strode

EFFORTS = {"no fitting": 0, "default": 1}
EDGES = [0, 0.003, 0.01, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 1]


def run(job: tuple[str, str, str], names: list[str], seed: int) -> tuple[dict[str, object], pd.DataFrame]:
    """The scores, and each gap's `p_lost` beside the truth."""
    import field

    (damage, name, effort), rng = job, np.random.default_rng([seed, names.index(job[1])])
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        trial = field.damage(damage, *field.public(name), Path(folder), rng)
        table, rate = pd.read_csv(trial.path), 1 / trial.period
        timing = strode.retime(table, gaps="drops", rate=rate, effort=EFFORTS[effort], seed=seed)
        scores = {"damage": damage, "name": name, "effort": effort} | field.measure(timing.to_frame(), trial)
    lost = np.diff(trial.times[0]) > 1.5 * trial.period
    return scores, pd.DataFrame({"effort": effort, "p_lost": timing.p_lost[1:], "lost": lost})


def draw(gaps: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(5, 4.2), layout="constrained")
    axes = figure.add_subplot(xscale="log", yscale="log", xlim=(2e-4, 1.3), ylim=(2e-4, 1.3))
    axes.plot([1e-4, 1], [1e-4, 1], color="0.6", linewidth=1, label="perfectly reliable")
    for effort, own in gaps.groupby("effort"):
        bins = own.groupby(pd.cut(own.p_lost, EDGES, include_lowest=True), observed=True)[["p_lost", "lost"]].mean()
        axes.plot(bins.p_lost, bins.lost, "o-", label=effort)
        print(effort, bins.round(4), sep="\n")
    axes.set(xlabel="Mean p_lost of the gaps in a bin", ylabel="Share of them that lost samples")
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", type=Path)
    parser.add_argument("picture", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    sys.path.insert(0, str(arguments.suite))
    import field

    names = sorted(path.name.removesuffix(".csv.gz") for path in (field.c.DATA / "field").glob("*.csv.gz"))
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        jobs = product(field.DAMAGES, names, EFFORTS)
        scores, gaps = zip(*pool.map(partial(run, names=names, seed=arguments.seed), jobs), strict=True)
    runs = pd.DataFrame(scores)
    for figure in ("step size", "found", "covered", "alarms"):
        table = runs.pivot_table(figure, "name", ["damage", "effort"], margins=True)
        print(figure, table.round(3).to_string(), sep="\n")
    for effort, own in runs.groupby("effort"):
        print(effort, {figure: round(float(value), 3) for figure, value in field.figures(own).items()})
    draw(pd.concat(gaps), arguments.picture)


if __name__ == "__main__":
    main()
