"""Fitting a model to a recording. No time or label enters here."""

from dataclasses import replace

import numpy as np

from strode.errors import StrodeError
from strode.estimator.clock import fit_dynamics, inference_grid
from strode.estimator.model import Model, answer
from strode.gaps.poisson import Poisson
from strode.recognition.training import SHORTEST_SEQUENCE, fit_recognition
from strode.recording import Floats, Recording, Signal
from strode.timeline.blend import fit_blend
from strode.training.holdout import held_out_rows
from strode.training.loop import Budget
from strode.training.thinning import Quiz, make_quiz

FEWEST_GAPS = 60
QUIZ_RATE = 0.1
QUIZ_QUESTIONS = 8_000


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
    law, grid, masses, sources = fit_dynamics(signal, held, gaps, budget)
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
        grid = inference_grid(spread=1.0)
        model = replace(model, law=Poisson.name, grid=grid, masses=Poisson().masses(grid).detach(), sources={})
    return model, quiz


def _centre_and_spread(values: Floats) -> tuple[Floats, Floats]:
    size = np.nanmax(np.abs(values), axis=0)
    return np.nanmean(values / size, axis=0) * size, np.nanstd(values / size, axis=0) * size
