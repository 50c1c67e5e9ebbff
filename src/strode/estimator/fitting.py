"""Fitting a model to a recording. No time or label enters here."""

from dataclasses import replace

import numpy as np

from strode.errors import StrodeError
from strode.estimator.clock import fit_dynamics, inference_grid
from strode.estimator.model import Model, weigh
from strode.estimator.sight import fit_sight
from strode.gaps.poisson import Poisson
from strode.recognition.training import SHORTEST_SEQUENCE, fit_recognition
from strode.recording import Floats, Recording, Signal
from strode.timeline.filler import suspected_filler
from strode.training.budget import Budget
from strode.training.holdout import FEWEST_GAPS, held_out_rows
from strode.training.team import agreed
from strode.training.thinning import Quiz, make_quiz


def fit_model(recording: Recording, gaps: str, budget: Budget) -> tuple[Model, Quiz]:
    """The model, and the held-out quiz on which its sources were weighed."""
    recording = recording.without(suspected_filler(recording))
    if recording.gap_count < FEWEST_GAPS:
        raise StrodeError(
            f"too few rows: they make {recording.gap_count} gaps and fitting needs at least {FEWEST_GAPS}; "
            "join similar recordings with --by, or use --model"
        )
    is_video, channels = recording.frames is not None, len(recording.columns)
    centre, spread = (np.zeros(channels), np.ones(channels)) if is_video else _centre_and_spread(recording.values)
    signal = Signal.of(recording, centre, spread)
    held = held_out_rows(signal)

    def fit_under(allowed: str) -> tuple[Model, Quiz]:
        law, grid, masses, sources = (fit_sight if is_video else fit_dynamics)(signal, held, allowed, budget)
        if not is_video and np.median(signal.lengths[signal.sequence]) >= SHORTEST_SEQUENCE:
            sources["recognition"] = fit_recognition(signal, held, grid, masses, budget)
        budget.progress("Weighing the evidence", 0.0)
        quiz = make_quiz(signal, held)
        blend = weigh(sources, quiz, grid, masses, len(signal))
        return Model(recording.columns, centre, spread, law, grid, masses, sources, blend, recording.fingerprint), quiz

    model, quiz = fit_under(gaps)
    if is_video:
        return model, quiz
    if gaps == "auto" and not agreed(model.blend.weights) and not model.grid.lattice:
        # Tiny gaps explain a still stretch well enough to win the trial, and then explain nothing else.
        model, quiz = fit_under("drops")
    if gaps == "auto" and not model.blend.weights:
        # With nothing to go on, the honest law is the one that promises least.
        grid = inference_grid(spread=1.0)
        model = replace(model, law=Poisson.name, grid=grid, masses=Poisson().masses(grid).detach(), sources={})
    return model, quiz


def _centre_and_spread(values: Floats) -> tuple[Floats, Floats]:
    size = np.nanmax(np.abs(values), axis=0)
    return np.nanmean(values / size, axis=0) * size, np.nanstd(values / size, axis=0) * size
