"""Finished runs as rows, a table and figures."""

import json
from pathlib import Path

import pandas as pd

from strode.io.atomic import whole_file
from strode.paper.experiments.figures import predictions_figure, times_figure
from strode.paper.experiments.folder import Folder
from strode.paper.experiments.outcomes import SCORES
from strode.paper.experiments.plans import CONTROLS
from strode.report.style import save_picture

HEADINGS = ("Data", "Model", "Seeds", "CS", "Skill", "MSE, thousandths", "Forecast MSE, thousandths")
FORMATS = {"cs": (1, 3), "skill": (1, 3), "mse": (1000, 2), "forecast_mse": (1000, 2)}


def write_scores(folder: Folder) -> str:
    """Write results.json and results.md, and return the table."""
    rows = [
        {"model": run.model, "dataset": run.dataset, "seed": run.seed}
        | dict(zip(SCORES, outcome.scores.tolist(), strict=True))
        for run, outcome in folder.finished().items()
    ]
    text = table(rows)
    for name, content in (("results.json", json.dumps(rows, indent=1)), ("results.md", text)):
        with whole_file(folder.path / name) as draft:
            draft.write_text(content + "\n", encoding="utf-8")
    return text


def table(rows: list[dict[str, object]]) -> str:
    """Markdown, with the mean and standard deviation over seeds."""
    lines = [list(HEADINGS)]
    for (dataset, model), runs in pd.DataFrame(rows).groupby(["dataset", "model"], sort=False):
        cells = [
            f"{scale * runs[score].mean():z.{digits}f}"
            + (f" ± {scale * runs[score].std():.{digits}f}" if len(runs) > 1 else "")
            for score, (scale, digits) in FORMATS.items()
        ]
        lines.append([str(dataset), str(model), str(len(runs)), *cells])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def write_figures(folder: Folder) -> list[Path]:
    """For each data set, from the lowest seed that has the most trained models."""
    finished = folder.finished()
    paths = []
    for dataset in folder.plan.datasets:
        trained = [run for run in finished if run.dataset == dataset and run.model not in CONTROLS]
        if not trained:
            continue
        seeds = sorted(run.seed for run in trained)
        outcomes = {run.model: finished[run] for run in trained if run.seed == max(seeds, key=seeds.count)}
        for name, draw in (("times", times_figure), ("predictions", predictions_figure)):
            paths.append(folder.path / f"{name}-{dataset}.png")
            save_picture(draw(outcomes), paths[-1])
    return paths
