"""Fitting a model to a recording, and choosing its gap law. No time or label enters here."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from strode.dynamics.flow import LATTICE, Flow
from strode.dynamics.flow_training import FlowTrainer
from strode.dynamics.linear_training import fit_autoregression
from strode.errors import StrodeError
from strode.estimator.model import Model, Source, answer, read
from strode.gaps.catalogue import CONTINUOUS, candidates
from strode.gaps.drops import Drops
from strode.gaps.grid import Grid
from strode.gaps.jitter import Jitter
from strode.gaps.law import RenewalLaw
from strode.gaps.poisson import Poisson
from strode.recognition.training import SHORTEST_SEQUENCE, fit_recognition
from strode.recording import Flags, Floats, Recording, Signal
from strode.timeline.blend import fit_blend
from strode.timeline.law_fitting import fit_law
from strode.training.holdout import held_out_rows, spread_sample
from strode.training.loop import Budget
from strode.training.thinning import Quiz, make_quiz

FEWEST_GAPS = 60
TRIAL_STEPS = 300
FULL_STEPS = 900
TRAINING_CELLS = 56
INFERENCE_CELLS = 128
SAMPLE_ROWS = 5_000
QUIZ_RATE = 0.1
QUIZ_QUESTIONS = 8_000
UNSTEADY_MARGIN = 0.15
"""Nats per row by which continuous gaps must beat drops: a free gap also soaks up some plain noise."""


class _Dynamics(NamedTuple):
    law: str
    grid: Grid
    masses: Tensor
    sources: dict[str, Source]


def fit_model(recording: Recording, gaps: str, budget: Budget) -> tuple[Model, Quiz]:
    """The model, and the held-out quiz on which its sources were weighed."""
    count = int((recording.lengths - 1).sum())
    if count < FEWEST_GAPS:
        raise StrodeError(
            f"too few rows: they make {count} gaps and fitting needs at least {FEWEST_GAPS}; "
            "join similar recordings with --by, or use --model"
        )
    centre, spread = _centre_and_spread(recording.values)
    signal = Signal.of(recording, centre, spread)
    held = held_out_rows(signal)
    law, grid, masses, sources = _fit_dynamics(signal, held, gaps, budget)
    if np.median(signal.lengths[signal.sequence]) >= SHORTEST_SEQUENCE:
        sources["recognition"] = fit_recognition(signal, held, grid, masses, budget)

    budget.progress("Weighing the evidence", 0.0)
    quiz = make_quiz(signal, held, QUIZ_RATE, max(1, budget.steps(QUIZ_QUESTIONS)))
    blend = fit_blend(
        {name: answer(source, quiz, grid, masses) for name, source in sources.items()}, quiz, grid, masses
    )
    model = Model(recording.columns, centre, spread, law, grid, masses, sources, blend)
    if gaps == "auto" and not blend.weights:
        # With nothing to go on, the honest law is the one that promises least.
        grid = _grid(spread=1.0, cells=INFERENCE_CELLS)
        model = replace(model, law=Poisson.name, grid=grid, masses=Poisson().masses(grid).detach(), sources={})
    return model, quiz


def _centre_and_spread(values: Floats) -> tuple[Floats, Floats]:
    size = np.nanmax(np.abs(values), axis=0)
    return np.nanmean(values / size, axis=0) * size, np.nanstd(values / size, axis=0) * size


def _fit_dynamics(signal: Signal, held: Flags, gaps: str, budget: Budget) -> _Dynamics:
    """Under auto, a short trial of the flow on each kind of clock decides which goes on."""
    steady = FlowTrainer(signal, held, Drops(), budget) if gaps in ("auto", "drops") else None
    steady_loss = steady.run(LATTICE, TRIAL_STEPS, "Learning the dynamics") if steady else np.inf
    if gaps != "drops":
        law = Jitter(spread=0.5) if gaps in ("auto", "jitter") else Poisson()
        unsteady = FlowTrainer(signal, held, law, budget)
        loss = unsteady.run(_grid(1.0, TRAINING_CELLS), TRIAL_STEPS, "Trying uneven gaps")
        if steady is None or loss < steady_loss - UNSTEADY_MARGIN:
            return _finish_unsteady(unsteady, signal, CONTINUOUS if gaps == "auto" else (gaps,))
    assert steady is not None
    linear, loss_rate = fit_autoregression(signal.stretches(~held), budget)
    grid = Grid.whole_steps()
    masses = Drops(float(np.clip(loss_rate, 0.01, 0.6))).masses(grid).detach()
    return _Dynamics(Drops.name, grid, masses, {"flow": steady.flow, "linear": linear})


def _finish_unsteady(trainer: FlowTrainer, signal: Signal, allowed: tuple[str, ...]) -> _Dynamics:
    sample = signal.stretches(spread_sample(len(signal), SAMPLE_ROWS, stretch=1000))
    first, law, flow = torch.from_numpy(sample.before == 0), trainer.law, trainer.flow
    _refit(law, flow, sample)
    trainer.run(_grid(_spread(law), TRAINING_CELLS), FULL_STEPS, "Learning the dynamics")
    flow.pace.fill_(_refit(law, flow, sample))
    grid = _grid(_spread(law), INFERENCE_CELLS)
    masses = law.masses(grid).detach()
    if len(allowed) > 1:
        allowed = (fit_law(candidates(*allowed), read(flow, sample, grid, masses), first, grid).name,)
    return _Dynamics(allowed[0], grid, masses, {"flow": flow})


def _refit(law: RenewalLaw, flow: Flow, sample: Signal) -> float:
    """Fit the law's shape to the flow's evidence. Its mean is returned, and put back to 1."""
    grid = _grid(_spread(law), INFERENCE_CELLS)
    fit_law([law], read(flow, sample, grid, law.masses(grid).detach()), torch.from_numpy(sample.before == 0), grid)
    mean = law.raw[0].exp().item()
    law.raw.data[0] = 0
    return mean


def _spread(law: RenewalLaw) -> float:
    return law.describe().get("spread", 1.0)


def _grid(spread: float, cells: int) -> Grid:
    """Far enough for nearly every sum of three gaps, and further at inference, where long gaps must be measured."""
    return Grid.up_to(3.2 + (3.8 if cells == TRAINING_CELLS else 4.8) * spread, cells)
