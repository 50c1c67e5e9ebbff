"""The talk's figures. Each takes the outcomes of several models on one test set."""

import numpy as np
from matplotlib.figure import Figure

from strode.paper.experiments.outcomes import Outcome
from strode.report.colours import EVEN, OURS, TRUTH
from strode.report.style import unframed

SHOWN_GAPS = 1500
MARGIN = 12
"""Pixels of empty canvas left off each side of a frame."""


def times_figure(outcomes: dict[str, Outcome]) -> Figure:
    """Inferred against true times, which look right for any rising count, above the gaps, which tell."""
    figure = Figure(figsize=(0.6 + 2.6 * len(outcomes), 5.4), layout="constrained")
    panels = figure.subplots(2, len(outcomes), sharex="row", sharey="row", squeeze=False)
    for (above, below), (model, outcome) in zip(panels.T, outcomes.items(), strict=True):
        true, inferred = (times - times[:, :1] for times in (outcome.true_times, outcome.times))
        inferred = inferred * true[:, -1].sum() / max(inferred[:, -1].sum(), 1e-300)
        above.plot(true[:8].T, inferred[:8].T, "o-", color=OURS, markersize=3, linewidth=0.8, alpha=0.7)
        above.set(title=f"{model}\nCS {outcome.scores[0]:.3f}", xlabel="true time since the first")
        gaps = (np.diff(times).ravel()[:SHOWN_GAPS] for times in (true, inferred))
        below.scatter(*gaps, s=4, color=OURS, alpha=0.4)
        below.set(title=f"skill {outcome.scores[1]:z.2f}", xlabel="true gap")
        for panel in (above, below):
            panel.axline((0, 0), slope=1, color=TRUTH, linewidth=1)
    panels[0, 0].set_ylabel("inferred time, after one scale")
    panels[1, 0].set_ylabel("inferred gap")
    return unframed(figure)


def predictions_figure(outcomes: dict[str, Outcome]) -> Figure:
    is_video = next(iter(outcomes.values())).observations.ndim > 3
    return _frames(outcomes) if is_video else _curves(outcomes)


def _curves(outcomes: dict[str, Outcome]) -> Figure:
    shown = len(next(iter(outcomes.values())).observations)
    figure = Figure(figsize=(max(7, 0.6 + 2.6 * len(outcomes)), 1 + 1.8 * shown), layout="constrained")
    panels = figure.subplots(shown, len(outcomes), sharex="row", sharey=True, squeeze=False)
    for column, (model, outcome) in zip(panels.T, outcomes.items(), strict=True):
        column[0].set_title(model)
        column[-1].set_xlabel("true time")
        for panel, times, seen, predicted, forecast in zip(column, outcome.true_times, *outcome[3:], strict=False):
            panel.plot(times, seen, "o-", color=TRUTH, label="observed")
            panel.plot(times[1:], predicted[:-1], "o", color=OURS, markersize=4, label="predicted, as published")
            panel.plot(times[1:], forecast[:-1], "x", color=EVEN, label="forecast from the past alone")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    return unframed(figure)


def _frames(outcomes: dict[str, Outcome]) -> Figure:
    """Two clips, each under both kinds of prediction. A prediction stands under the frame that it is for."""
    seen = next(iter(outcomes.values())).observations[:2]
    figure = Figure(figsize=(11, 0.6 + 0.76 * len(seen) * (1 + len(outcomes))), layout="constrained")
    panels = figure.subplots(len(seen), 2, squeeze=False)
    for (clip, kind), panel in np.ndenumerate(panels):
        rows = [seen[clip]]
        for outcome in outcomes.values():
            frames = (outcome.predictions, outcome.forecasts)[kind][clip]
            rows.append(np.concatenate([np.full_like(frames[:1], np.nan), frames[:-1]]))
        tiles = np.stack(rows)[..., MARGIN:-MARGIN, MARGIN:-MARGIN]
        panel.imshow(np.vstack([np.hstack(list(row)) for row in tiles]), cmap="gray", vmin=0, vmax=1)
        panel.set_yticks((np.arange(len(rows)) + 0.5) * tiles.shape[2], ["true frames", *outcomes])
        panel.set(xticks=[], frame_on=False)
        panel.tick_params(left=False)
    panels[0, 0].set_title("Predicted, as published")
    panels[0, 1].set_title("Forecast from the past alone")
    return figure
