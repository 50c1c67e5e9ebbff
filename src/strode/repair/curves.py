"""Predictions along the neural ODE's own curves."""

from dataclasses import replace
from typing import cast

import numpy as np
import torch
from torch import Tensor

from strode.content.flow.context import Track
from strode.content.flow.neural_ode import MODES
from strode.content.flow.source import Flow
from strode.content.source import Training
from strode.data import Floats
from strode.ode.runge_kutta import solve_each
from strode.repair.series import Places, Series
from strode.training.budget import Budget
from strode.training.holdout import FEWEST_GAPS, held_out_rows
from strode.training.setting import seeded

REACH = 24.0
"""In steps. The field was learned over a few, and is not followed beyond this."""
LONGEST_STEP = 0.75
CHUNK = 2048


@seeded(0)
def with_flow(series: Series) -> Series:
    """Timing a steady clock needs no flow, but a forecast gains from one."""
    model, signal = series.model, series.signal
    if Flow.name in model.sources or (signal.before > 0).sum() < FEWEST_GAPS:
        return series
    flow = Flow.fit(Training.start(signal, held_out_rows(signal), Budget(), model.law)).sources[Flow.name]
    return replace(series, model=replace(model, sources={**model.sources, Flow.name: flow}))


@seeded(0)
@torch.no_grad()
def along_flow(series: Series, places: Places, fallback: Floats) -> Floats:
    """`fallback` with the flow's components replaced. In a gap, the curves from both ends are bent to meet the rows."""
    flow = cast(Flow, series.model.sources[Flow.name])
    span = series.span(places)
    track = flow.track(series.signal)
    projection = flow.projection.cpu().numpy()
    closed = np.isfinite(span)
    length = np.where(closed, span, places.ahead)
    path = fallback @ projection
    for between in (True, False):
        reached = np.flatnonzero((closed == between) & (length <= REACH))
        for chosen in torch.from_numpy(reached).split(CHUNK) if len(reached) else ():
            at = chosen.numpy()
            rows, steps = torch.from_numpy(places.row[at]), torch.from_numpy(length[at]).float()
            share = torch.from_numpy(places.ahead[at] / length[at]).float()
            point = _follow(flow, track, rows, steps, share, between)
            if between:
                back = _follow(flow, track, rows + 1, -steps, 1 - share, between)
                point = point.lerp(back, share[:, None])
            path[at] = point.numpy()
    values = series.signal.values
    to_channels = np.linalg.lstsq(values @ projection, values)[0]
    return np.asarray(fallback + (path - fallback @ projection) @ to_channels)


def _follow(flow: Flow, track: Track, rows: Tensor, steps: Tensor, share: Tensor, closed: bool) -> Tensor:
    """The point `share` of the way along a solve of `steps` from each row, averaged over the encoder's modes."""
    direction, device = steps.sign().long(), flow.pace.device
    start = flow.ode.encode(track.views(rows, direction).to(device))
    span = (steps * flow.pace.item()).repeat_interleave(MODES).to(device)
    field, fractions = flow.ode.field(), share.repeat_interleave(MODES).to(device)
    states = [start.state.flatten(0, 1)]
    for part in (fractions, 1 - fractions):
        states.append(solve_each(field, states[-1], part * span, LONGEST_STEP))
    first, point, last = (state[:, : flow.ode.components].cpu().unflatten(0, (-1, MODES)) for state in states)
    log_weights = start.log_weights.cpu()
    if closed:
        early, late = track.path[rows, None] - first, track.path[rows + direction, None] - last
        elapsed = steps[:, None, None] ** 2 + steps[:, None, None] ** 4 / 8
        variance = start.noise.cpu() + start.drift.cpu() * elapsed
        log_weights = log_weights - (late**2 / variance + variance.log()).sum(-1) / 2
        point = point + early.lerp(late, share[:, None, None])
    return torch.sum(point * log_weights.softmax(-1)[..., None], 1)
